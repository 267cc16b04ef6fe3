"""Scores from elsewhere, such as those of scib-metrics, matched to the runs of a comparison."""

from collections import defaultdict
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._foreign import type_name
from .._messages import InputError, listing, named, spelt_out, warn
from .leaderboards import RESULT_COLUMNS, RowKey, about_run, describing_columns
from .settings import as_text

if TYPE_CHECKING:
    from .comparison import Comparison

_NOT_A_RUN = "Metric Type"  # the last row of scib-metrics' results


def _text(value: Any) -> str:
    """The same for a value in a table of runs, however that was read."""
    if isinstance(value, list | tuple | range):
        return spelt_out(tuple(value))
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    return str(value).lower() if str(value).lower() in ("true", "false") else as_text(value)


def _keys(table: pd.DataFrame, comparison: "Comparison") -> tuple[pd.DataFrame, pd.DataFrame]:
    """What says which run each row is, under the comparison's names for those columns; and the rest."""
    describing = describing_columns(comparison)
    if "data" in table and "data" not in describing:  # the table of runs itself, with more columns
        table = table.drop(columns="data")
    levels = [name for name in table.index.names if name is not None and named(describing, name)]
    table = table.reset_index(levels) if levels else table
    if columns := {name: found[0] for name in table.columns if (found := named(describing, name))}:
        return table[list(columns)].rename(columns=columns), table.drop(columns=list(columns))
    are_run_names = {as_text(name) for name in table.index} & {as_text(name) for name, _ in comparison}
    return pd.DataFrame({"run" if are_run_names else "embedding": table.index.tolist()}), table


def _numbers(scores: pd.DataFrame) -> pd.DataFrame:
    names = pd.Index(map(str, scores.columns))
    if names.empty:
        raise InputError("the table has no column of scores")
    if clashing := [*names[names.duplicated()], *(name for name in names if named(RESULT_COLUMNS, name))]:
        raise InputError(f"the column {clashing[0]!r} comes twice, or would clash with one of the results: rename it")
    columns = {}
    for name, (_, values) in zip(names, scores.items(), strict=True):
        columns[name] = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
        if len(others := values[values.notna().to_numpy() & ~np.isfinite(columns[name])]):
            raise InputError(
                f"the column {name!r} must hold finite numbers or describe the runs, but has {listing(others, 1)}"
            )
    return pd.DataFrame(columns)


def by_result(table: Any, comparison: "Comparison") -> dict[RowKey, dict[str, float]]:
    """Each result's scores in a table with a row per run. They are NaN, or stay as they were, where it has no row."""
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise InputError(f"the scores must be a data frame with a row per run, not {type_name(table)}")
    keys, scores = _keys(pd.DataFrame(table).loc[table.index.to_flat_index() != _NOT_A_RUN], comparison)
    scores = _numbers(scores)
    results = defaultdict[tuple[str, ...], list[RowKey]](list)
    for key in comparison:
        about = about_run(comparison, key)
        # The index of `comparison.table` has the run's name under "embedding".
        for row in {tuple(_text(one.get(column)) for column in keys) for one in (about, about | {"embedding": key[0]})}:
            results[row].append(key)
    found = {key: dict(result.others) for key, result in comparison.items()}
    for others, name in product(found.values(), scores):
        others.setdefault(name, np.nan)
    rows = [tuple(map(_text, row)) for row in keys.astype(object).itertuples(index=False)]
    by = listing(keys.columns)
    unknown = ["/".join(row) for row in rows if row not in results]
    if len(unknown) > len({name for name, _ in comparison.failures}):
        available = listing(map("/".join, results), 10)
        raise InputError(f"there are scores for unknown runs: {listing(unknown, 5)}. By {by}, the runs are {available}")
    if unknown:
        warn(f"these rows are left out, as those of the runs that failed: {listing(unknown, 5)}")
    if len(repeated := keys[pd.Series(rows).duplicated().to_numpy()]):
        raise InputError(f"several rows are for the run {'/'.join(map(as_text, repeated.iloc[0]))!r}, going by {by}")
    for row, values in zip(rows, scores.to_dict("records"), strict=True):
        if len(runs := dict.fromkeys(name for name, _ in results[row])) > 1:
            raise InputError(
                f"the row {'/'.join(row)!r} fits several runs: {listing(runs, 5)}. Add a column that tells them apart, "
                f"of {listing(describing_columns(comparison))}"
            )
        for key in results[row]:
            found[key] |= values
    return found
