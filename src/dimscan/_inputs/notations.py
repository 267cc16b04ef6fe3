"""Text that spells measurements in another way than as plain numbers: dates and percentages."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa

from dimscan_kernels.arrays import Array

from .._messages import InputError, listing
from .._sources.text_layout import NUMBER
from .numbers import NotNumbers, NumberParser

_SAMPLE = 64
_PERCENTAGE = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?\s?%", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?\d{1,3}([\s,.'\u2019]\d{3})+([.,]\d+)?")
_DATE = re.compile(r"(\d{1,4}[-/. ] ?(\d{1,2}|[a-z]{3,9})|[a-z]{3,9} \d{1,2})[-/., ] ?\d{1,4}([ T].*)?", re.IGNORECASE)
_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y")
_NAMED_DAYS = ("%d %b %Y", "%d %b %y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_EPOCH = pd.Timestamp(0, tz="UTC")


def _mostly(pattern: re.Pattern[str], names: pd.Index) -> bool:
    sample = names[:: max(len(names) // _SAMPLE, 1)].tolist()
    return 2 * sum(isinstance(name, str) and bool(pattern.fullmatch(name)) for name in sample) > len(sample)


def are_percentages(names: pd.Index) -> bool:
    return _mostly(_PERCENTAGE, names)


def are_dates(names: pd.Index) -> bool:
    return _mostly(_DATE, names)


def refuse_grouped_digits(texts: pd.Index) -> None:
    """Such as 12 345 or 1,234.5, which would be taken for the names of classes."""
    if _mostly(_GROUPED, texts) and not _mostly(NUMBER, texts):
        raise InputError(f"its numbers have marks between the thousands, as in {texts[-1]!r}. Save plain numbers")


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
                f"in dates such as {listing(texts[unclear], 1)} the day or the month may come first. "
                "Save them as year-month-day, such as 2021-03-25"
            )
    return first
