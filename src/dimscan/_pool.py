"""A pool of threads for work that is done outside the kernels."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Returned = TypeVar("Returned")


class ThreadPool(ThreadPoolExecutor):
    """Python's own pools refuse work once the main thread has ended. This one then does it on the calling thread."""

    def submit(self, function: Callable[..., Returned], /, *arguments: Any, **keywords: Any) -> Future[Returned]:
        try:
            return super().submit(function, *arguments, **keywords)
        except RuntimeError:
            done = Future[Returned]()
            done.set_result(function(*arguments, **keywords))
            return done
