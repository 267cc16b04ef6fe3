"""The result of `dimscan.score`."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._atomic import PathLike
from .._core.metrics import METRICS, strength
from .._messages import InputError, choose
from .aggregation import AGGREGATIONS, aggregate, best_matching
from .archive import decode, decode_index, encode, encode_index, read_array, write_archive


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Scores:
    """Every dimension against every class. `scores["SMI"]` is a dimensions x classes data frame."""

    matrices: dict[str, Array]
    rising: Array  # whether a class has the higher values
    cuts: Array | None
    dims: pd.Index
    classes: pd.Index
    sizes: Array  # cells per class
    n_cells: int  # scored
    n_unlabelled: int  # left out for a missing or ignored label
    parameters: dict[str, Any]

    @property
    def metrics(self) -> tuple[str, ...]:
        return tuple(self.matrices)

    @property
    def n_dims(self) -> int:
        return len(self.dims)

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def _frame(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, self.dims.copy(), self.classes.copy(), dtype=values.dtype, copy=True)

    def __getitem__(self, metric: str) -> pd.DataFrame:
        return self._frame(self.matrices[choose("metric", metric, self.metrics)])

    def __contains__(self, metric: object) -> bool:
        return metric in self.matrices

    @property
    def thresholds(self) -> pd.DataFrame:
        """BMMI's best cut for each dimension and class: `x > threshold` reproduces the split."""
        if self.cuts is None:
            raise ValueError("thresholds come from BMMI, which was not among the metrics")
        return self._frame(self.cuts)

    @property
    def directions(self) -> pd.DataFrame:
        """ "+" where a class has the higher values of a dimension (AUROC of 0.5 or more), else "-"."""
        return self._frame(np.where(self.rising, "+", "-").astype(object))

    @cached_property
    def _summary(self) -> dict[str, float]:
        return {
            f"{method}-{metric}": aggregate(method, metric, matrix)
            for metric, matrix in self.matrices.items()
            for method in AGGREGATIONS
        }

    def summary(self) -> pd.Series:
        """LMS, MSAS and MSGS of each metric."""
        return pd.Series(self._summary, dtype=float)

    def matches(self, metric: str | None = None, *, one_to_one: bool = False) -> pd.DataFrame:
        """Each class's best `dim`, with its `score` and `direction`, by the first metric unless one is named.

        With `one_to_one`, this is LMS's matching. A class that is unmatched or undefined has missing values.
        """
        metric = self.metrics[0] if metric is None else choose("metric", metric, self.metrics)
        values = self.matrices[metric]
        classes = np.flatnonzero(~np.isnan(values).all(axis=0))
        strengths = np.nan_to_num(strength(metric, values)[:, classes])
        dims, matched = best_matching(strengths) if one_to_one else (strengths.argmax(axis=0), np.arange(len(classes)))
        classes = classes[matched]
        found = {
            "dim": pd.Series(self.dims[dims].tolist(), classes, dtype=object),
            "score": pd.Series(values[dims, classes], classes),
            "direction": pd.Series(np.where(self.rising[dims, classes], "+", "-"), classes, dtype=object),
        }
        return pd.DataFrame(found).reindex(range(self.n_classes)).set_axis(self.classes)

    def save(self, path: PathLike) -> None:
        """Write a file that `dimscan.load` opens."""
        arrays: dict[str, Any] = {}
        write_archive(path, "scores", [pack(self, "0", arrays)], arrays)

    def __repr__(self) -> str:
        counts = f"{self.n_cells:,} cells, {self.n_unlabelled:,} unlabelled"
        return f"<Scores: {self.n_dims:,} dimensions x {self.n_classes:,} classes; {counts}; {', '.join(self.metrics)}>"


def pack(scores: Scores, prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    """Its entry in an archive's header. Its arrays are added to `arrays`."""
    arrays |= {f"{prefix}/{metric}": values for metric, values in scores.matrices.items()}
    arrays[f"{prefix}/rising"] = scores.rising
    entry = {
        "metrics": scores.metrics,
        "dims": encode_index(scores.dims),
        "classes": encode_index(scores.classes),
        "class_sizes": scores.sizes.tolist(),
        "n_cells": scores.n_cells,
        "n_unlabelled": scores.n_unlabelled,
        "parameters": {name: encode(value) for name, value in scores.parameters.items()},
    }
    if scores.cuts is not None and scores.cuts.dtype == object:
        entry["thresholds"] = encode(scores.cuts.tolist())
    elif scores.cuts is not None:
        arrays[f"{prefix}/thresholds"] = scores.cuts
    return entry


def unpack(entry: Mapping[str, Any], prefix: str, archive: zipfile.ZipFile) -> Scores:
    dims, classes, metrics = decode_index(entry["dims"]), decode_index(entry["classes"]), entry["metrics"]
    shape, counts = (len(dims), len(classes)), [*entry["class_sizes"], entry["n_cells"], entry["n_unlabelled"]]
    if len(counts) != len(classes) + 2 or any(type(count) is not int or count < 0 for count in counts):
        raise InputError("its counts of cells do not fit its classes")
    if not (metrics and all(shape)):
        raise InputError("it has a result without scores")
    if unknown := [metric for metric in metrics if metric not in METRICS]:
        raise InputError(f"it has the metric {unknown[0]!r}, which this dimscan does not know. Upgrade dimscan")
    cuts = None
    if "thresholds" in entry:
        cuts = np.array(decode(entry["thresholds"]), object)
        if cuts.shape != shape:
            raise InputError("its thresholds do not fit its dimensions and classes")
    elif any(METRICS[metric].has_thresholds for metric in metrics):
        cuts = read_array(archive, f"{prefix}/thresholds", shape, np.float64)
    return Scores(
        matrices={metric: read_array(archive, f"{prefix}/{metric}", shape, np.float64) for metric in metrics},
        rising=read_array(archive, f"{prefix}/rising", shape, np.bool_),
        cuts=cuts,
        dims=dims,
        classes=classes,
        sizes=np.array(entry["class_sizes"], np.int64),
        n_cells=entry["n_cells"],
        n_unlabelled=entry["n_unlabelled"],
        parameters={name: decode(value) for name, value in entry["parameters"].items()},
    )
