"""`dimscan leaderboard`."""

from argparse import Namespace
from pathlib import Path

from .._concat import concat, saved_files_in
from .._messages import choose
from .._out.leaderboard import ReportOptions, refuse_leaderboard_in_the_way, write_leaderboard
from .._results.methods import method_column, places_of
from .._sources.opening import input_paths
from .report import print_comparison
from .terminal import note


def run(arguments: Namespace) -> int:
    comparison = concat(arguments.results)
    report = ReportOptions(arguments.rank_by, arguments.by, arguments.relative_to)
    if report.relative_to is not None:
        choose(
            "method", report.relative_to, places_of(comparison, method_column(comparison, report.by)).unique("method")
        )
    folder = None if arguments.out is None else Path(arguments.out).expanduser()
    given = input_paths(arguments.results)
    inputs = {file for path in given for file in (saved_files_in(path) if path.is_dir() else [path])}
    if folder is not None:
        refuse_leaderboard_in_the_way(folder, report, list(comparison.descriptions.values()), inputs)
    print_comparison(comparison, report, as_json=arguments.json, in_detail=False)
    for (name, labels), cause in comparison.failures.items():
        note(f"{name}, {labels} had failed: {cause}")
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
        write_leaderboard(comparison, folder, report, (), inputs)
        note(f"tables and figures are in {folder}")
    return 0
