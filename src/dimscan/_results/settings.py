"""Runs of one method that differ in a setting, such as the number of dimensions, are not further seeds."""

from collections.abc import Hashable, Sequence

import pandas as pd

from .._messages import named
from .identity import SOURCE_COLUMNS, Description

_NOT_SETTINGS = {"method", "dataset", "labels", "run", "source"}


def _setting_columns(runs: pd.DataFrame, seed: Hashable) -> list[Hashable]:
    """Of one method: those that tell apart runs with one seed. One such as the running time differs in every run."""
    alike = runs.groupby(["dataset", "labels", seed], sort=False)
    columns = [column for column in runs if column not in _NOT_SETTINGS and column != seed]
    varying = [column for column in columns if alike[column].nunique().max() > 1]
    shared = [column for column in varying if runs.duplicated(["dataset", "labels", column]).any()]
    preferences = (
        [column for column in shared if column not in SOURCE_COLUMNS],
        [column for column in varying if column not in SOURCE_COLUMNS],
        shared,
    )
    return next(filter(None, preferences), [])


def setting_suffixes(descriptions: Sequence[Description]) -> list[str]:
    """For each result, such as " (n_latent=16)", or "". Each description has its method, dataset and labels."""
    suffixes = [""] * len(descriptions)
    seeds = named({column for description in descriptions for column in description}, "seed")
    if not seeds:
        return suffixes
    table = pd.DataFrame([{name: str(value) for name, value in description.items()} for description in descriptions])
    table = table.fillna("")
    recurs = table.duplicated(["method", "dataset", "labels", seeds[0]]) & (table[seeds[0]] != "")
    for _, runs in table[table["method"].isin(table["method"][recurs])].groupby("method", sort=False):
        for place, setting in runs[_setting_columns(runs, seeds[0])].iterrows():
            texts = [f"{column}={value}" for column, value in setting.items() if value]
            suffixes[place] = f" ({', '.join(texts)})" if texts else ""
    return suffixes
