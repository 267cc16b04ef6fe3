"""Number types by name, since NumPy has no bfloat16, and the type in which each is ranked exactly."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._messages import InputError

_WORKING: dict[str, np.dtype] = {
    **dict.fromkeys(("float16", "bfloat16", "float32"), np.dtype(np.float32)),
    **dict.fromkeys(("bool", "int8", "uint8", "int16", "uint16", "int32"), np.dtype(np.int32)),
    **dict.fromkeys(("uint32", "int64"), np.dtype(np.int64)),
    "uint64": np.dtype(np.uint64),
    "float64": np.dtype(np.float64),
}
PRECISIONS = tuple(_WORKING)
_HALVES = ("float16", "bfloat16")
_CONTENTS = {"c": "complex numbers", "f": "floats of over 64 bits", "M": "dates", "m": "durations", "V": "records"}


class NotNumeric(InputError):
    pass


def precision_or_none(dtype: Any) -> str | None:
    if isinstance(dtype, np.dtype):
        return _name(dtype)
    plain = dtype.subtype if isinstance(dtype, pd.SparseDtype) else getattr(dtype, "numpy_dtype", dtype)
    return _name(plain) if isinstance(plain, np.dtype) else None


@cache
def _name(dtype: np.dtype) -> str | None:
    """Cached, since NumPy works a name out in Python."""
    return dtype.name if dtype.name in _WORKING else None


def precision_of(dtype: Any, what: str = "the matrix") -> str:
    if (precision := precision_or_none(dtype)) is None:
        content = _CONTENTS.get(dtype.kind, "text or other values")
        raise NotNumeric(f"{what} is not numeric: it holds {content}, where real numbers of up to 64 bits are needed")
    return precision


@cache
def stored_type(precision: str) -> np.dtype:
    """The type of a block. bfloat16 travels as its bits."""
    return np.dtype(np.int16 if precision == "bfloat16" else precision)


def working_type(precision: str) -> np.dtype:
    return _WORKING[precision]


@cache
def key_type(precision: str) -> np.dtype:
    return np.dtype(f"i{_WORKING[precision].itemsize}")


@cache
def decode_table(precision: str) -> Array | None:
    """The float32 bits of every 16-bit float; None for other types."""
    if precision not in _HALVES:
        return None
    every = np.arange(1 << 16, dtype=np.uint16)
    wide = every.view(np.float16).astype(np.float32) if precision == "float16" else every.astype(np.uint32) << 16
    return wide.view(np.int32)


def as_bits(values: Array, precision: str) -> Array:
    """A view of integers that the kernels can widen into the bits of the working type."""
    if precision == "bool":
        return values.view(np.uint8)
    if "float" in precision or precision == "uint64":
        return values.view(f"{values.dtype.byteorder}i{values.itemsize}")
    return values


def as_numbers(values: Array, precision: str) -> Array:
    """The values in a type that NumPy can compute with."""
    table = decode_table(precision)
    return values if table is None else table[as_bits(values, precision)].view(np.float32)


def round_to(values: Array, precision: str) -> Array:
    """The nearest float of the given precision, as float64."""
    if precision != "bfloat16":
        return values.astype(precision).astype(np.float64)
    bits = values.astype(np.float32).view(np.uint32)
    return np.asarray(((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32), np.float64)
