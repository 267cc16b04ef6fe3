"""`--scheduler`."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

_CONNECT_SECONDS = 10


def connected(address: str | None) -> AbstractContextManager[Any]:
    """A Dask client, or None without an address."""
    if not address:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask: install dimscan's extra, as in pip install '.[dask]'") from None
    client: AbstractContextManager[Any] = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    return client
