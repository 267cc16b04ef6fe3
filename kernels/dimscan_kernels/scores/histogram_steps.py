"""The steps that give SMI alone, from a table of counts by class and bin, without a sort."""

import math

import numpy as np

from ..arrays import Array
from ..intrinsics import greatest, least, local_array
from ..jit import helper, routine
from .bins import uniform_edge
from .entropy import explained, mixing, whole_entropy
from .keys import encode, value_of
from .layout import SMI, Columns, Request, Results, Scratch, Targets
from .sort_steps import share

RANGE, COUNT, SCORE = range(3)
HISTOGRAM_STEPS = 3
MOST_BINS = 64  # every value is compared with every edge
_BLOCK = 1024


@helper
def _labelled_range(bits: Array, codes: Array, kind: int) -> tuple[int, int]:
    """Turn bits into keys, and return the least and greatest key of the labelled cells."""
    unlabelled = np.iinfo(codes.dtype).max
    highest, lowest = bits.dtype.type(np.iinfo(bits.dtype).max), bits.dtype.type(np.iinfo(bits.dtype).min)
    low, high = highest, lowest
    for start in range(0, len(bits), _BLOCK):
        keys, own = bits[start : start + _BLOCK], codes[start:]
        encode(keys, kind)
        for i in range(len(keys)):
            key, labelled = keys[i], own[i] != unlabelled
            low, high = least(low, key if labelled else highest), greatest(high, key if labelled else lowest)
    return np.int64(low), np.int64(high)  # type: ignore[return-value]


@helper
def _last_key_below(edge: float, low: int, high: int, kind: int) -> int:
    while low < high:
        middle = (low | high) - ((low ^ high) >> 1)  # rounded up, without overflow
        low, high = (middle, high) if value_of(middle, kind, 0) < edge else (low, middle - 1)
    return low


@helper
def _count(keys: Array, codes: Array, low: int, high: int, kind: int, n_bins: int, classes: int, counts: Array) -> None:
    """Fill counts[class * n_bins + bin], with the unlabelled cells as one more class."""
    limits, cells, edges = local_array(MOST_BINS, keys.dtype), local_array(_BLOCK, np.uint32), 0
    for index in range(1, n_bins):
        edge = uniform_edge(value_of(low, kind, 0), value_of(high, kind, 0), index, n_bins, kind)
        if value_of(low, kind, 0) < edge:
            limits[edges], edges = _last_key_below(edge, low, high, kind), edges + 1
    for i in range((classes + 1) * n_bins):
        counts[i] = 0
    for start in range(0, len(keys), _BLOCK):
        block, own = keys[start : start + _BLOCK], codes[start:]
        for i in range(len(block)):
            cells[i] = least(np.int32(own[i] & 0x7FFFFFFF), np.int32(classes)) * np.int32(n_bins)
        for index in range(edges):
            limit = limits[index]
            for i in range(len(block)):
                cells[i] += block[i] > limit
        for i in range(len(block)):
            counts[cells[i]] += 1


@routine
def histogram_step(
    step: int,
    column: int,
    slot: int,
    part: int,
    columns: Columns,
    targets: Targets,
    request: Request,
    scratch: Scratch,
    results: Results,
) -> None:
    bits, kind = columns.bits[columns.starts[column] : columns.starts[column + 1]], columns.kind
    lows, highs, tables = scratch.kept[slot], scratch.selected[slot], scratch.histograms[slot]
    parts, n_bins, classes, cells = len(lows), columns.n_bins[column], len(targets.sizes), targets.cells[0]
    start, stop = share(len(bits), part, parts)
    if step == RANGE:
        lows[part], highs[part] = _labelled_range(bits[start:stop], targets.items[start:], kind)
        return
    low, high = lows[0], highs[0]
    for other in range(1, parts):
        low, high = least(low, lows[other]), greatest(high, highs[other])
    if not (math.isfinite(value_of(low, kind, 0)) and math.isfinite(value_of(high, kind, 0))):
        results.not_finite[column, 0] = True
    elif step == COUNT:
        _count(bits[start:stop], targets.items[start:], low, high, kind, n_bins, classes, tables[part])
    elif part == 0:
        table, totals = tables[0], local_array(MOST_BINS, np.int64)
        inside, outside = local_array(MOST_BINS, np.float64), local_array(MOST_BINS, np.float64)
        filled = 0
        for b in range(n_bins):
            totals[b] = 0
            for c in range(classes):
                for other in range(1, parts):
                    table[c * n_bins + b] += tables[other, c * n_bins + b]
                totals[b] += table[c * n_bins + b]
            filled += totals[b] > 0
        for c in range(classes):
            if 0 < targets.sizes[c] < cells:
                for b in range(n_bins):
                    inside[b], outside[b] = table[c * n_bins + b], totals[b] - table[c * n_bins + b]
                mixing(inside, outside, n_bins)
                left = 0.0
                for b in range(n_bins):
                    left += inside[b]
                results.scores[SMI, column, c] = (
                    explained(left, whole_entropy(targets.sizes[c], cells)) if filled > 1 else 0.0
                )
