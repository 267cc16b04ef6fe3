"""Shuffles of a label that whole groups share, such as a disease: each donor gets another donor's label."""

import math
from dataclasses import replace

import numpy as np

from dimscan_kernels.arrays import Array

from .target import Target, class_counts

MOST_ARRANGEMENTS = 200  # the real one and 199 shuffles, which makes the least p-value 0.005


def _count(by_group: Array) -> int:
    """The distinct arrangements, up to the most that are scored."""
    repeats = np.unique(by_group, return_counts=True)[1]
    logarithm = math.lgamma(len(by_group) + 1) - sum(math.lgamma(count + 1) for count in repeats.tolist())
    return round(math.exp(min(logarithm, math.log(MOST_ARRANGEMENTS))))


def arrangements(target: Target, numbers: Array, by_group: Array, rng: np.random.Generator) -> list[Target]:
    """The real one first, and none twice. `numbers` has each cell's group, and `by_group` each group's code."""
    dtype = np.promote_types(numbers.dtype, by_group.dtype)
    codes = np.where(target.scored, numbers.astype(dtype), np.iinfo(dtype).max)
    group_sizes = np.bincount(numbers[target.scored])
    count = _count(by_group)
    distinct = {by_group.tobytes(): by_group}
    while len(distinct) < count:
        shuffled = rng.permutation(by_group)
        distinct[shuffled.tobytes()] = shuffled
    return [
        replace(
            target,
            codes=codes,
            recoding=recoding.astype(dtype),
            sizes=class_counts(target, np.bincount(recoding, group_sizes, target.n_codes).astype(np.int64)),
            halves=None,
            shuffled_classes=len(target.classes),
        )
        for recoding in distinct.values()
    ]
