"""What `dimscan score` and `dimscan benchmark` do with their runs."""

from collections.abc import Sequence

from .._benchmark import Batch
from .._out.leaderboard import Layout
from .report import print_comparison
from .terminal import note


def _report(where: Sequence[str], cause: str) -> None:
    note(f"error: {cause}" if len(where) == 1 and where[0] in cause else f"error: {', '.join(where)}: {cause}")


def run_batch(batch: Batch, layout: Layout, *, as_json: bool) -> int:
    batch.on_failure, batch.on_skip = _report, lambda where: note(f"{', '.join(where)}: already finished, skipped")
    comparison = batch.score()
    print_comparison(comparison, layout, as_json=as_json)
    if batch.out and (counts := batch.write_leaderboard(layout, comparison))[0]:
        note(f"tables and figures are in {batch.out.path}")
        if counts[0] > len(comparison):
            note(f"its leaderboard also has the results of other runs that are there: {counts[0] - len(comparison):,}")
        if counts[1]:
            note(f"its leaderboard leaves out results with other metrics, bins, signs or chance: {counts[1]:,}")
    if batch.out and batch.out.withdrawn:
        note(f"earlier results that no longer hold have left the leaderboard: {batch.out.withdrawn:,}")
    if comparison.failures and len(batch.runs) > 1:
        note(f"{len(comparison.failures):,} of {len(comparison) + len(comparison.failures):,} results failed")
    return int(bool(comparison.failures or batch.unwritten))
