"""What the dimensions of a latent space mean: exact scores against cell types, and weight of evidence per cell."""

# Python refuses these two imports once the main thread has ended, and libraries that are loaded later need them.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import datasets, evidence, metrics, pl, reference
    from ._benchmark import benchmark
    from ._compare import compare
    from ._concat import concat
    from ._explain.api import explain
    from ._explain.explanation import Explanation
    from ._load import load
    from ._results.comparison import Comparison
    from ._results.factors import FactorScores
    from ._results.scores import Scores
    from ._score import score
    from ._score_factors import score_factors

__version__ = "0.3.0"
__all__ = [
    "Comparison",
    "Explanation",
    "FactorScores",
    "Scores",
    "benchmark",
    "compare",
    "concat",
    "datasets",
    "evidence",
    "explain",
    "load",
    "metrics",
    "pl",
    "reference",
    "score",
    "score_factors",
]

_HOMES = {
    "Comparison": "._results.comparison",
    "Explanation": "._explain.explanation",
    "explain": "._explain.api",
    "Scores": "._results.scores",
    "benchmark": "._benchmark",
    "concat": "._concat",
    "compare": "._compare",
    "load": "._load",
    "score": "._score",
    "score_factors": "._score_factors",
    "FactorScores": "._results.factors",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that nobody waits for a library they do not call."""
    if name not in __all__:
        raise AttributeError(f"module 'dimscan' has no attribute {name!r}")
    found = (
        getattr(import_module(_HOMES[name], __name__), name) if name in _HOMES else import_module(f".{name}", __name__)
    )
    globals()[name] = found
    return found


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
