"""Gzip datasets, inflated by ISA-L on several threads. HDF5 itself uses zlib on one, and holds a lock meanwhile."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

import h5py
import numpy as np
from h5py._objects import phil
from isal import isal_zlib

from dimscan_kernels.arrays import Array

_WORTH_THREADS = 1 << 19  # bytes
_Corner = tuple[int, ...]


def is_only_gzip(dataset: Any) -> bool:
    """Whether all its chunks are stored, hold NumPy's own bytes, and are at most shuffled besides."""
    if not dataset.chunks or dataset.dtype.kind not in "fiu":
        return False
    properties = dataset.id.get_create_plist()
    filters = [properties.get_filter(i)[0] for i in range(properties.get_nfilters())]
    if filters not in ([h5py.h5z.FILTER_DEFLATE], [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE]):
        return False
    chunks = math.prod(-(-length // unit) for length, unit in zip(dataset.shape, dataset.chunks, strict=True))
    return bool(dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype) and dataset.id.get_num_chunks() == chunks)


def _raw_chunk(stored: Any, corner: _Corner) -> tuple[int, bytes]:
    with phil:  # h5py's lock, which it leaves out here in older releases: two threads at once can crash HDF5
        return stored.read_direct_chunk(corner)  # type: ignore[no-any-return]


def _inflated(content: bytes, dtype: np.dtype, shape: tuple[int, ...], shuffled: bool) -> Array:
    # With a limit, a damaged chunk cannot take more memory than a sound one.
    stream, limit = isal_zlib.decompressobj(), math.prod(shape) * dtype.itemsize + 1
    raw = np.frombuffer(stream.decompress(content, limit), np.uint8)
    if not stream.eof:
        raise OSError("a chunk is cut short or too long")
    return (raw.reshape(dtype.itemsize, -1).T.ravel() if shuffled else raw).view(dtype).reshape(shape)


def _seen_from(origin: Sequence[int], box: Sequence[range]) -> tuple[slice, ...]:
    return tuple(slice(side.start - at, side.stop - at) for side, at in zip(box, origin, strict=True))


def read_gzip(dataset: Any, key: tuple[slice, ...], threads: int) -> Array:
    """`dataset[key]`, for a slice of step 1 on each axis."""
    spans = [range(*own.indices(length)) for own, length in zip(key, dataset.shape, strict=True)]
    out, chunks, shuffled = np.empty(tuple(map(len, spans)), dataset.dtype), dataset.chunks, dataset.shuffle
    stored, first = dataset.id, [span.start for span in spans]
    if out.nbytes < _WORTH_THREADS:
        return np.asarray(dataset[key])

    def inflate(corners: list[_Corner]) -> None:
        for corner in corners:
            sides = zip(spans, corner, chunks, strict=True)
            wanted = [range(max(span.start, at), min(span.stop, at + unit)) for span, at, unit in sides]
            skipped, content = _raw_chunk(stored, corner)
            if skipped:  # a filter that would have made it longer was left out
                values = dataset[_seen_from([0] * len(corner), wanted)]
            else:
                values = _inflated(content, out.dtype, chunks, shuffled)[_seen_from(corner, wanted)]
            out[_seen_from(first, wanted)] = values

    starts = [range(own.start // unit * unit, own.stop, unit) for own, unit in zip(spans, chunks, strict=True)]
    corners = list(product(*starts))
    shares = [corners[len(corners) * i // threads : len(corners) * (i + 1) // threads] for i in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(inflate, shares))
    return out
