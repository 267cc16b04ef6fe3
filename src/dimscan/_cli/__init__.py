"""The `dimscan` command."""

import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from .._messages import USER_ERRORS
from .arguments import build_parser
from .terminal import note

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def program() -> int:
    """`main`, as a process of its own. Searching the libraries' objects for garbage would slow a short run."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from .._progress import compile_notice

        with warnings.catch_warnings(), compile_notice(True):
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            status = int(import_module(f".{arguments.command}", __name__).run(arguments))
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except USER_ERRORS as error:
        note(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        note("interrupted")
        return 130
