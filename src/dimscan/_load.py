"""`dimscan.load`."""

import zipfile
from pathlib import Path
from typing import BinaryIO

from ._atomic import PathLike
from ._explain.explanation import Explanation, unpack_explanation
from ._messages import reading
from ._results.archive import read_header
from ._results.comparison import Comparison
from ._results.factors import FactorScores, unpack_factors
from ._results.loading import unpack_result
from ._results.scores import Scores


def read_result(file: BinaryIO, path: PathLike) -> Scores | Comparison | Explanation | FactorScores:
    with reading(path, "a dimscan result"), zipfile.ZipFile(file) as archive:
        header = read_header(archive)
        if header["kind"] == "explanation":
            return unpack_explanation(header, archive)
        if header["kind"] == "factors":
            return unpack_factors(header, archive)
        return unpack_result(header, archive, Path(path).expanduser().resolve().parent)


def load(path: PathLike) -> Scores | Comparison | Explanation | FactorScores:
    """Open what the `save` of any result wrote.

    Returns
    -------
    Scores, Comparison, FactorScores or Explanation

    Examples
    --------
    >>> dimscan.score(*dimscan.datasets.simulate()).save("scores.npz")
    >>> dimscan.load("scores.npz").n_cells
    10000
    """
    with Path(path).expanduser().open("rb") as file:
        return read_result(file, path)
