"""`dimscan.load`."""

import zipfile
from pathlib import Path
from typing import BinaryIO

from .._atomic import PathLike
from .._messages import InputError, reading
from .archive import decode, read_header
from .comparison import Comparison
from .scores import Scores, unpack


def read_result(file: BinaryIO, path: PathLike) -> Scores | Comparison:
    with reading(path, "a dimscan result"), zipfile.ZipFile(file) as archive:
        header = read_header(archive)
        results = [unpack(entry, str(i), archive) for i, entry in enumerate(header["results"])]
        if header["kind"] == "scores":
            (scores,) = results
            return scores
        cell_sets = {decode(entry["key"]): entry["cell_set"] for entry in header["results"]}
        if header["kind"] != "comparison" or any(len(key) != 2 for key in cell_sets):
            raise InputError("it is neither scores nor a comparison")
        return Comparison(dict(zip(cell_sets, results, strict=True)), cell_sets)


def load(path: PathLike) -> Scores | Comparison:
    """Open what `Scores.save` or `Comparison.save` wrote."""
    with Path(path).expanduser().open("rb") as file:
        return read_result(file, path)
