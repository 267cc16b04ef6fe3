"""The cells that the model is fitted to, and their folds. Both follow from the cells' values, not from their order."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array

from .._messages import InputError

FOLDS = 5
_SAMPLE_VALUES = 640_000
_LEAST_SAMPLE = 10_000
_MOST_SAMPLE = 40_000
_LEAST_PER_CLASS = 300
_TINY = 1e-100  # the square of a smaller value may underflow
_HUGE = 1e150  # and that of a larger one overflow
_LEAST_SPAN = 1e-306  # one over it is finite
_GOLDEN = np.uint32(0x9E3779B9)  # 2^32 over the golden ratio, whose multiples spread evenly


class Sample(NamedTuple):
    """In an order that does not depend on that of the rows."""

    places: Array  # among the labelled cells
    rows: Array  # times 2 to the power of `octaves`
    codes: Array
    folds: Array
    octaves: Array  # per dimension
    cells_each: Array  # per class: the cells that a sampled one stands for


def sampled_sizes(sizes: Array, dims: int) -> Array:
    """Small classes are taken whole, and the large ones share what is left."""
    ascending = np.sort(sizes)
    total = np.clip(_SAMPLE_VALUES // dims, _LEAST_SAMPLE, _MOST_SAMPLE)
    shares = (total - (ascending.cumsum() - ascending)) // np.arange(len(sizes), 0, -1)
    return np.asarray(np.minimum(sizes, max(shares.max(), _LEAST_PER_CLASS)))


def _spans(batches: Iterable[Array]) -> Array:
    """How far each dimension's highest value lies above its lowest."""
    low = np.array(np.inf)
    high = np.array(-np.inf)
    for rows in batches:
        # NumPy is quicker at long rows, so several are first laid side by side.
        wide = rows.reshape(-1, math.gcd(len(rows), 16), rows.shape[1])
        low = np.minimum(low, wide.min(axis=0).min(axis=0), dtype=float)
        high = np.maximum(high, wide.max(axis=0).max(axis=0), dtype=float)
    if max(-low.min(), high.max()) > _HUGE:
        raise InputError("the values are too large to fit: their squares overflow. Rescale the matrix")
    return np.asarray(high - low)


def _in_order(batches: Iterable[Array], codes: Array, spans: Array, seed: int) -> Array:
    """The cells along a random direction, which is the same in any units. Equal cells go by their class."""
    weights = np.random.default_rng(seed).normal(size=len(spans)) / np.where(spans > _LEAST_SPAN, spans, np.inf)
    keys = np.empty(len(codes))
    start = 0
    for rows in batches:
        # Unlike a product of matrices, this rounds every row alike.
        keys[start : start + len(rows)] = np.einsum("ij,j->i", np.ascontiguousarray(rows, float), weights)
        start += len(rows)
    order = np.argsort(keys)
    return order if np.diff(keys[order]).all() else np.lexsort((codes, keys))


def draw_sample(batches: Callable[[bool], Iterable[Array]], codes: Array, sizes: Array, seed: int) -> Sample:
    """`batches` gives the rows of the labelled cells, whose classes are `codes`. It is called three times.

    Its argument says whether to check that the values are finite, which one pass does for all.
    """
    spans = _spans(batches(True))
    shares = sampled_sizes(sizes, len(spans)) / sizes
    order = _in_order(batches(False), codes, spans, seed)
    octaves = np.where(spans < _TINY, -np.frexp(spans)[1], 0)
    lots = np.arange(len(order), dtype=np.uint32) * _GOLDEN
    ranks = np.flatnonzero(lots <= (shares * (2**32 - 1)).astype(np.uint32)[codes[order]])
    places = order[ranks]
    start = 0
    del order, lots
    by_place = np.argsort(places)
    rows = np.empty(0)
    ascending = places[by_place]
    for batch in batches(False):
        if not start:
            rows = np.empty((len(places), len(spans)), np.result_type(batch.dtype, np.float32))
        in_batch = slice(*np.searchsorted(ascending, [start, start + len(batch)]))
        rows[by_place[in_batch]] = batch[ascending[in_batch] - start]
        start = start + len(batch)
    folds = (ranks % FOLDS).astype(np.int8)
    return Sample(places, np.ldexp(rows, octaves, out=rows), codes[places].astype(np.intp), folds, octaves, 1 / shares)
