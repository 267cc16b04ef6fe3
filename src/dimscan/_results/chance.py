"""From the scores of shuffled labels to chance levels and p-values."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array

from .._core.metrics import METRICS
from .aggregation import EVERY_AGGREGATION
from .archive import read_array
from .top_dims import TopDims
from .uncertainty import mean_of_known, read_summaries

_ROUNDING = 1e-11


class Shuffling(NamedTuple):
    """How the labels were shuffled."""

    kind: Literal["cells", "within", "between"] = "cells"
    n_groups: int = 0
    column: str | None = None  # of the groups

    def __str__(self) -> str:
        if self.kind == "cells":
            return "labels shuffled among all cells"
        groups = f"{self.n_groups:,} groups" + ("" if self.column is None else f" of {self.column!r}")
        return f"labels shuffled {self.kind} {groups}"


def _shuffles(draws: Array, owners: Array) -> Array:
    """Shuffles x classes, of `draws`. A class that has fewer draws than another goes through its own again."""
    counts = np.bincount(owners[draws])
    places = counts.cumsum() - counts + np.arange(counts.max())[:, None] % counts
    return np.asarray(draws[np.argsort(owners[draws], kind="stable")][places])


@dataclass(frozen=True, eq=False)
class Chance:
    """What shuffled labels score. The first axis is the metric."""

    summaries: Array  # a column per aggregation: the mean over the shuffles
    best: Array  # a column per class: the mean strength of its best dimension
    n_draws: float  # as many shuffles of all classes would give the summaries as exactly
    shuffling: Shuffling
    by_shuffle: Array | None  # aggregations x shuffles, of which the first is the real one; only between groups

    @classmethod
    def of(
        cls,
        parts: Sequence[TopDims],
        metrics: Sequence[str],
        owners: Array,
        mirrored: Array,
        n_draws: float,
        shuffling: Shuffling,
    ) -> "Chance":
        """`owners` and `mirrored` are those of `Draws`, for each draw of the parts in turn."""
        top_dims = TopDims(*(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True)))
        credits = top_dims.as_credits()
        by_shuffle = []
        best = []
        for number, (metric, strengths) in enumerate(zip(metrics, top_dims.strengths, strict=True)):
            shuffles = _shuffles(np.flatnonzero(~mirrored | METRICS[metric].same_for_the_rest), owners)
            second, top = np.partition(strengths, -2)[:, -2:].T if strengths.shape[1] > 1 else (np.nan, strengths[:, 0])
            found = {
                "LMS": top_dims.matched(number, shuffles),
                "MSAS": mean_of_known(top[shuffles], axis=1),
                "MSGS": mean_of_known((top - second)[shuffles], axis=1),
                "EMS": credits.matched(number, shuffles),
            }
            by_shuffle.append(np.array([found[method] for method in EVERY_AGGREGATION]))
            best.append(mean_of_known(top[shuffles]))
        summaries = np.array([mean_of_known(values, axis=1) for values in by_shuffle])
        kept = np.array(by_shuffle) if shuffling.kind == "between" else None
        return cls(summaries, np.array(best), n_draws, shuffling, kept)

    def p_value(self, places: tuple[list[int], int]) -> float:
        """Of the mean over some metrics of one aggregation."""
        if self.by_shuffle is None:
            return np.nan
        values = self.by_shuffle[places].mean(axis=0)
        return np.nan if np.isnan(values[0]) else float(np.mean(values >= values[0] - _ROUNDING))

    def pack(self, prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
        arrays |= {f"{prefix}/chance/summaries": self.summaries, f"{prefix}/chance/best": self.best}
        if self.by_shuffle is not None:
            arrays[f"{prefix}/chance/by_shuffle"] = self.by_shuffle
        return {"n_draws": self.n_draws, "shuffling": self.shuffling._asdict()}

    @classmethod
    def unpack(
        cls, entry: Mapping[str, Any], prefix: str, archive: zipfile.ZipFile, metrics: int, classes: int, version: int
    ) -> "Chance":
        summaries = read_summaries(archive, f"{prefix}/chance/summaries", version, metrics)
        best = read_array(archive, f"{prefix}/chance/best", (metrics, classes), np.float64)
        n_draws = float(entry.get("n_draws", 1))  # format 2 had at least one
        shuffling = Shuffling(**entry.get("shuffling", {}))
        by_shuffle = None
        if shuffling.kind == "between":
            by_shuffle = read_summaries(archive, f"{prefix}/chance/by_shuffle", version, metrics, int(n_draws))
        return cls(summaries, best, n_draws, shuffling, by_shuffle)
