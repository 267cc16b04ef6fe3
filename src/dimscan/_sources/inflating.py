"""Gzip datasets, inflated by zlib-ng on several threads. HDF5 itself uses zlib on one, and holds a lock meanwhile."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import h5py
import numpy as np
from zlib_ng import zlib_ng

from dimscan_kernels.arrays import Array

from .._pool import ThreadPool

_WORTH_THREADS = 1 << 19  # bytes
_BYTES_PER_TASK = 1 << 19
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


def _inflated(content: bytes, dtype: np.dtype, shape: tuple[int, ...], shuffled: bool) -> Array:
    # With a limit, a damaged chunk cannot take more memory than a sound one.
    stream = zlib_ng.decompressobj()
    limit = math.prod(shape) * dtype.itemsize + 1
    raw = np.frombuffer(stream.decompress(content, limit), np.uint8)
    if not stream.eof:
        raise OSError("a chunk is cut short or too long")
    return (raw.reshape(dtype.itemsize, -1).T.ravel() if shuffled else raw).view(dtype).reshape(shape)


def _seen_from(origin: Sequence[int], box: Sequence[range]) -> tuple[slice, ...]:
    return tuple(slice(side.start - at, side.stop - at) for side, at in zip(box, origin, strict=True))


def read_gzip(dataset: Any, key: tuple[slice, ...], threads: int) -> Array:
    """`dataset[key]`, for a slice of step 1 on each axis.

    Only the calling thread enters h5py. It may hold h5py's lock, as it does inside `for key, value in file.items()`.
    """
    spans = [range(*part.indices(length)) for part, length in zip(key, dataset.shape, strict=True)]
    out = np.empty(tuple(map(len, spans)), dataset.dtype)
    if out.nbytes < _WORTH_THREADS:
        return np.asarray(dataset[key])
    stored = dataset.id
    chunk_shape = dataset.chunks
    chunk_bytes = math.prod(chunk_shape) * out.itemsize
    shuffled = dataset.shuffle
    first = [span.start for span in spans]

    def wanted_of(corner: _Corner) -> list[range]:
        sides = zip(spans, corner, chunk_shape, strict=True)
        return [range(max(span.start, at), min(span.stop, at + length)) for span, at, length in sides]

    def inflate(chunks: dict[_Corner, bytes]) -> None:
        for corner, content in chunks.items():
            wanted = wanted_of(corner)
            values = _inflated(content, out.dtype, chunk_shape, shuffled)
            out[_seen_from(first, wanted)] = values[_seen_from(corner, wanted)]

    def read(corners: list[_Corner]) -> dict[_Corner, bytes]:
        chunks = {}
        for corner in corners:
            skipped_filters, content = stored.read_direct_chunk(corner)
            # HDF5 may store a chunk at the dataset's edge as it is, without marking that.
            if skipped_filters or len(content) == chunk_bytes:
                wanted = wanted_of(corner)
                out[_seen_from(first, wanted)] = dataset[_seen_from([0] * len(corner), wanted)]
            else:
                chunks[corner] = content
        return chunks

    starts = [range(span.start // side * side, span.stop, side) for span, side in zip(spans, chunk_shape, strict=True)]
    corners = list(product(*starts))
    per_task = max(min(_BYTES_PER_TASK // chunk_bytes, len(corners) // threads), 1)
    with ThreadPool(threads) as pool:
        list(pool.map(inflate, (read(corners[at : at + per_task]) for at in range(0, len(corners), per_task))))
    return out
