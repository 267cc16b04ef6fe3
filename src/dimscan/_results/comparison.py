"""The result of `dimscan.compare`."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._atomic import PathLike
from .._messages import InputError, choose, listing
from .archive import encode, write_archive
from .scores import Scores, pack
from .standing import Standing, overall, paired_differences, standings
from .uncertainty import margin, standard_error

RowKey = tuple[Hashable, Hashable]
COUNTS = {"n_cells": "cells", "n_unlabelled": "unlabelled", "n_dims": "dims", "n_classes": "classes"}
MARKS = {
    "lms_capped": ("*", "fewer dimensions than classes, so LMS cannot exceed their ratio"),
    "different_cells": ("!", "not scored on the same cells as the others"),
    "smi_collapsed": ("~", "SMI has collapsed: in some dimension, over 99% of the cells share one bin"),
}


class Row(NamedTuple):
    """Of a leaderboard."""

    embedding: Hashable
    record: dict[str, Any]
    standing: Standing

    @property
    def signs(self) -> str:
        return "".join(sign for mark, (sign, _) in MARKS.items() if self.record[mark])


class Comparison(Mapping[RowKey, Scores]):
    """`Scores` by (embedding, label column), and a `table` of their summaries."""

    def __init__(self, scores: Mapping[RowKey, Scores], cell_sets: Mapping[RowKey, str] | None = None) -> None:
        """`cell_sets` are digests, equal where the same cells were scored. Without, only their numbers are compared."""
        self._scores, self.cell_sets = dict(scores), dict.fromkeys(scores, "") | dict(cell_sets or {})
        if not all(isinstance(key, tuple) and len(key) == 2 and isinstance(own, Scores) for key, own in self.items()):
            raise InputError("a comparison takes a mapping from (embedding, label column) to Scores")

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
        cells = {key: (key[1], self.cell_sets[key], scores.n_cells) for key, scores in self.items()}
        sharing = Counter(cells.values())
        rows = Counter(labels for _, labels in self._scores)
        return {
            key: scores.summary().to_dict()
            | {count: getattr(scores, count) for count in COUNTS}
            | {
                "lms_capped": scores.n_dims < scores.n_classes,
                "different_cells": 2 * sharing[cells[key]] <= rows[key[1]],
                "smi_collapsed": scores.n_collapsed > 0,
                "above_chance": overall(scores).above_chance,
            }
            for key, scores in self._scores.items()
        }

    def ranked(self) -> dict[Hashable, list[Row]]:
        """For each label column its leaderboard, best first."""
        records, groups = self.records(), dict[Hashable, dict[Hashable, Scores]]()
        if len({frozenset(scores.metrics) for scores in self.values()}) > 1:
            raise InputError("results with different metrics cannot be ranked together")
        for (embedding, labels), scores in self.items():
            groups.setdefault(labels, {})[embedding] = scores
        return {
            labels: [Row(name, records[name, labels], standing) for name, standing in standings(own).items()]
            for labels, own in groups.items()
        }

    @property
    def table(self) -> pd.DataFrame:
        """A row per embedding and label column: the summary, the counts, three marks, and what ranks it.

        `lms_capped`: there are fewer dimensions than classes, so LMS cannot exceed their ratio.
        `different_cells`: the cells scored are not those that most rows of this label column share.
        `smi_collapsed`: in some dimension that is not constant, over 99% of the cells lie in one of SMI's bins.
        `above_chance`: the mean of LMS above chance over the metrics, but for SMI with bins of equal width.
        """
        index = pd.MultiIndex.from_tuples(list(self._scores), names=["embedding", "labels"])
        return pd.DataFrame(list(self.records().values()), index)

    def estimates(self) -> pd.DataFrame:
        """Each result's `Scores.estimates`, with the rows (embedding, labels, summary)."""
        frames = {key: scores.estimates() for key, scores in self.items()}
        rows = [(*key, summary) for key, frame in frames.items() for summary in frame.index]
        index = pd.MultiIndex.from_tuples(rows, names=["embedding", "labels", "summary"])
        return pd.concat(list(frames.values())).set_axis(index)

    def difference(self, first: Hashable, second: Hashable) -> pd.DataFrame:
        """One embedding's summaries minus another's, with the rows (labels, summary).

        `se`, and the 95% interval from `low` to `high`, are paired: both embeddings were scored on the same halves.
        """
        embeddings = list(dict.fromkeys(embedding for embedding, _ in self))
        first, second = (choose("embedding", name, embeddings) for name in (first, second))
        rows = {}
        for labels in [labels for embedding, labels in self if embedding == first and (second, labels) in self]:
            own, other = self[first, labels], self[second, labels]
            cell_sets = {self.cell_sets[first, labels], self.cell_sets[second, labels]} - {""}
            if len(cell_sets) > 1 or own.n_cells != other.n_cells:
                raise InputError(
                    f"{first!r} and {second!r} were not scored on the same cells, or only one of them has cell names, "
                    "so they cannot be paired"
                )
            paired = paired_differences(own, other)
            if paired is None and (own.splits or other.splits):
                raise InputError(
                    f"the splits of {first!r} and {second!r} differ, so they cannot be paired: score both with the "
                    "same labels, cell names, n_splits, groups and random_state"
                )
            values, others = own.summary(), other.summary()
            for name in values.index.intersection(others.index, sort=False):
                gap = values[name] - others[name]
                error = np.nan if paired is None else float(standard_error(paired[name]))
                reach = margin(error, own.splits.freedom) if own.splits else np.nan
                rows[labels, name] = gap, error, gap - reach, gap + reach
        if not rows:
            raise InputError(f"{first!r} and {second!r} have no label column and metric in common")
        index = pd.MultiIndex.from_tuples(list(rows), names=["labels", "summary"])
        return pd.DataFrame(list(rows.values()), index, ["difference", "se", "low", "high"])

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
