"""The result format: a NumPy `.npz` archive with a JSON header and no pickles. `docs/files.md` describes it."""

import json
import math
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .. import __version__
from .._atomic import PathLike, atomic_write
from .._memory import Budget
from .._messages import InputError

FORMAT_VERSION = 3
_FORMAT = "dimscan"
_BYTES_PER_HEADER_BYTE = 16


def encode(value: Any) -> Any:
    """A name or parameter as JSON. Types that JSON lacks become one-key objects; unknown ones become their text."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, pd.Interval):
        return {"interval": encode((value.left, value.right, value.closed))}
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return {type(value).__name__.lower(): value.isoformat()}
    return str(value)


_TAGGED = {
    "float": float,
    "interval": lambda parts: pd.Interval(*parts),
    "timestamp": pd.Timestamp,
    "timedelta": pd.Timedelta,
}


def decode(value: Any) -> Any:
    if isinstance(value, dict):
        ((tag, content),) = value.items()
        return _TAGGED[tag](decode(content))
    return tuple(map(decode, value)) if isinstance(value, list) else value


def encode_index(index: pd.Index) -> dict[str, Any]:
    return {"name": encode(index.name), "values": encode(index.tolist())}


def decode_index(stored: Mapping[str, Any]) -> pd.Index:
    return pd.Index(list(decode(stored["values"])), name=decode(stored["name"]), tupleize_cols=False)


def read_array(archive: zipfile.ZipFile, name: str, shape: tuple[int, ...], dtype: type) -> Array:
    """The array's own header is checked first, so that it cannot ask for more memory than the result needs."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    with archive.open(f"{name}.npy") as file:
        version = np.lib.format.read_magic(file)
        read_shape = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        found, _, stored_type = read_shape(file)
        if (
            found != shape
            or stored_type.type is not dtype
            or archive.getinfo(f"{name}.npy").file_size - file.tell() != size
        ):
            raise InputError(f"{name} does not hold the {' x '.join(map(str, shape))} values that its header says")
        Budget().room(size, f"loading {name}")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def write_archive(
    path: PathLike, kind: str, entries: list[dict[str, Any]], arrays: Mapping[str, Any], **more: Any
) -> None:
    header = {"format": _FORMAT, "version": FORMAT_VERSION, "written_by": __version__, "kind": kind, "results": entries}
    with atomic_write(path) as file:
        np.savez(file, **arrays)
        with zipfile.ZipFile(file, "a") as archive:
            archive.writestr("header.json", json.dumps(header | more, allow_nan=False))


def read_header(archive: zipfile.ZipFile) -> dict[str, Any]:
    Budget().room(_BYTES_PER_HEADER_BYTE * archive.getinfo("header.json").file_size, "loading a result's header")
    header: dict[str, Any] = json.loads(archive.read("header.json"))
    if header["format"] != _FORMAT:
        raise InputError("it is not a dimscan result")
    if header["version"] > FORMAT_VERSION:
        raise InputError(
            f"it has the newer format version {header['version']}, and this dimscan reads up to {FORMAT_VERSION}. "
            "Upgrade dimscan"
        )
    return header
