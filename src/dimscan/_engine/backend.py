"""The seam between an entry point and whatever computes its results, here or on a cluster."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from .._core.options import Binning, Resources
from .._foreign import is_a, type_name
from .._matrices.matrix import Matrix
from .._memory import Budget
from .._messages import InputError

Labels = TypeVar("Labels", bound="Sendable")
Settings = TypeVar("Settings", bound=Binning)
Found = TypeVar("Found")


class Sendable(Protocol):
    @property
    def nbytes(self) -> int: ...

    @property
    def identity(self) -> tuple[Any, ...]:
        """All that a result depends on, so that a cluster is sent it only once."""


@dataclass(frozen=True)
class Backend(Generic[Labels, Settings, Found]):
    """How a matrix is held against some label columns or factors."""

    scan: Callable[[Matrix, Sequence[Labels], Settings, Resources, Budget], Found]  # raises `NotFinite`
    result_bytes: Callable[[Matrix, Sequence[Labels], Settings], int]
    join: Callable[[Sequence[Labels], Sequence[Found], Sequence[int]], Found]  # with each block's first dimension


class Runner(Protocol):
    """Where a back end runs."""

    def submit(
        self,
        backend: Backend[Labels, Settings, Found],
        matrix: Matrix,
        targets: Sequence[Labels],
        method: Settings,
        budget: Budget,
    ) -> Callable[[], Found]:
        """Start scoring, and return the function that waits for the result."""


class Here(NamedTuple):
    resources: Resources

    def submit(
        self,
        backend: Backend[Labels, Settings, Found],
        matrix: Matrix,
        targets: Sequence[Labels],
        method: Settings,
        budget: Budget,
    ) -> Callable[[], Found]:
        found = backend.scan(matrix, targets, method, self.resources, budget)
        return lambda: found


def checked_client(client: Any) -> Any:
    if client is not None and not is_a(client, "distributed", "Client"):
        raise InputError(f"client must be a distributed.Client, not {type_name(client)}")
    return client


def client_for(matrix: Matrix, given: Any) -> Any:
    """A Dask array uses the current client, if there is one."""
    if given is None and "distributed" in sys.modules and matrix.dask_array is not None:
        with suppress(ValueError):
            return sys.modules["distributed"].get_client()
    return given


def along_dimensions(parts: Sequence[Any]) -> Any:
    """The same field of several blocks' results, joined."""
    if isinstance(parts[0], dict):
        return {name: along_dimensions([part[name] for part in parts]) for name in parts[0]}
    return None if parts[0] is None else np.concatenate(parts)
