"""Progress bars and the notices about compiling, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

from dimscan_kernels.compiling import on_compile

Advance = Callable[[float], object]


def wanted(progress: bool | None) -> bool:
    """None means: on a terminal or in a notebook."""
    if progress is None:
        return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    return bool(progress)


@cache
def _announce(not_cached: bool) -> None:
    lost = "the kernels could not be saved, so each run will compile them: set NUMBA_CACHE_DIR to a folder with room"
    print(f"dimscan: {lost if not_cached else 'compiling kernels for this kind of input'}", file=sys.stderr)


def compile_notice(shown: bool) -> AbstractContextManager[None]:
    return on_compile(_announce) if shown else nullcontext()


def _ignore(_: float) -> None:
    pass


def bar(description: str, total: float, progress: bool | None) -> AbstractContextManager[Advance]:
    """A bar that, unless it was asked for outright, appears only once the work has taken a second."""
    return _shown_bar(description, total, progress) if wanted(progress) else nullcontext(_ignore)


@contextmanager
def _shown_bar(description: str, total: float, progress: bool | None) -> Iterator[Advance]:
    from tqdm import tqdm

    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(desc=description, total=total, delay=0 if progress else 1, leave=False, bar_format=layout) as shown:
        yield shown.update
