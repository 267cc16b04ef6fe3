"""Wording shared by errors and warnings."""

import warnings
from collections.abc import Collection, Hashable, Iterable
from inspect import currentframe
from itertools import islice
from typing import Any, TypeVar

Name = TypeVar("Name", bound=Hashable)


def listing(names: Iterable[Any], most: int = 40) -> str:
    """Quoted names, cut short where there are many."""
    shown = [repr(name.item() if hasattr(name, "item") else name) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "") or "none"


def choose(what: str, name: Any, valid: Collection[Name]) -> Name:
    """The valid name that `name` is, or that it alone matches but for letter case."""
    found = [key for key in valid if key == name] or [key for key in valid if str(key).lower() == str(name).lower()]
    if len(found) > 1:
        raise ValueError(f"{what} {name!r} is ambiguous: there are {listing(found)}")
    if not found:
        raise ValueError(f"unknown {what} {name!r}; available: {listing(valid)}")
    return found[0]


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's line, however deep in dimscan the cause was found."""
    frame, level = currentframe(), 1
    while (
        frame and frame.f_globals.get("__package__", "") and frame.f_globals["__package__"].split(".")[0] == "dimscan"
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
