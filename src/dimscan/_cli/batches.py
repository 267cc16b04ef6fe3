"""What `dimscan score` and `dimscan benchmark` do with their runs."""

from collections.abc import Callable, Sequence

from .._benchmark import Listeners, RunBatch
from .._sources.source import Source
from .report import print_comparison
from .terminal import note


def _note_failure(where: Sequence[str], cause: str) -> None:
    note(f"error: {cause}" if len(where) == 1 and where[0] in cause else f"error: {', '.join(where)}: {cause}")


def _note_skip(where: Sequence[str]) -> None:
    note(f"{', '.join(where)}: already finished, skipped")


def run_batch(batch: RunBatch, *, as_json: bool, on_open: Callable[[Source], None] = lambda source: None) -> int:
    scored = batch.score(Listeners(_note_failure, _note_skip, on_open))
    comparison = scored.comparison
    print_comparison(comparison, batch.report, as_json=as_json)
    tally = batch.finish(scored)
    if batch.out and tally.ranked:
        note(f"tables and figures are in {batch.out.path}")
        if (others := tally.ranked - len(comparison)) > 0:
            note(f"its leaderboard also has the results of other runs that are there: {others:,}")
        if tally.other_settings:
            reason = "other metrics, bins, signs, chance or factors"
            note(f"its leaderboard leaves out results with {reason}: {tally.other_settings:,}")
    for message in tally.notes:
        note(message)
    if comparison.failures and len(batch.runs) > 1:
        note(f"{len(comparison.failures):,} of {len(comparison) + len(comparison.failures):,} results failed")
    return int(bool(comparison.failures or scored.unwritten))
