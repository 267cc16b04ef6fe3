"""Deal cells into two halves, stratum by stratum, for 32 splits at once."""

import numpy as np

from .arrays import Array, plain
from .compiling import inline, kernel
from .order.halves import SPLITS_PER_WORD


@inline
def _scrambled(bits: np.uint32) -> np.uint32:
    """The finaliser of MurmurHash3, in which every bit depends on every other."""
    bits = np.uint32(np.uint32(bits ^ bits >> 16) * np.uint32(0x85EBCA6B))
    bits = np.uint32(np.uint32(bits ^ bits >> 13) * np.uint32(0xC2B2AE35))
    return np.uint32(bits ^ bits >> 16)


@kernel
def deal_cells(strata: Array, seeds: Array, left: Array, owed: Array, words: Array) -> None:
    """A cell joins the second half with the probability `owed / left`, which makes every even split as likely.

    That depends on the cells before it, so this loop is not parallel.
    """
    for cell in range(len(strata)):
        stratum = strata[cell]
        noise = _scrambled(np.uint32(cell))
        word = np.uint32(0)
        scale = left[stratum] * 2.0**-32
        owing = owed[stratum]
        for split in range(SPLITS_PER_WORD):
            joins = (_scrambled(np.uint32(noise + seeds[split])) + 0.5) * scale < owing[split]
            owing[split] -= joins
            word = np.uint32(word | np.uint32(joins) << split)
        left[stratum] = left[stratum] - 1
        words[cell] = word


@kernel
def count_second(strata: Array, words: Array, counts: Array) -> None:
    for cell in range(len(strata)):
        second = counts[strata[cell]]
        word = words[cell]
        for split in range(SPLITS_PER_WORD):
            second[split] += word >> split & 1


def deal_halves(strata: Array, count: int, seeds: Array) -> Array:
    """A word for each cell, with a bit for each of the uint32 `seeds`. Strata are numbered below `count`."""
    left = np.bincount(strata, minlength=count).astype(np.float64)
    words = np.empty(len(strata), np.uint32)
    owed = np.repeat(left[:, None] / 2, SPLITS_PER_WORD, axis=1)
    deal_cells(plain(strata), plain(seeds), left, owed, words)
    return words


def count_second_halves(strata: Array, count: int, words: Array) -> Array:
    """Strata x splits: the cells in the second half."""
    counts = np.zeros((count, SPLITS_PER_WORD), np.int32)
    count_second(plain(strata), plain(words), counts)
    return counts
