"""`dimscan explain`."""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from .. import pl
from .._explain.api import explain
from .._explain.explanation import Explanation
from .._inputs.request import whole_number
from .exports import refuse_to_overwrite, write_figure, write_table
from .terminal import note, print_table

_PASSED_ON = (
    *("embedding", "n_components", "target", "random_state", "dim_names", "layer", "metadata", "cells"),
    *("ignore_labels", "min_cells", "n_threads", "max_memory", "progress"),
)
_OUTPUTS = ("by_class.csv", "cells.csv", "values.csv", "values.npy")
_DIMS_SHOWN = 3
_MOST_CSV_VALUES = 2_000_000  # beyond this, text takes far longer to write than the values to compute


def _print(explanation: Explanation, top: int) -> None:
    what = "each class" if explanation.target is None else f"{explanation.target!r} in each class"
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
        [str(cell), str(label), odds, f"{dim} {value:+.2f}"] for cell, label, odds, dim, value in worst.itertuples()
    ]
    print_table(["cell", "label", "log-odds", "most against"], rows, digits=2)


def _write(explanation: Explanation, folder: Path) -> None:
    write_table(explanation.by_class(), folder / "by_class.csv", "dim")
    cells = pd.DataFrame({"label": explanation.labels, "log_odds": explanation.log_odds}, explanation.stored_names)
    write_table(cells, folder / "cells.csv", "cell")
    if explanation.values.size <= _MOST_CSV_VALUES:
        write_table(explanation.to_frame(), folder / "values.csv", "cell")
    else:
        (folder / "values.csv").unlink(missing_ok=True)  # it is from an earlier run
    write_figure(lambda: pl.evidence_by_class(explanation), folder / "by_class.png")
    note(f"tables and figures are in {folder}")


def run(arguments: Namespace) -> int:
    top = whole_number("--top", arguments.top, 0)
    with TemporaryDirectory(prefix="dimscan-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch if arguments.out is None else arguments.out).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        if arguments.out is not None:
            refuse_to_overwrite([arguments.file, arguments.metadata], folder, _OUTPUTS)
        options = {name: getattr(arguments, name) for name in _PASSED_ON}
        explanation = explain(arguments.file, arguments.labels, out=folder / "values.npy", **options)
        _print(explanation, top)
        if arguments.out is not None:
            _write(explanation, folder)
    return 0
