"""The command line's options. Nothing heavy is imported, so `--help` is instant."""

from argparse import SUPPRESS, Action, ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any

from .. import __version__
from .._core.options import (
    Dimensions,
    FactorMethod,
    Factors,
    Grouping,
    Method,
    Model,
    Options,
    Resampling,
    Resources,
    Selection,
)

_FORMATS = ".h5ad, .h5mu, .zarr, .npy, .parquet, .csv or .tsv"
_EMBEDDING = "an obsm key or column prefix"
_JSON = "print one JSON list, an entry per run and label column"
_SCHEDULER = "spread the work over this Dask cluster"


class _Once(Action):
    """For a flag that other commands let one repeat. argparse would keep the last in silence."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: Any, flag: str | None = None) -> None:
        if getattr(namespace, self.dest) not in (None, value):
            parser.error(f"this command takes one {flag}")
        setattr(namespace, self.dest, value)


def _add_options(parser: ArgumentParser, *groups: type[Options]) -> None:
    for option in (option for group in groups for option in group.options()):
        flag = {name: value for name, value in option.metadata["flag"].items() if name not in ("convert", "off")}
        if flag.get("action") == "negatable":
            flag["action"] = BooleanOptionalAction
        default = " ".join(option.default) if isinstance(option.default, tuple) else option.default
        default = "yes" if default is True else default
        shown = f" (default: {default})" if default or type(default) is int else ""
        name = option.name.replace("_", "-")
        parser.add_argument(f"--{name}", default=SUPPRESS, help=option.metadata["help"] + shown, **flag)
        if off := option.metadata["flag"].get("off"):
            parser.add_argument(f"--no-{name}", dest=option.name, action="store_false", default=SUPPRESS, help=off)
    parser.add_argument("--out", metavar="DIR", help="write tables and figures here")
    parser.set_defaults(option_groups=groups)


def _add_report_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--rank-by",
        metavar="COLUMN",
        help="a summary such as LMS-SMI, EMS, mean_lms or above_chance (default: overall)",
    )
    add("--by", metavar="COLUMN", help="the column whose runs are averaged (default: method)")
    add("--relative-to", metavar="METHOD", help="the baseline of the gains (default: PCA, if there is one)")
    add("--json", action="store_true", help=_JSON)


def keywords(arguments: Namespace) -> dict[str, Any]:
    """The options that were given, as the Python functions take them."""
    return {
        option.name: option.metadata["flag"].get("convert", lambda value: value)(getattr(arguments, option.name))
        for group in arguments.option_groups
        for option in group.options()
        if option.name in arguments
    }


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="dimscan", description="What the dimensions of a latent space mean.")
    parser.add_argument("--version", action="version", version=f"dimscan {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="score simulated data")
    commands.add_parser("warmup", help="compile every kernel now, as in a container build")

    score = commands.add_parser("score", help="score every dimension against every class")
    add = score.add_argument
    add("files", metavar="FILE", nargs="+", help=_FORMATS)
    add("--labels", metavar="KEY", action="append", required=True, help="a label column; may be repeated")
    add("--embedding", metavar="KEY", action="append", help=f"{_EMBEDDING}; may be repeated (default: X)")
    add("--json", action="store_true", help=_JSON)
    add("--scheduler", metavar="ADDRESS", help=_SCHEDULER)
    _add_options(score, Method, Resampling, Factors, Dimensions, Selection, Resources)

    benchmark = commands.add_parser("benchmark", help="score a table of runs, and rank their methods")
    add = benchmark.add_argument
    add("runs", metavar="RUNS", help="a table with the column file; maybe embedding, labels, metadata and others")
    add("--labels", metavar="KEY", action="append", help="a label column, for rows that name none; may be repeated")
    add("--embedding", metavar="KEY", action="append", help=f"{_EMBEDDING}, for rows that name none (default: X)")
    add("--scheduler", metavar="ADDRESS", help=_SCHEDULER)
    _add_report_options(benchmark)
    _add_options(benchmark, Method, Resampling, Factors, Dimensions, Selection, Resources)

    leaderboard = commands.add_parser("leaderboard", help="join results that were scored apart, and rank them")
    leaderboard.add_argument("results", metavar="RESULT", nargs="+", help="a saved result or an --out folder")
    _add_report_options(leaderboard)
    _add_options(leaderboard)

    factors = commands.add_parser("factors", help="find what each dimension is about: cell type, batch, depth, ...")
    add = factors.add_argument
    add("file", metavar="FILE", help=_FORMATS)
    add("--factor", metavar="KEY", nargs="+", action="extend", required=True, help="a column; may be repeated")
    add("--embedding", metavar="KEY", action=_Once, help=f"{_EMBEDDING} (default: X)")
    add("--json", action="store_true", help="print one JSON object")
    add("--scheduler", metavar="ADDRESS", help=_SCHEDULER)
    _add_options(factors, FactorMethod, Grouping, Dimensions, Selection, Resources)

    explain = commands.add_parser("explain", help="weigh each dimension's evidence for each cell's label")
    add = explain.add_argument
    add("file", metavar="FILE", help=_FORMATS)
    add("--labels", metavar="KEY", action=_Once, required=True, help="the label column")
    add("--embedding", metavar="KEY", action=_Once, help=f"{_EMBEDDING} (default: X)")
    add(
        "--fdr",
        metavar="RATE",
        type=float,
        default=0.1,
        help="the share of false flags to allow (default: %(default)s)",
    )
    add("--top", metavar="N", type=int, default=10, help="cells to list (default: %(default)s)")
    _add_options(explain, Model, Dimensions, Selection, Resources)
    return parser
