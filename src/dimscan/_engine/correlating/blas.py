"""Threads for products of tall, narrow matrices."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

from ..._pool import ThreadPool


@cache
def _libraries() -> ThreadpoolController:
    """Finding the loaded libraries takes longer than a small call does."""
    return ThreadpoolController()


@contextmanager
def pool_for_products(workers: int) -> Iterator[ThreadPool]:
    """For threads that each take some of the cells. BLAS's own would divide the columns, of which there are too few."""
    with _libraries().limit(limits=1, user_api="blas"), ThreadPool(workers) as pool:
        yield pool
