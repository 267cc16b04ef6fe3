"""Runs of one method that differ in a setting, such as the number of dimensions, are not further seeds."""

from collections.abc import Sequence

import pandas as pd

from .._core.options import RUN_OPTIONS
from .._messages import named
from .identity import SOURCE_COLUMNS, Description

_NOT_SETTINGS = {"method", "dataset", "labels", "run", "source"}


def _setting_columns(runs: pd.DataFrame, seed: str) -> list[str]:
    """Of one method: the fewest and plainest that tell apart runs with one seed, so not the running time."""

    def n_told_apart(columns: list[str]) -> int:
        return len(runs.drop_duplicates(["dataset", "labels", seed, *columns]))

    described = [column for column in runs if column not in {*_NOT_SETTINGS, *SOURCE_COLUMNS, seed}]
    # A file or embedding is a setting only if several seeds have it.
    sources = [
        column for column in SOURCE_COLUMNS if column in runs and runs.duplicated(["dataset", "labels", column]).any()
    ]
    columns = [*sorted(described, key=lambda column: runs[column].nunique()), *sources]
    most = n_told_apart(columns)
    for column in reversed(columns.copy()):
        if n_told_apart([other for other in columns if other != column]) == most:
            columns.remove(column)
    return [column for column in runs if column in columns]


def as_text(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def setting_suffixes(descriptions: Sequence[Description]) -> list[str]:
    """For each result, such as " (n_latent=16)", or "". Each description has its method, dataset and labels."""
    suffixes = [""] * len(descriptions)
    columns = {column for description in descriptions for column in description}
    seeds = (named(columns, "seed") or named(columns, "seeds"))[:1]
    options = [name for name in RUN_OPTIONS if name in columns]
    if not (seeds or options):
        return suffixes
    table = pd.DataFrame([{name: as_text(value) for name, value in one.items()} for one in descriptions]).fillna("")
    for _, runs in table.groupby("method", sort=False):
        settings = {name for name in options if runs.groupby(["dataset", "labels"])[name].nunique().max() > 1}
        if seeds and (runs.duplicated(["dataset", "labels", *seeds, *settings]) & (runs[seeds[0]] != "")).any():
            settings.update(_setting_columns(runs, seeds[0]))
        for place, setting in runs[[name for name in runs if name in settings]].to_dict("index").items():
            texts = [f"{column}={value}" for column, value in setting.items() if value]
            suffixes[place] = f" ({', '.join(texts)})" if texts else ""
    return suffixes
