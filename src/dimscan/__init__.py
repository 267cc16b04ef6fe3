"""What the dimensions of a latent space mean: exact scores against cell types, and weight of evidence per cell."""

# Python refuses these two imports once the main thread has ended, and libraries that are loaded later need them.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401

import lazy_loader

__version__ = "0.3.0"

# The names are listed in __init__.pyi. Each is imported on first use, so nobody waits for a library they do not call.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
