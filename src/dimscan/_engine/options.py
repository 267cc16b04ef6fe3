"""The validated options of a scoring run."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dimscan_kernels.jit import Array, thread_count
from dimscan_kernels.scores.layout import METRICS, Request

from .._inputs.request import whole_number
from .._memory import parse_size
from .._messages import choose, listing

DEFAULT_METRICS = ("SMI", "SPN", "BMMI", "ASC")
MAX_BINS = 100_000


@dataclass(frozen=True)
class Resources:
    n_threads: int | None = None
    max_memory: int | None = None
    progress: bool | None = None

    @classmethod
    def checked(cls, n_threads: int | None, max_memory: float | str | None, progress: bool | None) -> "Resources":
        return cls(
            None if n_threads is None else whole_number("n_threads", n_threads), parse_size(max_memory), progress
        )

    @property
    def threads(self) -> int:
        return thread_count(self.n_threads)


@dataclass(frozen=True)
class Method:
    """Everything that changes the scores."""

    metrics: tuple[str, ...]
    n_bins: int | tuple[int, ...]
    binning: str
    split_signs: bool

    @classmethod
    def checked(
        cls, metrics: str | Iterable[str], n_bins: Any = 10, binning: str = "uniform", split_signs: bool = False
    ) -> "Method":
        named = [metrics] if isinstance(metrics, str) or not isinstance(metrics, Iterable) else metrics
        chosen = tuple(dict.fromkeys(choose("metric", metric, METRICS) for metric in named))
        if not chosen:
            raise ValueError(f"no metric was named; available: {listing(METRICS)}")
        bins = tuple(whole_number("n_bins", count, 2) for count in (n_bins if np.ndim(n_bins) else [n_bins]))
        if max(bins, default=0) > MAX_BINS:
            raise ValueError(f"n_bins is {max(bins):,}; the limit is {MAX_BINS:,}")
        return cls(
            chosen,
            bins if np.ndim(n_bins) else bins[0],
            choose("binning", binning, ("uniform", "quantile")),
            bool(split_signs),
        )

    def bins_per_column(self, dims: int) -> Array:
        if isinstance(self.n_bins, tuple) and len(self.n_bins) != dims:
            raise ValueError(
                f"n_bins must be one number or one per dimension: {len(self.n_bins)} for {dims} dimensions"
            )
        return np.full(dims, self.n_bins, np.int64)

    @property
    def request(self) -> Request:
        smi, spn, bmmi = (metric in self.metrics for metric in ("SMI", "SPN", "BMMI"))
        return Request(
            smi, spn, bmmi, quantile=self.binning == "quantile", sort=True, signs=2 if self.split_signs else 1
        )
