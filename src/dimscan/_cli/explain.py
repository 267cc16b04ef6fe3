"""`dimscan explain`."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from .. import pl
from .._core.options import whole_number
from .._explain.api import explain
from .._explain.explanation import Explanation, checked_rate, flagged_rows, remarks
from .._messages import listing, printable
from .._out.exports import write_figure, write_table
from .._ownership import refuse_in_the_way, writing_to
from .._sources.opening import input_paths
from .arguments import keywords
from .terminal import note, print_table

_OUTPUTS = ("by_class.csv", "by_class.png", "cells.csv", "values.csv", "values.npy")
_DIMS_SHOWN = 3
_MOST_CSV_VALUES = 2_000_000  # beyond this, text takes far longer to write than the values to compute


def _print_classes(explanation: Explanation) -> None:
    what = "each class" if explanation.target is None else f"{explanation.target!r} in each class"
    what += f", against {listing(explanation.against)}" if explanation.against else ""
    print(f"Dimensions that speak for {what} (mean weight of evidence, nats)")
    sizes = explanation.labels.value_counts().tolist()
    rows = [
        [str(name), size, ", ".join(f"{dim} {value:+.2f}" for dim, value in means.nlargest(_DIMS_SHOWN).items())]
        for (name, means), size in zip(explanation.by_class().items(), sizes, strict=True)
    ]
    print_table(["class", "cells", "strongest dimensions"], rows)


def _print_cells(table: pd.DataFrame) -> None:
    """Rows of `flagged` or of `least_supported`."""
    columns = {
        "cell": list(map(str, table.index)),
        "label": list(map(str, table["label"])),
        "suggested": list(map(str, table["suggested"])),
        **({"p_wrong": table["p_wrong"].tolist()} if "p_wrong" in table else {}),
        "log-odds": table["log_odds"].tolist(),
        "most against": [f"{dim} {value:+.2f}" for dim, value in zip(table["dim"], table["evidence"], strict=True)],
    }
    print_table(list(columns), zip(*columns.values(), strict=True), digits=2)


def _print(explanation: Explanation, fdr: float, top: int) -> None:
    _print_classes(explanation)
    flagged = explanation.flagged(fdr)
    judged = np.count_nonzero(~np.isnan(explanation.p_wrong))
    print(f"\nFlagged as wrongly labelled, at a false discovery rate of {fdr:g}: {len(flagged):,} of {judged:,} cells")
    if explanation.target is not None:
        print(f"\nCells least like {explanation.target!r}")
        _print_cells(explanation.least_supported(top))
    elif flagged.empty:
        print("\nCells whose labels are least supported")
        _print_cells(explanation.least_supported(top))
    else:
        _print_cells(flagged.head(top))
        if len(flagged) > top:
            print(f"... and {len(flagged) - top:,} more: --top lists more, and --out writes all to cells.csv")
    for remark in remarks(explanation):
        print(printable(f"Note: {remark}"))


def _write(explanation: Explanation, fdr: float, folder: Path) -> None:
    write_table(explanation.by_class(), folder / "by_class.csv", "dim")
    flagged = np.zeros(len(explanation.p_wrong), bool)
    flagged[flagged_rows(explanation.p_wrong, fdr)] = True
    cells = {
        "label": explanation.labels,
        "log_odds": explanation.log_odds,
        "suggested": explanation.suggested,
        "p_wrong": explanation.p_wrong,
        "flagged": flagged,
    }
    write_table(pd.DataFrame(cells, explanation.stored_names), folder / "cells.csv", "cell")
    if explanation.values.size <= _MOST_CSV_VALUES:
        write_table(explanation.to_frame(), folder / "values.csv", "cell")
    write_figure(lambda: pl.evidence_by_class(explanation), folder / "by_class.png")


def run(arguments: Namespace) -> int:
    top = whole_number("--top", arguments.top, 0)
    fdr = checked_rate("--fdr", arguments.fdr)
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
        _print(explanation, fdr, top)
        if arguments.out is not None:
            _write(explanation, fdr, drafts)
    if arguments.out is not None:
        note(f"tables and figures are in {folder}")
    return 0
