"""`dimscan explain`."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from .. import pl
from .._core.options import whole_number
from .._explain.api import explain
from .._explain.explanation import Explanation
from .._messages import listing
from .._out.exports import write_figure, write_table
from .._ownership import refuse_in_the_way, writing_to
from .._sources.opening import input_paths
from .arguments import keywords
from .terminal import note, print_table

_OUTPUTS = ("by_class.csv", "by_class.png", "cells.csv", "values.csv", "values.npy")
_DIMS_SHOWN = 3
_MOST_CSV_VALUES = 2_000_000  # beyond this, text takes far longer to write than the values to compute


def _print(explanation: Explanation, top: int) -> None:
    what = "each class" if explanation.target is None else f"{explanation.target!r} in each class"
    what += f", against {listing(explanation.against)}" if explanation.against else ""
    print(f"Dimensions that speak for {what} (mean weight of evidence, nats)")
    sizes = explanation.labels.value_counts().tolist()
    rows = [
        [str(name), size, ", ".join(f"{dim} {value:+.2f}" for dim, value in means.nlargest(_DIMS_SHOWN).items())]
        for (name, means), size in zip(explanation.by_class().items(), sizes, strict=True)
    ]
    print_table(["class", "cells", "strongest dimensions"], rows)
    print(
        "\nCells whose labels are least supported"
        if explanation.target is None
        else f"\nCells least like {explanation.target!r}"
    )
    worst = explanation.least_supported(top)
    rows = [
        [str(cell), str(label), str(suggested), odds, f"{dim} {value:+.2f}"]
        for cell, label, odds, dim, value, suggested in worst.itertuples()
    ]
    print_table(["cell", "label", "suggested", "log-odds", "most against"], rows, digits=2)


def _write(explanation: Explanation, folder: Path) -> None:
    write_table(explanation.by_class(), folder / "by_class.csv", "dim")
    cells = {"label": explanation.labels, "log_odds": explanation.log_odds, "suggested": explanation.suggested}
    write_table(pd.DataFrame(cells, explanation.stored_names), folder / "cells.csv", "cell")
    if explanation.values.size <= _MOST_CSV_VALUES:
        write_table(explanation.to_frame(), folder / "values.csv", "cell")
    write_figure(lambda: pl.evidence_by_class(explanation), folder / "by_class.png")


def run(arguments: Namespace) -> int:
    top = whole_number("--top", arguments.top, 0)
    options = keywords(arguments)
    with ExitStack() as stack:
        if arguments.out is None:
            drafts = Path(stack.enter_context(TemporaryDirectory(prefix="dimscan-", ignore_cleanup_errors=True)))
        else:
            folder = Path(arguments.out).expanduser()
            inputs = input_paths([arguments.file, options.get("metadata")])
            refuse_in_the_way(folder, _OUTPUTS, inputs)
            folder.mkdir(parents=True, exist_ok=True)
            drafts = stack.enter_context(writing_to(folder, _OUTPUTS, inputs))
        options |= {"embedding": arguments.embedding, "out": drafts / "values.npy"}
        explanation = explain(arguments.file, arguments.labels, **options)
        _print(explanation, top)
        if arguments.out is not None:
            _write(explanation, drafts)
    if arguments.out is not None:
        note(f"tables and figures are in {folder}")
    return 0
