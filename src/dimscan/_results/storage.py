"""The result format: a NumPy `.npz` archive with a JSON header and no pickles. `docs/files.md` describes it."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import __version__
from .._atomic import PathLike, atomic_write
from .comparison import Comparison
from .scores import Scores

FORMAT_VERSION = 1
_FORMAT = "dimscan"


def _encode(value: Any) -> Any:
    """A name or parameter as JSON. Types that JSON lacks become one-key objects; unknown ones become their text."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple | list):
        return [_encode(item) for item in value]
    if isinstance(value, pd.Interval):
        return {"interval": _encode((value.left, value.right, value.closed))}
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return {type(value).__name__.lower(): value.isoformat()}
    return str(value)


_TAGGED = {
    "float": float,
    "interval": lambda parts: pd.Interval(*parts),
    "timestamp": pd.Timestamp,
    "timedelta": pd.Timedelta,
}


def _decode(value: Any) -> Any:
    if isinstance(value, dict):
        ((tag, content),) = value.items()
        return _TAGGED[tag](_decode(content))
    return tuple(map(_decode, value)) if isinstance(value, list) else value


def _encode_index(index: pd.Index) -> dict[str, Any]:
    return {"name": _encode(index.name), "values": _encode(index.tolist())}


def _decode_index(stored: Mapping[str, Any]) -> pd.Index:
    return pd.Index(list(_decode(stored["values"])), name=_decode(stored["name"]), tupleize_cols=False)


def _pack(scores: Scores, prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    arrays |= {f"{prefix}/{metric}": values for metric, values in scores.matrices.items()}
    arrays[f"{prefix}/rising"] = scores.rising
    entry = {
        "metrics": scores.metrics,
        "dims": _encode_index(scores.dims),
        "classes": _encode_index(scores.classes),
        "class_sizes": scores.sizes.tolist(),
        "n_cells": scores.n_cells,
        "n_unlabelled": scores.n_unlabelled,
        "parameters": {name: _encode(value) for name, value in scores.parameters.items()},
    }
    if scores.cuts is not None and scores.cuts.dtype == object:
        entry["thresholds"] = _encode(scores.cuts.tolist())
    elif scores.cuts is not None:
        arrays[f"{prefix}/thresholds"] = scores.cuts
    return entry


def _unpack(entry: Mapping[str, Any], prefix: str, arrays: Mapping[str, Any]) -> Scores:
    cuts = arrays.get(f"{prefix}/thresholds")
    return Scores(
        matrices={metric: arrays[f"{prefix}/{metric}"] for metric in entry["metrics"]},
        rising=arrays[f"{prefix}/rising"],
        cuts=np.array(_decode(entry["thresholds"]), object) if "thresholds" in entry else cuts,
        dims=_decode_index(entry["dims"]),
        classes=_decode_index(entry["classes"]),
        sizes=np.array(entry["class_sizes"], np.int64),
        n_cells=entry["n_cells"],
        n_unlabelled=entry["n_unlabelled"],
        parameters={name: _decode(value) for name, value in entry["parameters"].items()},
    )


def save(result: Scores | Comparison, path: PathLike) -> None:
    arrays: dict[str, Any] = {}
    if isinstance(result, Scores):
        kind, entries = "scores", [_pack(result, "0", arrays)]
    else:
        kind, entries = (
            "comparison",
            [
                _pack(scores, str(i), arrays) | {"key": _encode(key), "cell_set": result.cell_sets[key]}
                for i, (key, scores) in enumerate(result.items())
            ],
        )
    header = {"format": _FORMAT, "version": FORMAT_VERSION, "written_by": __version__, "kind": kind, "results": entries}
    with atomic_write(path) as file:
        np.savez(file, **arrays)
        with zipfile.ZipFile(file, "a") as archive:
            archive.writestr("header.json", json.dumps(header, allow_nan=False))


def load(path: PathLike) -> Scores | Comparison:
    """Open what `Scores.save` or `Comparison.save` wrote."""
    with Path(path).expanduser().open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(bytes(archive["header.json"]))
                if header["format"] != _FORMAT:
                    raise ValueError("its header is another program's")
                if header["version"] <= FORMAT_VERSION:
                    return _restore(header, archive)
        except (zipfile.BadZipFile, KeyError, ValueError, TypeError, EOFError) as error:
            raise ValueError(
                f"cannot load {path}: it is truncated, damaged or not a dimscan result ({error})"
            ) from None
    raise ValueError(
        f"cannot load {path}: it has the newer format version {header['version']}, and this dimscan reads up to "
        f"{FORMAT_VERSION}. Upgrade dimscan"
    )


def _restore(header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Scores | Comparison:
    results = [_unpack(entry, str(i), arrays) for i, entry in enumerate(header["results"])]
    if header["kind"] == "scores":
        return results[0]
    cell_sets = {_decode(entry["key"]): entry["cell_set"] for entry in header["results"]}
    return Comparison(dict(zip(cell_sets, results, strict=True)), cell_sets)
