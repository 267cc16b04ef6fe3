"""From the scores of shuffles and of halves to chance levels, error bars and held-out summaries."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dimscan_kernels.arrays import Array

from .._core.metrics import METRICS, strength
from .aggregation import AGGREGATIONS, EVERY_AGGREGATION, best_matching, credits_of, read_choices, without_noise
from .archive import read_array
from .top_dims import TopDims

_CONFIDENCE = 0.95
BEST, ONE_TO_ONE = range(2)


def mean_of_known(values: Array, axis: int = 0) -> Array:
    """Of those that are not NaN; NaN if there are none."""
    count = (~np.isnan(values)).sum(axis=axis)
    return np.asarray(np.nansum(values, axis=axis) / np.where(count, count, np.nan))


def standard_error(differences: Array) -> Array:
    """Of a value on all cells, from its differences between two halves, splits first."""
    return np.asarray(np.sqrt(mean_of_known(differences**2)) / 2)


def margin(errors: Any, freedom: Any) -> Any:
    """Half the width of the interval."""
    from scipy.special import stdtrit

    return stdtrit(freedom, (1 + _CONFIDENCE) / 2) * errors


def _read_summaries(archive: zipfile.ZipFile, name: str, version: int, metrics: int, *more_axes: int) -> Array:
    """Metrics x aggregations. Format 2 has none for EMS, which is then NaN."""
    stored = len(EVERY_AGGREGATION if version > 2 else AGGREGATIONS)
    found = read_array(archive, name, (metrics, stored, *more_axes), np.float64)
    return np.concatenate([found, np.full((metrics, len(EVERY_AGGREGATION) - stored, *more_axes), np.nan)], axis=1)


@dataclass(frozen=True, eq=False)
class Chance:
    """Means under shuffled labels, each with a row per metric."""

    summaries: Array  # a column per aggregation
    best: Array  # a column per class: the strength of its best dimension
    n_draws: float  # as many shuffles of all classes would give the summaries as exactly

    @classmethod
    def of(
        cls, parts: Sequence[TopDims], metrics: Sequence[str], owners: Array, mirrored: Array, n_draws: float
    ) -> "Chance":
        """`owners` and `mirrored` are those of `Draws`, for each draw of the parts in turn."""
        top_dims = TopDims(*(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True)))
        credits = top_dims.as_credits()
        summaries = []
        best = []
        for number, (metric, strengths) in enumerate(zip(metrics, top_dims.strengths, strict=True)):
            draws = np.flatnonzero(~mirrored | METRICS[metric].same_for_the_rest)
            classes = owners[draws]
            counts = np.bincount(classes)
            # A class that has fewer draws than another goes through its own again.
            places = counts.cumsum() - counts + np.arange(counts.max())[:, None] % counts
            shuffles = draws[np.argsort(classes, kind="stable")][places]
            second, top = np.partition(strengths, -2)[:, -2:].T if strengths.shape[1] > 1 else (np.nan, strengths[:, 0])
            tops, gaps = (np.bincount(classes, values[draws]) / counts for values in (top, top - second))
            shuffles = shuffles[:, ~np.isnan(tops)]
            found = {
                "LMS": top_dims.matched(number, shuffles),
                "MSAS": mean_of_known(tops),
                "MSGS": mean_of_known(gaps),
                "EMS": credits.matched(number, shuffles),
            }
            summaries.append([found[method] for method in EVERY_AGGREGATION])
            best.append(tops)
        return cls(np.array(summaries), np.array(best), n_draws)

    def pack(self, prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
        arrays |= {f"{prefix}/chance/summaries": self.summaries, f"{prefix}/chance/best": self.best}
        return {"n_draws": self.n_draws}

    @classmethod
    def unpack(
        cls, entry: Mapping[str, Any], prefix: str, archive: zipfile.ZipFile, metrics: int, classes: int, version: int
    ) -> "Chance":
        summaries = _read_summaries(archive, f"{prefix}/chance/summaries", version, metrics)
        best = read_array(archive, f"{prefix}/chance/best", (metrics, classes), np.float64)
        return cls(summaries, best, float(entry.get("n_draws", 1)))  # format 2 had at least one


@dataclass(frozen=True, eq=False)
class Splits:
    """What the halves of each split show. The first axis is the metric."""

    errors: Array  # dimensions x classes
    differences: Array  # aggregations x splits: the first half's summary minus the second's
    held_out: Array  # per aggregation
    choices: Array  # (BEST or ONE_TO_ONE) x halves x classes: the dimension, -1 for none, -2 if the class is left out
    freedom: float  # degrees of freedom
    digest: str  # equal where the same cells were split in the same ways

    @classmethod
    def of(cls, halves: Mapping[str, Array], freedom: float, digest: str) -> "Splits":
        """`halves` has each metric's dimensions x splits x 2 x classes."""
        parts = zip(
            *(_of_metric(metric, scores.transpose(1, 2, 0, 3)) for metric, scores in halves.items()), strict=True
        )
        errors, differences, held_out, choices = map(np.array, parts)
        return cls(errors, differences, held_out, choices, freedom, digest)

    def stability(self, metric: int, kind: int, dims: Array, classes: Array) -> Array:
        """The share of the halves that choose these dimensions for these classes."""
        choices = self.choices[metric, kind][:, classes]
        return mean_of_known(np.where(choices == -2, np.nan, choices == dims))

    def pack(self, prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
        arrays |= {
            f"{prefix}/splits/{name}": getattr(self, name) for name in ("errors", "differences", "held_out", "choices")
        }
        return {"n_splits": self.differences.shape[-1], "freedom": self.freedom, "digest": self.digest}

    @classmethod
    def unpack(
        cls,
        entry: Mapping[str, Any],
        prefix: str,
        archive: zipfile.ZipFile,
        metrics: int,
        shape: Sequence[int],
        version: int,
    ) -> "Splits":
        count = entry["n_splits"]
        return cls(
            read_array(archive, f"{prefix}/splits/errors", (metrics, *shape), np.float64),
            _read_summaries(archive, f"{prefix}/splits/differences", version, metrics, count),
            _read_summaries(archive, f"{prefix}/splits/held_out", version, metrics),
            read_array(archive, f"{prefix}/splits/choices", (metrics, 2, 2 * count, shape[1]), np.int32),
            float(entry["freedom"]),
            str(entry["digest"]),
        )


def _of_metric(metric: str, halves: Array) -> tuple[Array, Array, Array, Array]:
    """`halves` is splits x 2 x dimensions x classes."""
    n_splits, _, _, n_classes = halves.shape
    read = np.full(
        (n_splits, 2, 2, len(EVERY_AGGREGATION)), np.nan
    )  # by the half that chooses, and the half that is read
    choices = np.full((2, n_splits, 2, n_classes), -2, np.int32)
    for number, pair in enumerate(halves):
        classes = np.flatnonzero(~np.isnan(pair[:, 0]).any(axis=0))  # those that both halves have
        strengths = strength(metric, pair[:, :, classes])
        credits = credits_of(strengths)
        for half, chooser in enumerate(without_noise(strengths) if len(classes) else ()):
            matching = best_matching(chooser)
            read[number, half, :, :-1] = read_choices(chooser, matching, strengths)
            dims, matched = best_matching(without_noise(credits[half]))
            read[number, half, :, -1] = credits[:, dims, matched].sum(axis=1) / len(classes)
            choices[BEST, number, half, classes] = chooser.argmax(axis=0)
            choices[ONE_TO_ONE, number, half, classes] = -1
            choices[ONE_TO_ONE, number, half, classes[matching[1]]] = matching[0]
    differences = read[:, 0, 0] - read[:, 1, 1]
    held_out = mean_of_known((read[:, 0, 1] + read[:, 1, 0]) / 2)
    errors = standard_error(halves[:, 0] - halves[:, 1])
    return errors, differences.T, held_out, choices.reshape(2, -1, n_classes)
