"""Seeded inputs, shared by the asv suite and `ratios.py`."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from dimscan.datasets import simulate

# The tests set this, to run every benchmark once in little time.
SHRINK = 200 if os.environ.get("DIMSCAN_SMALL_BENCHMARKS") else 1
Workload = tuple[Any, Any]


def latent(cells: int = 1_000_000, dims: int = 64, classes: int = 50) -> Workload:
    return simulate(max(cells // SHRINK, 500), dims, classes)


def with_tiny_classes() -> Workload:
    x, labels = latent()
    codes = labels.cat.codes.to_numpy().copy()
    codes[:11] = np.repeat(np.arange(50, 55), [1, 2, 1, 3, 4])
    return x, codes


def with_factors() -> Workload:
    """Three discrete factors and three continuous ones."""
    (x, labels), rng = latent(), np.random.default_rng(0)
    discrete = {"type": labels, "batch": rng.integers(20, size=len(x)), "phase": rng.integers(3, size=len(x))}
    depth = np.exp(7 + x[:, -1] + rng.normal(size=len(x))).round()
    return x, discrete | {"depth": depth, "time": rng.random(len(x)), "mito": rng.random(len(x), np.float32)}


def _values(change: Callable[[np.ndarray], Any]) -> Callable[[], Workload]:
    def make() -> Workload:
        x, labels = latent(500_000, 32)
        return change(x), labels

    return make


def _noise(cells: int, dims: int, classes: int) -> Workload:
    rng = np.random.default_rng(0)
    return rng.standard_normal((cells // SHRINK, dims), np.float32), rng.integers(
        max(classes // SHRINK, 2), size=cells // SHRINK
    )


def _overlapping() -> Workload:
    x, _ = latent(500_000)
    return x, np.random.default_rng(0).random((len(x), 20)) < 0.1


def _text_labels() -> Workload:
    x, labels = latent(500_000, 32)
    return x, np.array(labels, str)


def sparse_counts() -> Workload:
    _, labels = latent(400_000, 1)
    rng = np.random.default_rng(0)
    return sparse.random_array(
        (len(labels), 3_000), density=0.01, format="csr", dtype=np.float32, random_state=rng
    ), labels


DENSE: dict[str, Callable[[], Workload]] = {
    "1M x 64, 50 classes": latent,
    "60k x 128, 30 classes": partial(latent, 60_000, 128, 30),
    "8M x 1, 50 classes": partial(latent, 8_000_000, 1),
    "8M x 3, 50 classes": partial(latent, 8_000_000, 3),
    "10k x 2,000, 20 classes": partial(latent, 10_000, 2_000, 20),
    "noise, 2,000 classes of 200": partial(_noise, 400_000, 32, 2_000),
    "noise, 10,000 classes of 200": partial(_noise, 2_000_000, 8, 10_000),
    "20 overlapping classes": _overlapping,
    "text labels": _text_labels,
    "float64": _values(lambda x: x * np.float64(np.e)),
    "float16": _values(lambda x: x.astype(np.float16)),
    "Fortran order": _values(np.asfortranarray),
    "heavy tails": _values(lambda x: 1 / x),
    "crowded near 1,000": _values(lambda x: 1000 + x / 100),
    "three decimals": _values(lambda x: x.round(3)),
    "one decimal": _values(lambda x: x.round(1)),
    "small counts": _values(lambda x: np.exp(x / 2).astype(np.int32)),
    "mostly zero": _values(lambda x: np.maximum(x - 1, 0)),
    "mostly one other value": _values(lambda x: np.maximum(x, 1)),
    "already sorted": _values(lambda x: np.sort(x, axis=0)),
}
CIRCUITS = ("mixture", "einet", "rat")


def circuit(name: str) -> Workload:
    """A float32 SPFlow model of 64 features and a label, and 100,000 rows with the label last."""
    import torch
    from spflow.meta import Scope
    from spflow.modules.leaves import Categorical, Normal
    from spflow.zoo.einet import Einet
    from spflow.zoo.rat import RatSPN

    import dimscan

    torch.manual_seed(0)
    x, labels = latent(100_000, 64, 30)
    rows = torch.tensor(np.column_stack([x, labels.cat.codes]))
    if name == "mixture":
        return dimscan.explain(x, labels).to_spflow().float(), rows
    channels, repetitions = (10, 5) if name == "einet" else (8, 4)
    shape = (64, channels, repetitions)
    leaves = [
        Normal(Scope(list(range(64))), loc=torch.randn(shape), scale=0.5 + torch.rand(shape)),
        Categorical(Scope([64]), channels, repetitions, K=30),
    ]
    if name == "einet":
        return Einet(leaves, 1, channels, channels, 3, repetitions), rows
    return RatSPN(leaves, 1, channels, repetitions, 3, outer_product=True), rows
