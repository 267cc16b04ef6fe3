"""What every kind of matrix offers: blocks of columns to score, and blocks of rows to explain."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array

from .._messages import InputError

MAX_CELLS = 2**31 - 1
MAX_DIMS = 2**24
Picks = range | Array  # positions of columns; a range has step 1


class NotFinite(Exception):
    """A scored cell holds NaN or infinity, or is masked. Whoever knows the dimensions' names reports which."""


class Block(NamedTuple):
    """Columns end to end, in memory that the kernels may overwrite."""

    places: Picks  # of the columns in the matrix
    precision: str
    bits: Array
    starts: Array
    rows: Array | None  # of each stored value; None for dense columns


@dataclass(frozen=True)
class Reading:
    """How blocks are to be made."""

    room: int  # bytes
    slots: int  # columns that are scored at once
    threads: int
    progress: bool | None
    scored: Array | None  # the cells whose values matter; None for all


class Matrix(ABC):
    """Immutable: a subclass works these out when it is made."""

    shape: tuple[int, int]
    key_size: int  # bytes per value in a block
    longest: int  # at most this many values are stored for a column
    values: int  # stored in all

    @property
    @abstractmethod
    def dask_array(self) -> Any:
        """The values as a Dask array, if they are one: a cluster can then rechunk them itself."""

    @abstractmethod
    def take(self, columns: Picks) -> "Matrix":
        """Some columns, without a copy."""

    @abstractmethod
    def portable(self) -> "Matrix":
        """The same in a form to send to another process: files by their path, and no values but its own."""

    @abstractmethod
    def least_room(self) -> int:
        """The bytes without which `blocks` cannot work."""

    @abstractmethod
    def blocks(self, reading: Reading) -> Generator[Block]: ...

    @abstractmethod
    def row_room(self) -> int:
        """The bytes that `row_blocks` needs besides the rows that it yields."""

    @abstractmethod
    def row_blocks(self, values: int, scored: Array | None = None) -> Iterator[tuple[int, Array]]:
        """(first row, dense rows), about `values` at a time. A masked value in a `scored` cell is NaN."""

    @abstractmethod
    def not_finite(self) -> Iterator[tuple[Array, Array, Array]]:
        """(rows, columns, values) of NaN and infinity, some at a time."""


def check_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """(cells, dimensions), where a vector is one dimension."""
    if len(shape) not in (1, 2):
        raise InputError(f"the matrix must be cells x dimensions, but its shape is {tuple(shape)}")
    cells = int(shape[0])
    dims = int((*shape, 1)[1])
    for count, what, limit in ((cells, "cells", MAX_CELLS), (dims, "dimensions", MAX_DIMS)):
        if count < 1:
            raise InputError(f"the matrix has no {what}: its shape is {(cells, dims)}")
        if count > limit:
            raise InputError(f"the matrix has {count:,} {what}; the limit is {limit:,}")
    return cells, dims


def as_index(picks: Picks) -> slice | Array:
    return slice(picks.start, picks.stop) if isinstance(picks, range) else picks


def as_array(picks: Picks) -> Array:
    return np.arange(picks.start, picks.stop) if isinstance(picks, range) else picks


def pick(picks: Picks, among: Picks) -> Picks:
    """Some of `picks`, as a range where they are consecutive."""
    chosen = picks[among.start : among.stop] if isinstance(among, range) else as_array(picks)[among]
    if isinstance(chosen, range) or (np.diff(chosen) != 1).any():
        return chosen
    return range(int(chosen[0]), int(chosen[-1]) + 1)


def runs(picks: Picks) -> list[range]:
    """The stretches of consecutive positions."""
    if isinstance(picks, range):
        return [picks]
    bounds = [0, *(np.flatnonzero(np.diff(picks) != 1) + 1).tolist(), len(picks)]
    return [range(int(picks[start]), int(picks[stop - 1]) + 1) for start, stop in pairwise(bounds)]


def spans(starts: Array, values: int) -> Iterator[tuple[int, int]]:
    """Ranges of lines with at most `values` each, or one line. An empty line counts as a value."""
    costs = starts + np.arange(len(starts))
    first = 0
    while first < len(starts) - 1:
        stop = max(int(np.searchsorted(costs, costs[first] + values, side="right")) - 1, first + 1)
        yield first, stop
        first = stop
