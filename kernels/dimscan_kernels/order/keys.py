"""Signed integer keys that order like the values they stand for, with -0.0 and 0.0 as one key."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..compiling import helper, inline
from ..simd.scalars import float32_bits, float32_from_bits, float64_bits, float64_from_bits, least
from ..simd.windows import WINDOW, count_less

# How a key's bits are read.
SIGNED, UNSIGNED, FLOAT32, FLOAT64 = range(4)
KINDS = {"int32": SIGNED, "int64": SIGNED, "uint64": UNSIGNED, "float32": FLOAT32, "float64": FLOAT64}
MIN32 = -(2**31)
MIN64 = -(2**63)


@inline
def key_of(bits: Any, kind: int) -> Any:
    """The key of a value's bits."""
    if kind == UNSIGNED:
        return bits ^ MIN64
    if kind == SIGNED:
        return bits
    sign = -np.int64(bits < 0)  # without a branch, which would become a slow masked store
    return ((bits & ~(MIN32 if kind == FLOAT32 else MIN64)) ^ sign) - sign


@inline
def bits_of(key: int, kind: int) -> int:
    """The inverse of `key_of`."""
    if kind < FLOAT32 or key >= 0:
        return key_of(key, kind)  # type: ignore[no-any-return]
    return (MIN32 if kind == FLOAT32 else MIN64) - key


@helper
def encode(values: Array, kind: int) -> None:
    """Turn bits into keys, in place."""
    for i in range(len(values)):
        values[i] = key_of(values[i], kind)


@inline
def read_bits(bits: Any, kind: int) -> float:
    """The value that has these bits."""
    if kind == FLOAT32:
        return np.float64(float32_from_bits(bits))
    if kind == FLOAT64:
        return float64_from_bits(bits)  # type: ignore[no-any-return]
    return np.float64(np.uint64(bits)) if kind == UNSIGNED else np.float64(bits)


@helper
def value_of(key: int, kind: int, flip: int) -> float:
    """The value of a key. `flip` is -1 where keys were complemented to stand for the negated values, else 0."""
    value = read_bits(bits_of(key ^ flip, kind), kind)
    return -value if flip else value


@inline
def key_of_count(count: int, kind: int) -> int:
    """For a whole number from 0 that every kind holds exactly."""
    if kind == FLOAT32:
        return np.int64(float32_bits(count))  # type: ignore[return-value]
    return key_of(float64_bits(count) if kind == FLOAT64 else count, kind)  # type: ignore[no-any-return]


@inline
def count_below(ordered: Array, bound: Any) -> int:
    """How many elements of an ascending array are less than `bound`."""
    low = 0
    size = len(ordered)
    is_long = len(ordered) >= WINDOW
    while size > (WINDOW if is_long else 1):
        half = size >> 1
        low += half * (ordered[np.uint64(low + half - 1)] < bound)
        size -= half
    if is_long:
        low = least(low, len(ordered) - WINDOW)
        return low + count_less(ordered, low, bound)  # type: ignore[no-any-return]
    return low + (1 if size and ordered[np.uint64(low)] < bound else 0)


@inline
def run_end(ordered: Array, index: int) -> int:
    """One past the last element that equals `ordered[index]`, in time logarithmic in the run's length."""
    value = ordered[index]
    step = 1
    while index + step < len(ordered) and ordered[index + step] == value:
        index += step
        step *= 2
    while step > 1:
        step >>= 1
        if index + step < len(ordered) and ordered[index + step] == value:
            index += step
    return index + 1
