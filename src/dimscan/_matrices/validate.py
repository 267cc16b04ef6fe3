"""The kernels check no bounds, so every block is checked here as it arrives.

Nothing that a container or file declares is trusted: not a type, not a length, not an index.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from dimscan_kernels.arrays import Array

from .._foreign import type_name
from .._messages import InputError
from .precision import precision_or_none, stored_type


def check_block(block: Any, shape: tuple[int, ...], precision: str) -> None:
    """Its bits are read as `precision`, so any other type is refused."""
    if tuple(block.shape) != shape:
        raise InputError(f"the matrix is damaged: a block has the shape {tuple(block.shape)} where {shape} is declared")
    found = precision_or_none(block.dtype)
    if found != precision_or_none(stored_type(precision)):
        raise InputError(
            f"the matrix is declared as {precision}, but a block holds {found or 'something other than real numbers'}. "
            "Declare the type that the blocks really have"
        )


def dense_stretches(
    stretches: Iterable[tuple[int, Any]], shape: tuple[int, int], precision: str, scored: Array | None
) -> Iterator[tuple[int, Array]]:
    """Pass on (first row, values), which must follow one another and fill `shape` exactly.

    Masked values become 0 outside the `scored` cells. With one inside them, the block comes as float64 with NaN.
    """
    filled = 0
    for top, block in stretches:
        if not isinstance(block, np.ndarray) or block.ndim != 2:
            raise InputError(f"the matrix is damaged: a block is {type_name(block)}, not a table of numbers")
        if top != filled or filled + len(block) > shape[0]:
            raise InputError(f"the matrix is damaged: its blocks do not add up to its {shape[0]:,} rows")
        check_block(block, (len(block), shape[1]), precision)
        filled += len(block)
        if len(block):
            yield top, _unmasked(block, None if scored is None else scored[top:filled])
    if filled != shape[0]:
        raise InputError(f"the matrix is damaged: it has {filled:,} rows where {shape[0]:,} are declared")


def _unmasked(block: Array, scored: Array | None) -> Array:
    if not isinstance(block, np.ma.MaskedArray) or not np.ma.is_masked(block):
        return np.asarray(block)
    if block.dtype.kind == "f":
        return np.asarray(block.filled(np.nan))
    if scored is not None and not np.ma.getmaskarray(block)[scored].any():
        return np.asarray(block.filled(0))  # integers stay exact
    return np.asarray(np.where(block.mask, np.nan, block.data))


def _damaged(cause: str) -> InputError:
    return InputError(f"the sparse matrix is damaged: {cause}")


def _check_whole(array: Any, what: str) -> None:
    if len(array.shape) != 1 or array.dtype.kind not in "iu":
        raise _damaged(f"its {what} are not a list of integers")


def check_indices(indices: Array, data: Any, length: int) -> None:
    _check_whole(indices, "indices")
    if tuple(data.shape) != indices.shape:
        raise _damaged(f"it has {data.size:,} values for {indices.size:,} indices")
    unsigned = indices.view(indices.dtype.str.replace("i", "u"))  # in which a negative index is a large one
    if len(indices) and unsigned.max() >= min(length, np.iinfo(indices.dtype).max + 1):
        raise _damaged("its indices do not fit its shape")


def checked_pointers(pointers: Any, lines: int, data: Any, indices: Any) -> Array:
    """Where each line starts. The arrays may be on disk, and only the pointers are read."""
    _check_whole(pointers, "index pointers")
    _check_whole(indices, "indices")
    if pointers.shape[0] != lines + 1:
        raise _damaged("its index pointers do not fit its shape")
    starts = np.asarray(pointers[:], np.int64)
    if starts[0] or (starts[1:] < starts[:-1]).any():
        raise _damaged("its index pointers do not rise from 0")
    if tuple(data.shape) != tuple(indices.shape) or indices.shape[0] < starts[-1]:
        raise _damaged(f"it has {data.shape[0]:,} values and {indices.shape[0]:,} indices, for {starts[-1]:,} entries")
    return starts


def sparse_lines(data: Array, indices: Array, pointers: Array, shape: tuple[int, int], precision: str) -> Any:
    """Compressed lines as a CSR array that SciPy and the kernels can walk."""
    starts = checked_pointers(pointers, shape[0], data, indices)
    if np.ma.is_masked(data) or np.ma.is_masked(indices):
        raise _damaged("some of its entries are masked")
    check_block(data, (int(starts[-1]),), precision)
    check_indices(indices, data, shape[1])
    native = np.float32 if precision == "float16" else stored_type(precision)
    return csr_view(np.asarray(data, native), indices, starts, shape[1])


def csr_view(data: Array, indices: Array, starts: Array, length: int) -> Any:
    """For arrays that are known to be sound. SciPy's constructor would copy a slice of a much larger array."""
    from scipy import sparse

    lines = sparse.csr_array((len(starts) - 1, length), dtype=data.dtype)
    index_type = np.int32 if max(len(data), length) < 2**31 else np.int64
    lines.data = data
    lines.indices = np.asarray(indices, index_type)
    lines.indptr = starts.astype(index_type)
    return lines


def check_codes(codes: Array, classes: int) -> None:
    """The codes of a categorical, in which -1 is missing."""
    if codes.dtype.kind not in "iu" or (len(codes) and not -1 <= codes.min() <= codes.max() < classes):
        raise InputError(f"a categorical column is damaged: its codes do not fit its {classes:,} categories")
