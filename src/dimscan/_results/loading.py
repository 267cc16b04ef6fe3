"""Scores and comparisons, from their archives."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._messages import InputError
from .archive import decode
from .comparison import Comparison
from .identity import Origin
from .scores import Scores, unpack


def unpack_result(header: Mapping[str, Any], archive: zipfile.ZipFile, folder: Path) -> Scores | Comparison:
    results = [unpack(entry, str(i), archive, header["version"]) for i, entry in enumerate(header["results"])]
    if header["kind"] == "scores":
        (scores,) = results
        return scores
    cell_sets = {decode(entry["key"]): entry["cell_set"] for entry in header["results"]}
    if header["kind"] != "comparison" or any(len(key) != 2 for key in cell_sets):
        raise InputError("it is neither scores nor a comparison")
    descriptions = {decode(entry["key"]): dict(decode(entry.get("run", []))) for entry in header["results"]}
    failures = dict(decode(header.get("failures", [])))
    origins = {
        decode(entry["key"]): Origin.unpack(entry["origin"], folder) for entry in header["results"] if "origin" in entry
    }
    return Comparison(dict(zip(cell_sets, results, strict=True)), cell_sets, descriptions, failures, origins)
