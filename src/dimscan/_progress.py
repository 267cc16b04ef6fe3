"""Progress bars and the first-compilation notice, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

from dimscan_kernels.jit import on_compile

Advance = Callable[[float], object]


def wanted(progress: bool | None) -> bool:
    """None means: on a terminal or in a notebook."""
    if progress is None:
        return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    return bool(progress)


@cache
def _announce() -> None:
    print("dimscan: compiling kernels for this kind of input; they are cached for later runs", file=sys.stderr)


def compile_notice(shown: bool) -> AbstractContextManager[None]:
    return on_compile(_announce) if shown else nullcontext()


@contextmanager
def bar(description: str, total: float, progress: bool | None) -> Iterator[Advance]:
    """A bar that, unless it was asked for outright, appears only once the work has taken a second."""
    if not wanted(progress):
        yield lambda _: None
        return
    from tqdm import tqdm

    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(desc=description, total=total, delay=0 if progress else 1, leave=False, bar_format=layout) as shown:
        yield shown.update
