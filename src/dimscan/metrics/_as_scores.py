"""The results of DRVI's benchmark class, or of ours of that name, as `Scores`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._atomic import PathLike
from .._core.metrics import METRICS
from .._core.options import Method
from .._messages import InputError, choose, reading
from .._results.scores import Scores
from ._benchmark import DiscreteDisentanglementBenchmark
from ._result_files import read_results


def is_benchmark(item: Any) -> bool:
    return any(kind.__name__ == DiscreteDisentanglementBenchmark.__name__ for kind in type(item).__mro__)


def _scores(results: Mapping[str, pd.DataFrame], parameters: Any, sizes: Array | None, cells: int) -> Scores:
    if not results:
        raise InputError("it has no scores: call evaluate() before save()")
    first = next(iter(results.values()))
    matrices = {choose("metric", name, METRICS): table.to_numpy(float) for name, table in results.items()}
    method = Method.of({"metrics": list(matrices), **(parameters or {}).get("SMI", {})})
    return Scores(
        matrices=matrices,
        rising=None,
        cuts=None,
        dims=first.index,
        classes=pd.Index(first.columns.tolist()),
        sizes=np.zeros(first.shape[1], np.int64) if sizes is None else sizes,
        n_cells=cells,
        n_unlabelled=0,
        parameters=method.parameters(),
    )


def scores_of(benchmark: Any) -> Scores:
    benchmark.evaluate()
    if isinstance(benchmark, DiscreteDisentanglementBenchmark):  # its table of targets would have to be made first
        sizes = benchmark._target.sizes[:-1]
        cells = benchmark._target.n_cells
    else:
        sizes = np.asarray(benchmark.one_hot_target.sum(), np.int64)
        cells = len(benchmark.one_hot_target)
    return _scores(benchmark.get_results_details(), benchmark.additional_metric_params, sizes, cells)


def scores_in(path: PathLike) -> Scores:
    """The file does not count the cells, so those counts are 0."""
    saved = read_results(path)
    with reading(path, "a benchmark result"):
        return _scores(saved["results"], saved["additional_metric_params"], None, 0)
