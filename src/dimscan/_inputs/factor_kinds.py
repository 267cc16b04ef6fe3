"""Whether a column holds classes or measurements."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._memory import Budget
from .._messages import InputError, listing, spelt
from .._sources.source import Column, Kind, is_donor_header, is_id_header
from .._sources.text_layout import NUMBER
from . import needs
from .labels import FEW_CELLS, MOST_LEVELS, Labels, are_numbered, is_among
from .notations import are_dates, are_percentages, dates, percentages, refuse_grouped_digits
from .numbers import NotNumbers, holds_numbers, read_numbers
from .request import Request

_ENOUGH_TO_TELL = 4096
_LEAST_STEPS = 5  # fewer numbers cannot show a trend beyond doubt, and are judged as classes are
_MOST_RECURRING = 1000  # so many levels average out within a continuous factor's bins
_MANY_CELLS = 5
_AMOUNT = re.compile(r"(?<![a-z])(age|year|week|day|hour|time|dose)s?(?![a-z])", re.IGNORECASE)
_CLUSTERS = re.compile("cluster|leiden|louvain", re.IGNORECASE)
SAY_WHICH = f"Say which it is with {spelt('continuous')} or {spelt('discrete')}"


def is_mostly_distinct(levels: int, cells: int) -> bool:
    return 2 * levels > cells > FEW_CELLS


def names_groups(header: Hashable) -> bool:
    return is_donor_header(header) or str(header).lower() == "batch"


def class_values(header: Hashable, labels: Labels, classes: pd.Index) -> Array | None:
    """The numbers that some of the classes are. Categories are names, unless the header says otherwise."""
    if labels.declared and not _AMOUNT.search(str(header)):
        return None
    values = np.asarray(pd.to_numeric(classes.astype(str).str.replace(",", "."), errors="coerce"), float)
    return values if np.isfinite(values).all() else None


def are_amounts(header: Hashable, values: Array) -> bool:
    """Whether distinct whole numbers measure something, as ages do, and do not just number classes."""
    are_codes = names_groups(header) or is_id_header(header) or _CLUSTERS.search(str(header)) or are_numbered(values)
    return len(values) >= _LEAST_STEPS and not are_codes


def recur(values: Array) -> bool:
    """Whether measurements are those of whole samples: a few values, each in many cells."""
    most = min(_MOST_RECURRING, len(values) // _MANY_CELLS)
    return not _has_many_levels(values, most) and _has_many_levels(values, _LEAST_STEPS - 1)


def _has_many_levels(values: Array, most: int = MOST_LEVELS) -> bool:
    return any(pd.Series(some).nunique() > most for some in (values[:_ENOUGH_TO_TELL], values))


def _are_measurements(values: Array) -> bool:
    """Fractions, or whole numbers with many levels. Among few cells, most having their own level is many."""
    if _has_many_levels(values):
        return True
    levels = pd.Series(values).value_counts()
    return bool((levels.index % 1).to_numpy().any()) or is_mostly_distinct(len(levels), levels.sum())


def _may_be_donors(values: Array) -> bool:
    """From 0 or 1 on, with no gap and several cells each, as donors are and counts seldom."""
    low = np.nanmin(values)
    high = np.nanmax(values)
    if low not in (0, 1) or not MOST_LEVELS <= high < len(values) / 4 or (values[:_ENOUGH_TO_TELL] % 1 > 0).any():
        return False
    return bool(np.bincount(values[~np.isnan(values)].astype(np.int32))[1:].all())


def _numbers_in(names: Sequence[Hashable]) -> dict[str, Decimal]:
    """Exactly, since long numbers may be names that differ in their last digit."""
    texts = (name for name in names if isinstance(name, str) and NUMBER.fullmatch(name))
    return {text: Decimal(text.replace(",", ".")) for text in texts}


def _has_fractions(numbers: dict[str, Decimal]) -> bool:
    return any(number.is_finite() and number != number.to_integral_value() for number in numbers.values())


def _refuse_subclusters(classes: pd.Index) -> None:
    """Whatever writes measurements spells them in one way. Subclusters go 1.1 to 1.10, or "1,0" beside "2"."""
    numbers = {text: number for text, number in _numbers_in(classes.tolist()).items() if number.is_finite()}
    firsts: dict[Decimal, str] = {}
    twins = [(first, text) for text, number in numbers.items() if (first := firsts.setdefault(number, text)) != text]
    wholes = {
        "." in text or "," in text: text
        for text, number in numbers.items()
        if number == number.to_integral_value() and "e" not in text.lower()
    }
    if _has_fractions(numbers) and (twins or len(wholes) > 1):
        pair = twins[0] if twins else wholes.values()
        raise InputError(f"it holds {listing(pair)}, which may be numbers or the names of classes. {SAY_WHICH}")


def _as_numbers(labels: Labels) -> Labels:
    """Classes that spell one number become one, and those that spell no finite one go."""
    numbers = _numbers_in(labels.classes.tolist())
    names = labels.classes.tolist()
    firsts = dict[Hashable, int]()
    if labels.codes is None or not numbers:
        return labels
    kept = [name not in numbers or numbers[name].is_finite() for name in names]
    same = [firsts.setdefault(numbers.get(name, name), i) if kept[i] else -1 for i, name in enumerate(names)]
    return replace(labels, codes=np.array([*same, -1], np.int32)[labels.codes])


def _spelt_out(labels: Labels, continuous: bool | None, ignored: Sequence[Hashable]) -> Array | None:
    """Each class's value, if the classes are dates or percentages that would be measurements as numbers."""
    assert labels.codes is not None
    known = ~labels.missing & ~is_among(labels.classes, ignored)
    texts = labels.classes[known].astype(str)
    many = bool(continuous) or len(texts) > MOST_LEVELS or is_mostly_distinct(len(texts), len(labels.codes))
    is_categorical = labels.declared and not continuous  # such as samples named 13-1-10, unless plainly dates
    if many and not is_categorical:
        refuse_grouped_digits(texts)
    if many and are_dates(texts, with_full_year=is_categorical):
        numbers = dates(texts)
    elif (many or not labels.declared) and are_percentages(texts):
        numbers = percentages(texts)
        if not (many or (numbers % 1).any()):
            return None
    else:
        return None
    values = np.full(len(known), np.nan)
    values[known] = numbers
    return values


def _note_numbers_as_text(name: Hashable, column: Column, labels: Labels, request: Request) -> None:
    if column.kind is Kind.TEXT and MOST_LEVELS < len(labels.classes) <= column.length // 2:
        numbers = _numbers_in(names := labels.classes[:_ENOUGH_TO_TELL].tolist())
        if 2 * len(numbers) > len(names) and _has_fractions(numbers):
            request.note(
                "numbers as text",
                f"the factor {name!r} holds numbers as text, and is taken as {len(labels.classes):,} classes. "
                f"If they are measurements, give {spelt('continuous')}",
            )


def classes_or_numbers(
    name: Hashable, column: Column, continuous: bool | None, request: Request, budget: Budget, rows: Array | None
) -> Labels | Array:
    """`continuous` is None where the values are to decide. `rows` has each cell's, as a table of donors needs."""
    ignored = request.selection.ignore_labels
    if continuous is False:
        return request.read_labels(column, budget)
    try:
        if not holds_numbers(column, ignored):
            labels = request.read_labels(column, budget)
            if (spelt_out := _spelt_out(labels, continuous, ignored)) is not None:
                budget.hold(*needs.to_read_numbers(column.length, name))
                return np.append(spelt_out, np.nan)[labels.codes]
            if not continuous:
                _note_numbers_as_text(name, column, labels, request)
                return labels
        budget.hold(*needs.to_read_numbers(column.length, name))
        values = read_numbers(column, ignored)
    except NotNumbers as error:
        # Such as clusters 1, 2 and 3a. Fractions or many numbers beside a word are measurements with a gap.
        if not continuous:
            labels = request.read_labels(column, budget)
            if len(labels.classes) <= MOST_LEVELS and not _has_fractions(_numbers_in(labels.classes.tolist())):
                return _as_numbers(labels)
        otherwise = "turn the column into numbers" if continuous else f"give {spelt('discrete')}"
        raise InputError(
            f"{error}. If that marks a missing value, give {spelt('ignore_labels')}; if not, {otherwise}"
        ) from None
    if continuous:
        return values
    if is_donor_header(name) or not _are_measurements(values if rows is None else values[rows[rows >= 0]]):
        return _as_numbers(request.read_labels(column, budget))
    if column.untyped and not _has_many_levels(values):
        _refuse_subclusters(request.read_labels(column, budget.part()).classes)
    if _may_be_donors(values):
        request.note(
            "numbered",
            f"the factor {name!r} is taken as continuous, since it has over {MOST_LEVELS} levels. If it numbers "
            f"classes, such as donors, give {spelt('discrete')}",
        )
    return values
