"""Gzip datasets, inflated by ISA-L on several threads. HDF5 itself uses zlib on one, and holds a lock meanwhile."""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

import h5py
import numpy as np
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


def read_gzip(dataset: Any, key: tuple[slice, ...], threads: int) -> Array:
    """`dataset[key]`, for a slice of step 1 on each axis."""
    spans = [range(*own.indices(length)) for own, length in zip(key, dataset.shape, strict=True)]
    out, chunks, shuffled = np.empty(tuple(map(len, spans)), dataset.dtype), dataset.chunks, dataset.shuffle
    size, stored = math.prod(chunks) * out.itemsize, dataset.id
    if out.nbytes < _WORTH_THREADS:
        return np.asarray(dataset[key])

    def inflate(corners: list[_Corner]) -> None:
        for corner in corners:
            cuts = [
                (max(span.start, at), min(span.stop, at + unit))
                for span, at, unit in zip(spans, corner, chunks, strict=True)
            ]

            def among(origin: Any, cuts: list[tuple[int, int]] = cuts) -> tuple[slice, ...]:
                return tuple(slice(low - at, high - at) for (low, high), at in zip(cuts, origin, strict=True))

            skipped, content = stored.read_direct_chunk(corner)
            if skipped:  # a filter that would have made it longer was left out
                values = dataset[among([0] * len(corner))]
            else:
                # With a limit, a damaged chunk cannot take more memory than a sound one.
                raw = np.frombuffer((stream := isal_zlib.decompressobj()).decompress(content, size + 1), np.uint8)
                if not stream.eof:
                    raise OSError("a chunk is cut short or too long")
                raw = raw.reshape(out.itemsize, -1).T.ravel() if shuffled else raw
                values = raw.view(out.dtype).reshape(chunks)[among(corner)]
            out[among([span.start for span in spans])] = values

    corners = list(
        product(*(range(own.start // unit * unit, own.stop, unit) for own, unit in zip(spans, chunks, strict=True)))
    )
    shares = [corners[len(corners) * i // threads : len(corners) * (i + 1) // threads] for i in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(inflate, shares))
    return out
