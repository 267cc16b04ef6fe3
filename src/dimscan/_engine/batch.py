"""Score the embeddings of one source against its label columns, reading and encoding each column once."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.jit import Array

from .._inputs.cell_names import NAMES_AT_ONCE, has_names
from .._inputs.matrix import Matrix
from .._inputs.request import LabelRequest
from .._inputs.sources import Source
from .._inputs.target import Target
from .._results.scores import Scores
from .options import Method, Resources
from .run import Runner, start_scoring


class Batch:
    def __init__(
        self, source: Source, request: LabelRequest, method: Method, resources: Resources, runner: Runner
    ) -> None:
        self.source, self._request, self._method, self._resources, self._runner = (
            source,
            request,
            method,
            resources,
            runner,
        )
        self._targets: dict[Hashable, Target] = {}
        self._cell_sets: dict[Hashable, str] = {}

    def target(self, name: Hashable, matrix: Matrix) -> Target:
        if name not in self._targets or len(self._targets[name].codes) != matrix.shape[0]:
            self._targets[name] = self._request.target(name, self.source, matrix.shape[0], self._resources.threads)
        return self._targets[name]

    def start(self, matrix: Matrix, names: Sequence[Hashable], dim_names: Any = None) -> Callable[[], list[Scores]]:
        targets = [self.target(name, matrix) for name in names]
        matrix.held = self._request.held(self.source)
        return start_scoring(matrix, targets, self._method, self._request.selection, dim_names, self._runner)

    @cached_property
    def _name_hashes(self) -> Array | None:
        return _hashes(self.source.cell_names)

    def cell_set(self, name: Hashable) -> str:
        """A digest of the cells scored for a label column: by their names, in any order, else by position."""
        if name not in self._cell_sets:
            scored, hashes = self._targets[name].scored, self._name_hashes
            if hashes is None:
                hashes = _hashes(self._request.index_of(name))
            content = np.packbits(scored) if hashes is None else hashes[scored].sum(keepdims=True)
            self._cell_sets[name] = f"{scored.sum()}-{hashlib.sha256(content.data).hexdigest()[:16]}"
        return self._cell_sets[name]


def _hashes(names: pd.Index | None) -> Array | None:
    if names is None or not has_names(names):
        return None
    pieces = (names[start : start + NAMES_AT_ONCE].astype(str) for start in range(0, len(names), NAMES_AT_ONCE))
    return np.concatenate([pd.util.hash_array(np.asarray(piece, object), categorize=False) for piece in pieces])
