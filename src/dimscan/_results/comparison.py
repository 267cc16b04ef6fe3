"""The result of `dimscan.compare`."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._atomic import PathLike
from .._messages import listing
from .archive import encode, write_archive
from .scores import Scores, pack

RowKey = tuple[Hashable, Hashable]
COUNTS = {"n_cells": "cells", "n_unlabelled": "unlabelled", "n_dims": "dims", "n_classes": "classes"}
MARKS = {
    "lms_capped": ("*", "fewer dimensions than classes, so LMS cannot exceed their ratio"),
    "different_cells": ("!", "not scored on the same cells as the others"),
}


class Comparison(Mapping[RowKey, Scores]):
    """`Scores` by (embedding, label column), and a `table` of their summaries."""

    def __init__(self, scores: Mapping[RowKey, Scores], cell_sets: Mapping[RowKey, str]) -> None:
        """`cell_sets` are digests, equal where the same cells were scored."""
        self._scores, self.cell_sets = dict(scores), dict(cell_sets)

    def __getitem__(self, key: RowKey) -> Scores:
        if key not in self._scores:
            raise KeyError(f"no result for {key!r}; available: {listing(self._scores)}")
        return self._scores[key]

    def __iter__(self) -> Iterator[RowKey]:
        return iter(self._scores)

    def __len__(self) -> int:
        return len(self._scores)

    def records(self) -> dict[RowKey, dict[str, Any]]:
        """The rows of `table`, in plain Python values."""
        sharing = Counter((labels, cells) for (_, labels), cells in self.cell_sets.items())
        rows = Counter(labels for _, labels in self._scores)
        return {
            key: scores.summary().to_dict()
            | {count: getattr(scores, count) for count in COUNTS}
            | {
                "lms_capped": scores.n_dims < scores.n_classes,
                "different_cells": 2 * sharing[key[1], self.cell_sets[key]] <= rows[key[1]],
            }
            for key, scores in self._scores.items()
        }

    def ranked(self, column: str) -> dict[Hashable, list[tuple[Hashable, str, dict[str, Any]]]]:
        """For each label column, its (embedding, signs of its marks, record), best first by a column of `table`."""
        groups: dict[Hashable, list[tuple[Hashable, str, dict[str, Any]]]] = {}
        for (embedding, labels), record in self.records().items():
            signs = "".join(sign for mark, (sign, _) in MARKS.items() if record[mark])
            groups.setdefault(labels, []).append((embedding, signs, record))
        return {
            labels: sorted(rows, key=lambda row: np.nan_to_num(-row[2][column], nan=1))
            for labels, rows in groups.items()
        }

    @property
    def table(self) -> pd.DataFrame:
        """A row per embedding and label column: the summary, the counts, and two marks of an unfair comparison.

        `lms_capped`: there are fewer dimensions than classes, so LMS cannot exceed their ratio.
        `different_cells`: the cells scored are not those that most rows of this label column share.
        """
        index = pd.MultiIndex.from_tuples(list(self._scores), names=["embedding", "labels"])
        return pd.DataFrame(list(self.records().values()), index)

    def save(self, path: PathLike) -> None:
        """Write a file that `dimscan.load` opens."""
        arrays: dict[str, Any] = {}
        entries = [
            pack(scores, str(i), arrays) | {"key": encode(key), "cell_set": self.cell_sets[key]}
            for i, (key, scores) in enumerate(self.items())
        ]
        write_archive(path, "comparison", entries, arrays)

    def __repr__(self) -> str:
        return f"<Comparison>\n{self.table}"
