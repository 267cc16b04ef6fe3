"""The command line's options. Nothing heavy is imported, so `--help` is instant."""

from argparse import ArgumentParser, BooleanOptionalAction

from .. import __version__

_FORMATS = ".h5ad, .zarr, .npy, .parquet, .csv or .tsv"


def _add_shared(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--layer", metavar="KEY", help="a layer to use in place of X")
    add("--metadata", metavar="FILE", help="a separate table that holds the label columns")
    add("--cells", metavar="KEY", help="a true/false column that picks the cells")
    add("--ignore-labels", metavar="LABEL", nargs="+", action="extend", default=[], help="labels to treat as missing")
    add("--min-cells", metavar="N", type=int, default=1, help="leave out smaller classes (default: 1)")
    add("--dim-names", metavar="NAME", nargs="+", help="names for the dimensions")
    add("--n-threads", metavar="N", type=int, help="default: every available core")
    add("--max-memory", metavar="SIZE", help="such as 2GB (default: what the process may use)")
    add("--progress", action=BooleanOptionalAction, help="default: for long work on a terminal")
    add("--out", metavar="DIR", help="write tables and figures here")


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="dimscan", description="What the dimensions of a latent space mean.")
    parser.add_argument("--version", action="version", version=f"dimscan {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="score simulated data")

    score = commands.add_parser("score", help="score every dimension against every class")
    add = score.add_argument
    add("files", metavar="FILE", nargs="+", help=_FORMATS)
    add("--labels", metavar="KEY", action="append", required=True, help="a label column; may be repeated")
    add(
        "--embedding", metavar="KEY", action="append", help="an obsm key or column prefix; may be repeated (default: X)"
    )
    add(
        "--metrics",
        metavar="NAME",
        nargs="+",
        action="extend",
        help="of SMI SPN BMMI ASC AUROC (default: the first four)",
    )
    add(
        "--n-bins",
        metavar="N",
        type=int,
        nargs="+",
        default=[10],
        help="SMI's bins, or one count per dimension (default: 10)",
    )
    add("--binning", choices=("uniform", "quantile"), default="uniform", help="bins of equal width or of equal size")
    add("--split-signs", action="store_true", help="score each dimension's positive and negative part apart")
    add("--json", action="store_true", help="print one JSON list, an object per file, embedding and label column")
    add("--scheduler", metavar="ADDRESS", help="spread the work over this Dask cluster")
    _add_shared(score)

    explain = commands.add_parser("explain", help="weigh each dimension's evidence for each cell's label")
    add = explain.add_argument
    add("file", metavar="FILE", help=_FORMATS)
    add("--labels", metavar="KEY", required=True, help="the label column")
    add("--embedding", metavar="KEY", help="an obsm key or column prefix (default: X)")
    add("--target", metavar="LABEL", help="weigh the evidence for this class in every cell")
    add("--n-components", metavar="N", type=int, default=1, help="Gaussians per class (default: 1)")
    add("--random-state", metavar="N", type=int, default=0, help="seeds the fit of several components (default: 0)")
    add("--top", metavar="N", type=int, default=10, help="cells to list (default: 10)")
    _add_shared(explain)
    return parser
