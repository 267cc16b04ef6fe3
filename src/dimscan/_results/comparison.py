"""The result of `dimscan.compare`, `benchmark` and `concat`."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from .._atomic import PathLike
from .._messages import InputError, choose, listing, warn
from . import scverse
from .archive import encode, write_archive
from .differences import difference
from .display import Displayed
from .estimates import ABOVE_CHANCE, OVERALL
from .identity import Description, Entry, Origin, described
from .leaderboards import (
    MARKS,
    RowKey,
    about_run,
    combined_summaries,
    describing_columns,
    headline_summaries,
    ranking_column,
    records_of,
    shared_summaries,
    shuffles_of,
)
from .methods import averaged, method_column, places_of
from .other_scores import by_result
from .scores import Scores, pack


class Comparison(Displayed, Mapping[RowKey, Scores]):
    """`Scores` by (run, label column), and tables of their summaries. In `compare`, a run is an embedding.

    Attributes
    ----------
    failures : dict
        Why each (run, label column) that has no scores failed.
    descriptions : dict
        By the same keys as the scores: each run's file, embedding and describing columns, as far as they are known.
    cell_sets : dict
        Digests that are equal where the same cells were scored. Without them, only the numbers of cells are compared.

    Examples
    --------
    >>> X, labels = dimscan.datasets.simulate()
    >>> comparison = dimscan.compare({"full": X, "first two": X[:, :2]}, labels)
    >>> comparison["full", "cell_type"].n_dims
    16
    """

    def __init__(
        self,
        scores: Mapping[RowKey, Scores],
        cell_sets: Mapping[RowKey, str] | None = None,
        descriptions: Mapping[RowKey, Description] | None = None,
        failures: Mapping[RowKey, str] | None = None,
        origins: Mapping[RowKey, Origin | None] | None = None,
    ) -> None:
        self._scores = dict(scores)
        self.failures = dict(failures or {})
        if not all(
            isinstance(key, tuple) and len(key) == 2 and isinstance(result, Scores) for key, result in self.items()
        ):
            raise InputError("a comparison takes a mapping from (embedding, label column) to Scores")
        self.cell_sets = {key: (cell_sets or {}).get(key, "") for key in self}
        self.descriptions = {key: dict((descriptions or {}).get(key, {})) for key in self}
        self._origins = {key: (origins or {}).get(key) for key in self}

    def _entries(self) -> list[Entry]:
        return [
            Entry(*key, scores, self.cell_sets[key], self.descriptions[key], self._origins[key])
            for key, scores in self.items()
        ]

    def __getitem__(self, key: RowKey) -> Scores:
        if key not in self._scores:
            cause = f"it failed: {self.failures[key]}" if key in self.failures else f"available: {listing(self)}"
            raise KeyError(f"no result for {key!r}; {cause}")
        return self._scores[key]

    def __iter__(self) -> Iterator[RowKey]:
        return iter(self._scores)

    def __len__(self) -> int:
        return len(self._scores)

    def _report_failures(self) -> None:
        if self.failures:
            (name, labels), cause = next(iter(self.failures.items()))
            if not self:
                raise InputError(f"every run failed, such as {name!r} against {labels!r}: {cause}")
            failed = listing(dict.fromkeys(name for name, _ in self.failures), 10)
            warn(f"these runs failed, and `failures` says why: {failed}. The first: {cause}")

    @property
    def table(self) -> pd.DataFrame:
        """A row per run and label column: what describes it, the summaries, the counts, three marks, and what ranks it.

        - `lms_capped`: there are fewer dimensions than classes, so LMS cannot exceed their ratio.
        - `different_cells`: the cells scored are not those that most rows of this data set and label column share.
        - `smi_collapsed`: in some dimension that is not constant, over 99% of the cells lie in one of SMI's bins.
        - `above_chance`: the mean of LMS above chance over the metrics, but for SMI with bins of equal width.
        - `overall`: the same of EMS, which copies of dimensions cannot raise. It ranks the leaderboard.
        - `dims_per_class`: among about how many dimensions a class's score is shared.
        - `p_value`: for a label that whole groups share, the share of its shuffles whose `overall` is as high.
        """
        index = pd.MultiIndex.from_tuples(list(self._scores), names=["embedding", "labels"])
        about = pd.DataFrame([described(self.descriptions[key]) for key in self], index)
        return pd.concat([about, pd.DataFrame(list(records_of(self).values()), index)], axis=1)

    def estimates(self) -> pd.DataFrame:
        """How far to trust each summary of each run.

        Returns
        -------
        pandas.DataFrame
            The columns of `Scores.estimates`, with the rows (embedding, labels, summary).
        """
        tables = {key: scores.estimates() for key, scores in self.items()}
        rows = [(*key, summary) for key, table in tables.items() for summary in table.index]
        index = pd.MultiIndex.from_tuples(rows, names=["embedding", "labels", "summary"])
        return pd.concat(list(tables.values())).set_axis(index)

    def to_frame(self) -> pd.DataFrame:
        """Everything in long form.

        Returns
        -------
        pandas.DataFrame
            A row per run, label column and summary. The columns are `run`, those that describe it, `embedding`,
            `labels`, `summary`, and those of `Scores.estimates`.
        """
        about = pd.DataFrame([about_run(self, key) for key in self], columns=describing_columns(self))
        estimates = self.estimates().reset_index("summary")
        places = {key: place for place, key in enumerate(self)}
        about = about.loc[[places[key] for key in estimates.index]]
        estimates = estimates.reset_index(drop=True)
        return pd.concat([about.reset_index(drop=True), estimates], axis=1)

    def select(self, **columns: Any) -> "Comparison":
        """Some of the results, by one value or a list for each describing column, as in `select(labels="cell_type")`.

        Returns
        -------
        Comparison
        """
        keys = list(self)
        for column, wanted in columns.items():
            column = choose("column", column, [*describing_columns(self), "n_dims"])
            names = {
                key: [self[key].n_dims if column == "n_dims" else about_run(self, key).get(column)] for key in keys
            }
            if column == "method":  # also as `aggregate` names it, with its setting
                for key, (method, *_) in zip(self, places_of(self, column), strict=True):
                    names.get(key, []).append(method)
            found = dict.fromkeys(name for key in keys for name in names[key])
            chosen = {choose(column, one, found) for one in (wanted if isinstance(wanted, list | set) else [wanted])}
            keys = [key for key in keys if chosen.intersection(names[key])]
        if not keys:
            raise InputError("no result is left: give at least one value for each column")
        return self._of(keys)

    def _of(self, keys: Iterable[RowKey]) -> "Comparison":
        return Comparison({key: self[key] for key in keys}, self.cell_sets, self.descriptions, None, self._origins)

    def aggregate(
        self,
        by: str | Iterable[str] | None = None,
        relative_to: Hashable | None = None,
        *,
        summaries: str | Iterable[str] | None = None,
    ) -> pd.DataFrame:
        """Average each method's runs within each data set, and then over the data sets. A warning names any it lacks.

        Parameters
        ----------
        by
            The describing column that says which method a run is, or several. By default "method", or else each
            embedding.
        relative_to
            A method whose mean is subtracted within each data set. With several columns, a tuple of their values.
        summaries
            Such as "LMS-SMI", or "overall", which ranks leaderboards. By default that, and the LMS, MSAS and MSGS
            of each metric.

        Returns
        -------
        pandas.DataFrame
            The rows (method, summary), with `mean`, `sd`, `n_runs`, `n_datasets` and `mean_rank`, where 1 is best.
            `sd` is over data sets, or over runs for a method that has one data set. `low` and `high` are the ends of
            the mean's 95% interval, as in `difference`.
        """
        asked = [summaries] if isinstance(summaries, str) else summaries
        names = (
            [*combined_summaries(self)[:1], *shared_summaries(self)]
            if asked is None
            else list(dict.fromkeys(ranking_column(self, name) for name in asked))
        )
        if not names:
            raise InputError("there is no summary to average: the runs must have a metric in common")
        columns = list(dict.fromkeys(method_column(self, one) for one in ([by] if isinstance(by, str | None) else by)))
        if not columns:
            raise InputError("by is empty: name at least one column")
        return averaged(self, columns, relative_to, names)

    def with_scores(self, scores: pd.DataFrame) -> "Comparison":
        """Add scores from elsewhere, such as the results of scib-metrics, as further summaries. Higher is better.

        Parameters
        ----------
        scores
            A row per run and a column per score. Columns that describe runs, such as `method` and `seed`, say which
            run a row is. Without any, the index has the runs' names or embeddings. A run without a row gets NaN.

        Returns
        -------
        Comparison
        """
        results = {key: replace(self[key], others=others) for key, others in by_result(scores, self).items()}
        return Comparison(results, self.cell_sets, self.descriptions, self.failures, self._origins)

    def difference(self, first: Hashable, second: Hashable) -> pd.DataFrame:
        """One run's or method's summaries minus another's. If all have chance levels, those are taken off first.

        Returns
        -------
        pandas.DataFrame
            The rows (labels, summary), with the `difference`, its `se`, and its 95% interval from `low` to `high`.
            `over` says what the interval allows to vary: the "data sets" that both have; else the "runs", with the
            cells; or for two single runs the "cells", which needs `n_splits`.
        """
        return difference(self, first, second)

    def write_to(self, adata: Any, key: str = "dimscan") -> None:
        """Put `to_frame()` into `adata.uns[key]["comparison"]["table"]`."""
        scverse.check_target(adata, key)
        scverse.store(adata, key, "comparison", {"table": self.to_frame()})

    def save(self, path: PathLike) -> None:
        """Write a file that `dimscan.load` opens."""
        self._save(path, Path(path).expanduser().resolve().parent)

    def _save(self, path: PathLike, folder: Path, **header: Any) -> None:
        """`folder` is where the file will lie in the end."""
        arrays: dict[str, Any] = {}
        entries = []
        for number, (key, scores) in enumerate(self.items()):
            entry = pack(scores, str(number), arrays)
            entry["key"] = encode(key)
            entry["cell_set"] = self.cell_sets[key]
            entry["run"] = encode(list(self.descriptions[key].items()))
            if origin := self._origins[key]:
                entry["origin"] = origin.pack(folder)
            entries.append(entry)
        write_archive(path, "comparison", entries, arrays, failures=encode(list(self.failures.items())), **header)

    def _display(self) -> tuple[str, list[pd.DataFrame]]:
        title = f"Comparison: {len(self):,} scored" + f", {len(self.failures):,} failed" * bool(self.failures)
        if not self:
            return title, []
        if shuffled := shuffles_of(self.values()):
            title += f"; {shuffled}"
        table = self.table
        marked = [mark for mark in MARKS if table[mark].any()]
        shown = [
            *(name for name in (OVERALL, ABOVE_CHANCE) if name in combined_summaries(self)),
            "p_value",
            *headline_summaries(self),
            "n_cells",
            "n_dims",
            *marked,
        ]
        return title, [table[shown].dropna(axis=1, how="all")]
