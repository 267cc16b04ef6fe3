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


def even_classes(cells: int, dims: int, classes: int, seed: int = 0) -> Workload:
    rng = np.random.default_rng(seed)
    codes = np.arange(cells) % classes
    return rng.standard_normal((cells, dims), np.float32) + rng.standard_normal((classes, dims), np.float32)[
        codes
    ], codes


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


def _scattered() -> Workload:
    _, labels = latent(400_000, 1)
    rng = np.random.default_rng(0)
    return sparse.random_array(
        (len(labels), 3_000), density=0.01, format="csr", dtype=np.float32, random_state=rng
    ), labels


def gene_counts(*, log_normalised: bool = False) -> Workload:
    """50,000 x 20,000 CSR, about 7% stored: a few genes are in most cells, and most genes in few."""
    (_, labels), rng = latent(50_000, 1, 40), np.random.default_rng(0)
    shares = np.minimum(rng.lognormal(-4, 1.8, 20_000 // SHRINK), 0.95)
    rows = [np.flatnonzero(rng.random(len(labels)) < share).astype(np.int32) for share in shares]
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    values = rng.geometric(0.55, starts[-1]).astype(np.float32)
    counts = sparse.csc_matrix((values, np.concatenate(rows), starts), (len(labels), len(rows))).tocsr()
    if log_normalised:
        counts.data = np.log1p(1e4 * counts.data / counts.sum(axis=1).A1.repeat(np.diff(counts.indptr)))
    return counts, labels


SPARSE: dict[str, Callable[[], Workload]] = {
    "400k x 3,000 at 1%": _scattered,
    "gene counts": gene_counts,
    "log-normalised genes": partial(gene_counts, log_normalised=True),
}
DENSE: dict[str, Callable[[], Workload]] = {
    "1M x 64, 50 classes": latent,
    "931k x 128, 26 classes": partial(latent, 931_012, 128, 26),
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
    "two decimals": _values(lambda x: x.round(2)),
    "one decimal": _values(lambda x: x.round(1)),
    "small counts": _values(lambda x: np.exp(x / 2).astype(np.int32)),
    "mostly zero": _values(lambda x: np.maximum(x - 1, 0)),
    "mostly one other value": _values(lambda x: np.maximum(x, 1)),
    "already sorted": _values(lambda x: np.sort(x, axis=0)),
}
CIRCUITS = ("mixture", "separated mixture", "einet", "rat")


def circuit(name: str) -> Workload:
    """A float32 SPFlow model of 64 features and a label, and 100,000 rows with the label last."""
    import torch
    from spflow.meta import Scope
    from spflow.modules.leaves import Categorical, Normal
    from spflow.modules.products import Product
    from spflow.modules.sums import Sum
    from spflow.zoo.einet import Einet
    from spflow.zoo.rat import RatSPN

    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002 - SPFlow groups the features with this generator
    means, scales = (2 if name == "separated mixture" else 0.35) * torch.randn(30, 64), 0.7 + 0.6 * torch.rand(30, 64)
    labels = torch.randint(30, (max(100_000 // SHRINK, 1000),))
    rows = torch.column_stack([means[labels] + scales[labels] * torch.randn(len(labels), 64), labels])
    if name.endswith("mixture"):
        features = Normal(Scope(list(range(64))), loc=means.T[..., None], scale=scales.T[..., None])
        label = Categorical(Scope([64]), K=30, logits=60 * (torch.eye(30) - 1).reshape(1, 30, 1, 30))
        return Sum(Product([features, label]), weights=torch.full((1, 30, 1, 1), 1 / 30)), rows
    channels, repetitions = (10, 5) if name == "einet" else (8, 4)
    shape = (64, channels, repetitions)
    leaves = [
        Normal(Scope(list(range(64))), loc=torch.randn(shape), scale=0.5 + torch.rand(shape)),
        Categorical(Scope([64]), channels, repetitions, K=30),
    ]
    if name == "einet":
        return Einet(leaves, 1, channels, channels, 3, repetitions), rows
    return RatSPN(leaves, 1, channels, repetitions, 3, outer_product=True), rows
