"""DRVI's benchmark class."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .._atomic import PathLike
from .._core.metrics import METRICS
from .._core.options import Method
from .._foreign import is_sparse, is_tensor
from .._messages import InputError, choose, listing, warn
from .._results.aggregation import AGGREGATIONS, aggregate
from ._pairwise import Problem
from ._result_files import read_results, write_results

_FINGERPRINT = "dimscan_fingerprint"
_DEFINITIONS = b"dimscan scores 1"  # change this whenever a score's definition changes


def _snapshot(embed: Any) -> Any:
    """A copy of data in memory: a training loop may overwrite its buffer before `evaluate` is called."""
    if is_tensor(embed):
        return embed.detach().clone()
    if isinstance(embed, np.ndarray):
        return embed if isinstance(embed, np.memmap) else embed.copy(order="K")
    if isinstance(embed, list | tuple):
        return list(map(_snapshot, embed))
    return embed.copy() if isinstance(embed, pd.DataFrame | pd.Series) or is_sparse(embed) else embed


class DiscreteDisentanglementBenchmark:
    """Scores of an embedding against discrete targets, which can be saved and resumed.

    Takes the arguments of DRVI's class of this name. All pending metrics come from one sort.

    Examples
    --------
    >>> benchmark = dimscan.metrics.DiscreteDisentanglementBenchmark(*dimscan.datasets.simulate())
    >>> "LMS-SMI" in benchmark.get_results()
    True
    """

    version = "v3_1"

    def __init__(
        self,
        embed: Any,
        discrete_target: Any = None,
        one_hot_target: Any = None,
        dim_titles: Any = None,
        metrics: Sequence[str] = ("SMI", "SPN"),
        aggregation_methods: Sequence[str] = ("LMS", "MSAS", "MSGS"),
        additional_metric_params: dict[str, dict[str, Any]] | None = None,
    ) -> None:
        self.embed = _snapshot(embed)
        self._problem = Problem(self.embed, discrete_target, one_hot_target, "discrete_target and one_hot_target")
        self._matrix = self._problem.dataset.matrix
        self._target = self._problem.target
        self._classes = self._target.classes
        if one_hot_target is not None and not isinstance(one_hot_target, pd.DataFrame):
            self._classes = pd.Index([f"process_{i}" for i in range(len(self._classes))])
        self.dim_titles = self._problem.dataset.dims.tolist() if dim_titles is None else dim_titles
        if len(self.dim_titles) != self._matrix.shape[1]:
            raise InputError(
                f"{len(self.dim_titles)} dimension names were given for {self._matrix.shape[1]} dimensions"
            )
        self.metrics = (metrics,) if isinstance(metrics, str) else metrics
        self.aggregation_methods = (
            (aggregation_methods,) if isinstance(aggregation_methods, str) else aggregation_methods
        )
        self.additional_metric_params = {} if additional_metric_params is None else additional_metric_params
        self.results: dict[str, pd.DataFrame] = {}
        self.aggregated_results: dict[str, float] = {}
        self._stale_file: PathLike | None = None
        for metric in self.metrics:
            Method.of({"metrics": metric} | self._options([metric]))
        for name in self.aggregation_methods:
            choose("aggregation method", name, AGGREGATIONS)

    def _options(self, metrics: Sequence[str]) -> dict[str, Any]:
        """As in DRVI, the parameters of any other name are never looked at."""
        options: dict[str, Any] = {}
        for metric in metrics:
            parameters = self.additional_metric_params.get(metric, {})
            valid = ("n_bins", "binning") if choose("metric", metric, METRICS) == "SMI" else ()
            if unknown := [name for name in parameters if name not in valid]:
                raise InputError(f"unknown parameter {listing(unknown)} for {metric}; available: {listing(valid)}")
            options |= parameters
        return options

    @property
    def one_hot_target(self) -> pd.DataFrame:
        """Cells x classes, in the order of `embed`; a cell with no label has a row of zeros."""
        target = self._target
        members = np.zeros((len(target.codes), len(self._classes)))
        for code in range(len(self._classes)):
            members[target.scored, code] = target.members(code)
        return pd.DataFrame(members, columns=self._classes)

    @cached_property
    def _fingerprint(self) -> str:
        target = self._target
        digest = hashlib.sha256(_DEFINITIONS + repr((self._matrix.shape, self._classes.tolist())).encode())
        digest.update(target.codes.data)
        if target.membership is not None:
            digest.update(np.concatenate([target.membership.indptr, target.membership.indices], dtype=np.int64).data)
        for start, rows in self._matrix.row_blocks(1 << 20, target.scored):
            digest.update(b"" if start else rows.dtype.str.encode())
            digest.update(np.ascontiguousarray(rows).data)
        return digest.hexdigest()

    def _result_keys(self) -> list[str]:
        return [f"{method}-{metric}" for method in self.aggregation_methods for metric in self.metrics]

    def is_complete(self) -> bool:
        """Whether every metric and aggregation has been computed.

        Returns
        -------
        bool
        """
        return set(self.metrics) <= set(self.results) and set(self._result_keys()) <= set(self.aggregated_results)

    def evaluate(self) -> None:
        """Compute whatever is missing."""
        if self.is_complete():
            return
        if self._stale_file is not None:
            warn(f"{self._stale_file} was not written by dimscan for this data, so its values are being recomputed")
            self._stale_file = None
        if pending := [metric for metric in self.metrics if metric not in self.results]:
            matrices = self._problem.score(pending, self.dim_titles, **self._options(pending))
            for metric in pending:
                values = matrices[choose("metric", metric, matrices)]
                self.results[metric] = pd.DataFrame(values, index=self.dim_titles, columns=self._classes)
        for method in self.aggregation_methods:
            for metric, frame in self.results.items():
                value = aggregate(choose("aggregation method", method, AGGREGATIONS), metric.upper(), frame.to_numpy())
                self.aggregated_results[f"{method}-{metric}"] = value

    def get_results(self) -> dict[str, float]:
        """The aggregated scores, such as "LMS-SMI".

        Returns
        -------
        dict
        """
        self.evaluate()
        return {key: self.aggregated_results[key] for key in self._result_keys()}

    def get_results_details(self) -> dict[str, pd.DataFrame]:
        """A dimensions x classes data frame for each metric.

        Returns
        -------
        dict
        """
        self.evaluate()
        return {metric: self.results[metric] for metric in self.metrics}

    def save(self, path: PathLike) -> None:
        """Write the results in DRVI's format, with a fingerprint of the inputs."""
        if self._stale_file is not None:
            self.evaluate()  # or the values of the loaded file would be replaced by none
        data = {
            "version": self.version,
            "results": self.results,
            "aggregated_results": self.aggregated_results,
            "metrics": self.metrics,
            "aggregation_methods": self.aggregation_methods,
            "dim_titles": self.dim_titles,
            "additional_metric_params": self.additional_metric_params,
            _FINGERPRINT: self._fingerprint,
        }
        write_results(path, data)

    @classmethod
    def load(
        cls,
        path: PathLike,
        embed: Any,
        discrete_target: Any = None,
        one_hot_target: Any = None,
        metrics: Sequence[str] | None = None,
        aggregation_methods: Sequence[str] | None = None,
    ) -> Self:
        """Resume from a file. Its values are reused only if dimscan computed them from the same data.

        Returns
        -------
        DiscreteDisentanglementBenchmark
        """
        data = read_results(path)
        if data["version"] != cls.version:
            raise InputError(f"cannot load {path}: its version is {data['version']!r}, not {cls.version!r}")
        benchmark = cls(
            embed,
            discrete_target,
            one_hot_target,
            metrics=data["metrics"] if metrics is None else metrics,
            aggregation_methods=data["aggregation_methods"] if aggregation_methods is None else aggregation_methods,
            additional_metric_params=data["additional_metric_params"],
        )
        same_data = data.get(_FINGERPRINT) == benchmark._fingerprint
        unnamed = not benchmark._problem.dataset.has_dim_names
        if same_data or (unnamed and len(data["dim_titles"]) == len(benchmark.dim_titles)):
            benchmark.dim_titles = data["dim_titles"]
        if same_data:
            benchmark.results = data["results"]
            benchmark.aggregated_results = data["aggregated_results"]
        else:
            benchmark._stale_file = path
        return benchmark

    @classmethod
    def load_results(cls, path: PathLike) -> dict[str, float]:
        """The aggregated scores that a file holds.

        Returns
        -------
        dict
        """
        return dict(read_results(path)["aggregated_results"])

    @classmethod
    def load_results_details(cls, path: PathLike) -> dict[str, pd.DataFrame]:
        """The matrices that a file holds.

        Returns
        -------
        dict
        """
        return dict(read_results(path)["results"])
