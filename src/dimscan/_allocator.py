"""Under a memory limit, what is freed must really leave the process."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

_WORTH_RELEASING = 1 << 18
_lock = threading.Lock()
_limited_calls = 0
_freed = 0
_usual_pool: Any = None


def plain_allocator(limit: int | None) -> AbstractContextManager[None]:
    """Arrow's usual allocator takes tens of megabytes at a time, so under a limit the system's stands in for it."""
    return nullcontext() if limit is None else _system_pool()


@contextmanager
def _system_pool() -> Iterator[None]:
    global _limited_calls, _usual_pool
    import pyarrow as pa

    with _lock:
        _limited_calls += 1
        if _limited_calls == 1:
            _usual_pool = pa.default_memory_pool()
            pa.set_memory_pool(pa.system_memory_pool())
    try:
        yield
    finally:
        with _lock:
            _limited_calls -= 1
            if not _limited_calls:
                pa.set_memory_pool(_usual_pool)


def release_freed(size: int) -> None:
    """Note that about `size` bytes have come and gone. glibc keeps such memory, and seldom reuses Arrow's."""
    global _freed
    _freed += size
    if _limited_calls and _freed >= _WORTH_RELEASING:
        import pyarrow as pa

        _freed = 0
        pa.system_memory_pool().release_unused()
