"""Memory budgets. Whatever grows with the input is entered here before it is allocated."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from weakref import WeakSet

from ._allocator import release_freed
from ._machine import free_memory
from ._messages import InputError, OverBudget

MB = 10**6
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_SHARE_OF_FREE = 0.7
_ALWAYS_THERE = 64 * MB  # jobs this small are not worth asking the system about


def parse_size(size: float | str) -> int:
    """Bytes from a number, or from text such as "600MB" or "2 GiB"."""
    value: float = -1
    if isinstance(size, Real) and not isinstance(size, bool):
        value = float(size)
    elif found := re.fullmatch(r"(\d+\.?\d*(?:e\d+)?|\.\d+) *([kmgt]?)(i?)b?", str(size).strip().lower()):
        value = float(found[1]) * (1024 if found[3] else 1000) ** _UNITS[found[2]]
    if not 1 <= value < float("inf"):
        raise InputError(f"max_memory must be a positive number of bytes or a size such as '2GB', not {size!r}")
    return int(value)


def format_size(size: float) -> str:
    """Rounded up, so that the figure can be passed back as `max_memory`."""
    return f"{-(-size // MB):.0f}MB" if size < 10_000 * MB else f"{-(-size // (1000 * MB)):.0f}GB"


@dataclass
class _Ledger:
    ahead: int = 0  # what a later step is known to need

    @cached_property
    def parts(self) -> "WeakSet[Budget]":
        return WeakSet()


class Budget:
    """The ledger of one call. What is held in a `part` of it counts for as long as that part exists."""

    def __init__(self, limit: int | None = None, ledger: _Ledger | None = None) -> None:
        self.limit = limit
        self._own = 0
        self._ledger = ledger or _Ledger()
        if limit is not None:  # otherwise what is held shows in the free memory
            self._ledger.parts.add(self)

    @property
    def held(self) -> int:
        return sum(part._own for part in self._ledger.parts)

    def part(self) -> "Budget":
        return self if self.limit is None else Budget(self.limit, self._ledger)

    @contextmanager
    def preparing(self, least: int, margin: int, job: str) -> Iterator[None]:
        """Refuse at once a job that will need `least` later. Any refusal meanwhile asks for enough to do that too."""
        try:
            self._ledger.ahead = margin
            self.room(least, job)
            self._ledger.ahead = least + margin
            yield
        finally:
            self._ledger.ahead = 0

    def room(self, least: int, job: str, most: int = 0) -> int:
        """The bytes for a step that needs `least` and has no use for more than `most`; refuse if they are not there."""
        if self.limit is not None and self.held + least > self.limit:
            needed = format_size(self.held + least + self._ledger.ahead)
            raise OverBudget(f"{job} needs at least {needed} of memory, but max_memory is {self.limit:,} bytes")
        if self.limit is not None:
            release_freed(least)
        if max(least, most) <= _ALWAYS_THERE:
            return _ALWAYS_THERE if self.limit is None else min(self.limit - self.held, _ALWAYS_THERE)
        free = free_memory()
        if least > free:
            raise OverBudget(
                f"{job} needs at least {format_size(least)} of memory, but the limit is the free {format_size(free)}"
            )
        return max(least, min(int(_SHARE_OF_FREE * free), free if self.limit is None else self.limit - self.held))

    def hold(self, size: int, job: str, meanwhile: int = 0) -> None:
        """Enter bytes that are about to be allocated and kept, with those that are needed only `meanwhile`."""
        self.room(size + meanwhile, job)
        self._own += size
