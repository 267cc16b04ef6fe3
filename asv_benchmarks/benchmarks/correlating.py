"""Time and peak memory of `correlate`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dimscan

from . import suite, workloads


class Correlate(suite._Measured):
    params = ("pearson, 1M x 64", "spearman, 1M x 64", "pearson, genes", "spearman, genes")

    def make(self, name: str) -> Callable[[], Any]:
        method, against = name.split(", ")
        if against == "genes":
            x, _ = workloads.latent(50_000)
            other, _ = workloads.gene_counts()
        else:
            x, _ = workloads.latent()
            other = x[::-1].copy()
        return partial(dimscan.correlate, x, other, method=method)
