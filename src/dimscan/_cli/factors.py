"""`dimscan factors`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from .. import pl
from .._out.exports import write_figure, write_table
from .._ownership import refuse_in_the_way, writing_to
from .._results.claims import LEAST_EXPLAINED
from .._results.factors import TABLES, FactorScores
from .._score_factors import score_factors
from .._sources.opening import input_paths
from .arguments import keywords
from .legend import print_legend
from .scheduler import connected
from .terminal import note, print_json, print_table

_OUTPUTS = [
    "factors.npz",
    "factors.png",
    "factors.pdf",
    *(f"{name}.csv" for name in (*TABLES, "importance", "dimensions", "summary")),
]
_MOST_ROWS = 128  # of a group


def _print(scores: FactorScores) -> None:
    print_table(["factor", "kind", "levels", "cells", "missing", "judged by"], scores.factors.itertuples())
    print("\n" + "   ".join(f"{name} {value:.3f}" for name, value in scores.summary().dropna().items()) + "\n")
    about = scores.dimensions()
    shares = scores["explained"]
    rows = []
    groups = scores._grouped()
    for factor, dims in groups:
        for j in dims[:_MOST_ROWS]:
            dimension = about.iloc[j]
            found = ("none", "", "") if factor is None else (factor.name, dimension["class"], dimension["direction"])
            texts = ("" if text is None else str(text) for text in (about.index[j], *found))
            unproven = [] if dimension["unproven"] is None else [f"{dimension['unproven']} (unproven)"]
            also = ", ".join([*scores._rivals(j), *unproven])
            rows.append(
                [*texts, f"{dimension['sd']:.3g}", f"{dimension['max_abs']:.3g}", *shares.iloc[j].tolist(), also]
            )
    print_table(["dimension", "factor", "class", "direction", "sd", "max_abs", *shares.columns, "also"], rows, digits=2)
    print("\nUnder each factor: the share of the dimension's rank variance that it explains.")
    print("class: the one that lies furthest to an end, which need not be the one that the dimension marks best.")
    print_legend(scores.summary().dropna().index)
    if any(row[-1] for row in rows):
        print("also: other factors that explain at least half as much. A confounded one explains the same part.")
    if (scores.factors["judged_by"] != "cells").any():
        print("judged by: such a factor is named only if it explains the differences between those groups or levels.")
    if about["unproven"].notna().any():
        print("unproven: it may explain so much only because samples differ. --no-groups names it all the same.")
    if groups[-1][0] is None:
        print(f"none: no factor explains {LEAST_EXPLAINED:.0%} beyond doubt, and no class stands apart.")
    if len(rows) < len(about):
        print(f"These are the strongest {len(rows):,} of {len(about):,} dimensions; --out and --json have all.")


def _as_json(scores: FactorScores) -> dict[str, Any]:
    tables = {name: scores[name].to_dict("records") for name in scores._tables}
    dimensions = scores.dimensions().reset_index(names="dim").to_dict("records")
    return {
        "factors": scores.factors.reset_index(names="factor").to_dict("records"),
        "summary": scores.summary().to_dict(),
        "dimensions": [
            row | {"tables": {name: records[j] for name, records in tables.items()}} for j, row in enumerate(dimensions)
        ],
    }


def _write(scores: FactorScores, folder: Path) -> None:
    scores.save(folder / "factors.npz")
    for name in scores._tables:
        write_table(scores[name], folder / f"{name}.csv", "dim")
    write_table(scores.dimensions(), folder / "dimensions.csv", "dim")
    write_table(scores.summary().to_frame("value"), folder / "summary.csv", "summary")
    write_figure(lambda: pl.factors(scores), folder / "factors.png", folder / "factors.pdf")


def run(arguments: Namespace) -> int:
    options = keywords(arguments)
    folder = None if arguments.out is None else Path(arguments.out).expanduser()
    inputs = input_paths([arguments.file, options.get("metadata")])
    if folder is not None:
        refuse_in_the_way(folder, _OUTPUTS, inputs)
        folder.mkdir(parents=True, exist_ok=True)
    with connected(arguments.scheduler) as client:
        factors = {key: key for key in arguments.factor}
        scores = score_factors(arguments.file, factors, embedding=arguments.embedding, client=client, **options)
    if arguments.json:
        print_json(_as_json(scores))
    else:
        _print(scores)
    if folder is not None:
        with writing_to(folder, _OUTPUTS, inputs) as drafts:
            _write(scores, drafts)
        note(f"tables and figures are in {folder}")
    return 0
