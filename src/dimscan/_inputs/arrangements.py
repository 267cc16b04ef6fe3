"""Shuffles of a label that whole groups share, such as a disease: each donor gets another donor's label."""

import math
from dataclasses import replace

import numpy as np

from dimscan_kernels.arrays import Array

from .groups import GroupLabels
from .resampling import CellOrder
from .target import Target, class_counts, code_type

MOST_ARRANGEMENTS = 200  # the real one and 199 shuffles, which makes the least p-value 0.005


def _count(by_group: Array) -> int:
    """The distinct arrangements, up to the most that are scored."""
    repeats = np.unique(by_group, return_counts=True)[1]
    logarithm = math.lgamma(len(by_group) + 1) - sum(math.lgamma(count + 1) for count in repeats.tolist())
    return round(math.exp(min(logarithm, math.log(MOST_ARRANGEMENTS))))


def arrangements(
    target: Target, order: CellOrder, numbers: Array, labels: GroupLabels, rng: np.random.Generator
) -> list[Target]:
    """The real one first, and none twice. The cells of a group that has several labels keep theirs.

    `numbers` has the group of each cell in `order`.
    """
    real = labels.codes[labels.is_pure]
    count = _count(real)
    distinct = {real.tobytes(): real}
    while len(distinct) < count:
        shuffled = rng.permutation(real)
        distinct[shuffled.tobytes()] = shuffled
    # The units are the groups with one label, and then for each code the cells that keep it.
    unit_of_group = np.cumsum(labels.is_pure, dtype=np.int32) - 1
    units = np.where(
        labels.is_pure[numbers], unit_of_group[numbers], len(real) + target.codes[order.rows].astype(np.int32)
    )
    unit_sizes = np.bincount(units)
    dtype = np.promote_types(code_type(len(unit_sizes) + 1), real.dtype)
    codes = np.full(len(target.codes), np.iinfo(dtype).max, dtype)
    codes[order.rows] = units
    recodings = [np.append(dealt, np.arange(len(unit_sizes) - len(real))).astype(dtype) for dealt in distinct.values()]
    return [
        replace(
            target,
            codes=codes,
            recoding=recoding,
            sizes=class_counts(target, np.bincount(recoding, unit_sizes, target.n_codes).astype(np.int64)),
            halves=None,
            shuffled_classes=len(target.classes),
        )
        for recoding in recodings
    ]
