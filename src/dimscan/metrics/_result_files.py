"""DRVI's result files. They are pickles, so only the types that a result is made of are let in."""

import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from .._atomic import PathLike, atomic_write
from .._messages import InputError

_KEYS = (
    "version",
    "results",
    "aggregated_results",
    "metrics",
    "aggregation_methods",
    "dim_titles",
    "additional_metric_params",
)
# By top-level package: pandas and NumPy move their classes between modules from release to release.
_ALLOWED = {
    "builtins": {"bytearray", "frozenset", "range", "set", "slice"},
    "collections": {"OrderedDict"},
    "numpy": {"_frombuffer", "dtype", "scalar"},
    "pandas": {
        *("DataFrame", "Series", "BlockManager", "SingleBlockManager", "_unpickle_block", "NA"),
        *("Index", "RangeIndex", "CategoricalIndex", "MultiIndex", "DatetimeIndex", "IntervalIndex"),
        *("_new_Index", "_new_DatetimeIndex", "_new_IntervalIndex", "__pyx_unpickle_NDArrayBacked"),
        *("Categorical", "CategoricalDtype", "DatetimeArray", "StringArray", "ArrowStringArray", "StringDtype"),
        *("IntegerArray", "FloatingArray", "BooleanArray", "BooleanDtype", "Float32Dtype", "Float64Dtype"),
        *(f"{sign}Int{bits}Dtype" for sign in ("", "U") for bits in (8, 16, 32, 64)),
    },
    "pyarrow": {"_restore_array", "chunked_array", "py_buffer", "type_for_alias"},
}
_ARRAY = "numpy.ndarray"  # stands in for the class, whose constructor could be pointed at arbitrary memory


def _empty_array(*_: object) -> np.ndarray:
    return np.empty(0, np.int8)


class _ResultUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if package == "numpy" and name in ("ndarray", "_reconstruct"):
            return _ARRAY if name == "ndarray" else _empty_array
        if name not in _ALLOWED.get(package, ()) or module not in _MODULES:
            raise InputError(f"it refers to {module}.{name}, which a result does not need and could run code")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)


_MODULES = {
    *("builtins", "collections", "pyarrow.lib", "numpy", "pandas", "pandas.arrays"),
    *(f"numpy.{core}.{name}" for core in ("core", "_core") for name in ("multiarray", "numeric")),
    *(f"pandas._libs.{name}" for name in ("arrays", "internals", "missing")),
    *(f"pandas.core.{name}" for name in ("frame", "series", "internals.managers", "dtypes.dtypes")),
    *(f"pandas.core.indexes.{name}" for name in ("base", "range", "category", "multi", "datetimes", "interval")),
    *(f"pandas.core.arrays.{name}" for name in ("categorical", "datetimes", "string_", "string_arrow")),
    *(f"pandas.core.arrays.{name}" for name in ("integer", "floating", "boolean")),
}


def _parse(content: bytes) -> Any:
    return _ResultUnpickler(io.BytesIO(content)).load()


def read_results(path: PathLike) -> dict[str, Any]:
    content = Path(path).read_bytes()
    try:
        data = _parse(content)
    except Exception as error:  # a damaged pickle can raise anything
        cause = error if isinstance(error, InputError) else "it is truncated, damaged or not a benchmark result"
        raise InputError(f"cannot load {path}: {cause}") from error
    if not isinstance(data, dict) or not all(key in data for key in _KEYS):
        raise InputError(f"cannot load {path}: it is not a benchmark result")
    return data


def write_results(path: PathLike, data: dict[str, Any]) -> None:
    content = pickle.dumps(data, protocol=4)
    try:
        _parse(content)
    except InputError as error:
        raise InputError(
            f"the result could not be loaded again, so it was not saved: {error}. Use plain names"
        ) from None
    with atomic_write(path) as file:
        file.write(content)
