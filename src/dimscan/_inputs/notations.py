"""Text that spells measurements in another way than as plain numbers: dates and percentages."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa

from dimscan_kernels.arrays import Array

from .._messages import InputError, spelt
from .._sources.text_layout import NUMBER
from .numbers import NotNumbers, NumberParser

_SAMPLE = 64
_PERCENTAGE = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?\s?%", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?\d{1,3}([\s,.'\u2019]\d{3})+([.,]\d+)?")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DATE = re.compile(rf"(\d{{1,4}}[-/. ] ?(\d\d?|{_MONTH})|{_MONTH} \d\d?)[-/., ] ?\d{{1,4}}([ T].*)?", re.IGNORECASE)
_FULL_YEAR = re.compile(r".*\b(19|20)\d\d\b.*")
_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d")
_NAMED_DAYS = ("%d %b %Y", "%d %b %y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_HALF_A_CENTURY = 50 * 365 * 24 * 3600  # seconds
_IF_CLASSES = f"If they are the names of classes, give {spelt('discrete')}"
_HOW_TO_SAVE = f"Save them as year-month-day, such as 2021-03-25. {_IF_CLASSES}"
_EPOCH = pd.Timestamp(0, tz="UTC")


def _mostly(pattern: re.Pattern[str], names: pd.Index) -> bool:
    sample = names[:: max(len(names) // _SAMPLE, 1)].tolist()
    return 2 * sum(isinstance(name, str) and bool(pattern.fullmatch(name)) for name in sample) > len(sample)


def are_percentages(names: pd.Index) -> bool:
    return _mostly(_PERCENTAGE, names)


def are_dates(names: pd.Index, *, with_full_year: bool) -> bool:
    return _mostly(_DATE, names) and (not with_full_year or _mostly(_FULL_YEAR, names))


def refuse_grouped_digits(texts: pd.Index) -> None:
    """Such as 12 345 or 1,234.5, which would be taken for the names of classes."""
    if _mostly(_GROUPED, texts) and not _mostly(NUMBER, texts):
        raise InputError(
            f"its numbers have marks between the thousands, as in {texts[-1]!r}. Save plain numbers. {_IF_CLASSES}"
        )


def percentages(texts: pd.Index) -> Array:
    if len(others := texts[~texts.str.fullmatch(_PERCENTAGE.pattern, case=False) & (texts != "0")]):
        raise NotNumbers(f"it is not all percentages: it holds {others[0]!r}")
    parser = NumberParser(())
    values = parser.parse(pa.array(texts.str.rstrip("%").str.strip(), pa.large_string()))
    parser.finish()
    return np.asarray(values)


def _seconds(texts: pd.Index, form: str) -> Array:
    """NaN where a text is not of that form."""
    spelt = texts if form == "ISO8601" else texts.str.replace(r"[-/., ]+", " ", regex=True)
    return np.asarray((pd.to_datetime(spelt, format=form, errors="coerce", utc=True) - _EPOCH).total_seconds())


def dates(texts: pd.Index) -> Array:
    """In seconds. One form must fit them all, which settles whether the day or the month comes first."""
    forms = ["ISO8601", *(day + time for day, time in product((*_DAYS, *_NAMED_DAYS), _TIMES))]
    sample = texts[:: max(len(texts) // _SAMPLE, 1)]
    readings = [_seconds(texts, form) for form in forms if not np.isnan(_seconds(sample, form)).all()]
    misfits = [np.isnan(seconds) for seconds in readings]
    if all(misfit.any() for misfit in misfits):
        odd = texts[min(misfits, key=np.sum, default=slice(None))][0]
        raise NotNumbers(f"it is not all dates of one form, such as 2021-03-25: it holds {odd!r}")
    first, *others = (seconds for seconds, misfit in zip(readings, misfits, strict=True) if not misfit.any())
    for other in others:
        if (unclear := first != other).any():
            raise InputError(
                f"in dates such as {texts[unclear][0]!r} the day or the month may come first, or the year. "
                f"{_HOW_TO_SAVE}"
            )
    if np.ptp(first) > _HALF_A_CENTURY and not _mostly(_FULL_YEAR, texts):
        raise InputError(f"dates such as {texts[0]!r} do not say their century. {_HOW_TO_SAVE}")
    return first
