"""Wording shared by errors and warnings."""

import os
import shlex
import threading
import warnings
import zlib
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from inspect import currentframe
from itertools import islice
from typing import Any, TypeVar

_MOST_SPELT = 6
Name = TypeVar("Name", bound=Hashable)


class InputError(ValueError):
    """A refusal in dimscan's own words, as opposed to whatever a library raises."""


class OverBudget(InputError):
    """The work does not fit in memory."""


class ScratchError(OSError):
    """A scratch file could not be written, which is no fault of the file being read."""


USER_ERRORS = (ValueError, OSError, ImportError, MemoryError, RuntimeError)


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, USER_ERRORS) else f"{type(error).__name__}: {error}"


def printable(value: Any) -> str:
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in str(value))


def listing(names: Iterable[Any], most: int = 40) -> str:
    """Quoted names, cut short where there are many."""
    shown = [repr(name.item() if hasattr(name, "item") else name) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "") or "none"


def spelt(option: str, value: str | bool | None = None) -> str:
    """An option as Python and the command line write it."""
    flag = f"--{option.replace('_', '-')}"
    if value is None:
        return f"{option}= ({flag})"
    return f"{option}={value!r} ({flag}{'' if value is True else ' ' + shlex.quote(str(value))})"


def spelt_out(value: Any) -> str:
    """A long list is cut short, and gets a checksum so that two such lists still differ."""
    if not isinstance(value, tuple):
        return str(value)
    if len(value) <= _MOST_SPELT:
        return " ".join(map(str, value))
    return f"{value[0]} to {value[-1]} #{zlib.crc32(repr(value).encode()):08x}"


def named(valid: Collection[Name], name: Any) -> list[Name]:
    """The valid names that `name` is or, failing that, that it matches but for letter case."""
    return [key for key in valid if key == name] or [key for key in valid if str(key).lower() == str(name).lower()]


def choose(what: str, name: Any, valid: Collection[Name]) -> Name:
    """The one valid name that `name` stands for."""
    found = named(valid, name)
    if len(found) > 1:
        raise InputError(f"{what} {name!r} is ambiguous: there are {listing(found)}")
    if not found:
        raise InputError(f"unknown {what} {name!r}; available: {listing(valid)}")
    return found[0]


@contextmanager
def reading(path: object, form: str = "what its name says") -> Iterator[None]:
    """Turn whatever goes wrong into an error that names the file. With no `path`, errors pass as they are."""
    try:
        yield
    except (MemoryError, ImportError, ScratchError, OverBudget):
        raise
    except Exception as error:  # libraries raise all sorts on a damaged file
        if path is None or (isinstance(error, InputError) and str(path) in str(error)):
            raise
        if isinstance(error, InputError):
            raise type(error)(f"cannot read {path}: {error}") from None
        if isinstance(error, BlockingIOError):
            cause = "another program has it open for writing"
        elif isinstance(error, PermissionError | FileNotFoundError) and error.errno:
            cause = os.strerror(error.errno).lower()
        elif isinstance(error, RuntimeError) and not threading.main_thread().is_alive():
            cause = "its library stops working when Python's main thread ends. Let that thread wait for this one"
        else:
            cause = f"it is truncated, damaged or not {form}"
        raise InputError(f"cannot read {path}: {cause}") from error


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's line, however deep in dimscan the cause was found."""
    frame = currentframe()
    level = 1
    while (
        frame and frame.f_globals.get("__package__", "") and frame.f_globals["__package__"].split(".")[0] == "dimscan"
    ):
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, category, stacklevel=level)
