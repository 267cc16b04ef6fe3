"""A column of labels, or a 0/1 matrix, turned into integer codes."""

import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array
from dimscan_kernels.codes import count_codes

from .._foreign import type_name
from .._matrices.matrix import Matrix
from .._matrices.validate import check_codes
from .._memory import Budget
from .._messages import InputError, listing
from .._sources.source import MISSING_TEXTS, R_MISSING, TOTAL, Column, Kind, decoded_text

MAX_CLASSES = 2**20
_DIRECT_RANGE = 1 << 16  # integers this close together serve as codes, without hashing
MOST_LEVELS = 100  # numbers with more levels than this are measurements, unless they are numbered from 0 or 1
FEW_CELLS = 20
_BYTES_PER_CLASS = 250
_BYTES_PER_MEMBERSHIP = 16
_MISSING = frozenset({*MISSING_TEXTS, R_MISSING, str(R_MISSING)})


@dataclass(frozen=True, eq=False)
class Labels:
    """Either `codes` into `classes`, counted from `first` and with `first - 1` for missing, or a CSR `membership`."""

    classes: pd.Index
    codes: Array | None = None
    first: int = 0
    membership: Any = None
    declared: bool = True  # whether the classes were given, rather than found

    @property
    def missing(self) -> Array:
        """The classes that only stand for a missing label."""
        names = self.classes.tolist()
        return np.array([name in _MISSING or name is None or name is pd.NA or name != name for name in names], bool)


def is_among(classes: pd.Index, labels: Sequence[Hashable]) -> Array:
    """Also by their text, since a command line cannot tell 3 or 3.0 from "3"."""
    if not labels:
        return np.zeros(len(classes), bool)
    texts = [str(label) for label in labels]
    whole = [f"{text}.0" for text in texts if text.lstrip("-").isdecimal()]  # as pandas writes them beside NaN
    found = np.asarray(classes.isin(labels) | classes.astype(str).isin([*texts, *whole]))
    return (
        np.asarray(found | classes.isin(pd.to_numeric(texts, errors="coerce"))) if classes.dtype.kind == "f" else found
    )


def from_column(column: Column, budget: Budget) -> Labels:
    held = column.held
    if isinstance(held, pd.Categorical):
        check_codes(held.codes, len(held.categories))
        return Labels(held.categories, held.codes)
    if type(held) is np.ndarray and held.dtype.kind == "i" and held.dtype.isnative and held.flags.c_contiguous:
        low, high = (int(held.min()), int(held.max())) if len(held) else (0, 0)
        if high - low < min(_DIRECT_RANGE, len(held) // 2) and abs(low) < 2**62:
            return Labels(pd.Index(np.arange(low, high + 1)), held, low, declared=False)
    return _from_pieces(column, budget)


def without_total(labels: Labels) -> Labels:
    """A last row that alone has a label such as "Total" is no cell, and counts as unlabelled."""
    if labels.codes is None or not len(labels.codes) or (last := labels.codes[-1]) < labels.first:
        return labels
    name = labels.classes[last - labels.first]
    if not (isinstance(name, str) and TOTAL.fullmatch(name)) or (labels.codes[:-1] == last).any():
        return labels
    return replace(labels, codes=np.append(labels.codes[:-1], labels.codes.dtype.type(labels.first - 1)))


def _factorized(piece: Any, name: Hashable) -> tuple[Array, list[Any]]:
    """Codes, with -1 for missing, into Python values."""
    if isinstance(piece.dtype, pd.ArrowDtype) and "dictionary" in str(piece.dtype):
        piece = piece.astype(object)
    if isinstance(piece, np.ma.MaskedArray):
        codes, found = _factorized(piece.data, name)
        return np.where(np.ma.getmaskarray(piece), -1, codes), found
    if isinstance(piece, np.ndarray) and piece.dtype.kind in "fiuU":
        piece = piece.astype(np.float32 if piece.dtype == np.float16 else piece.dtype.newbyteorder("="), copy=False)
    if isinstance(piece, np.ndarray) and piece.dtype.kind == "U":
        import pyarrow as pa

        piece = pd.arrays.ArrowExtensionArray(pa.array(piece))  # spares making a Python string of each
    try:
        codes, found = pd.factorize(pd.Index(piece) if piece.dtype.kind in "mM" else piece)
    except (TypeError, NotImplementedError):
        raise InputError(f"the labels in {name!r} must be single values, not {type_name(piece[0])} each") from None
    return codes, list(map(decoded_text, found.tolist()))


def _from_pieces(column: Column, budget: Budget) -> Labels:
    job = f"reading the labels of {column.length:,} cells"
    budget.hold(4 * column.length, job)
    codes = np.empty(column.length, np.int32)
    start = 0
    numbers = dict[Any, int]()
    levels = None
    table = np.zeros(0, np.int32)

    def numbered(found: list[Any]) -> Array:
        budget.room(_BYTES_PER_CLASS * (len(numbers) + len(found)), job)
        renumbering = np.array([*(numbers.setdefault(value, len(numbers)) for value in found), -1], np.int32)
        if len(numbers) > MAX_CLASSES:
            raise InputError(
                f"the labels in {column.name!r} have over {MAX_CLASSES:,} distinct values, which is the limit: "
                "they look continuous, or like names"
            )
        return renumbering

    for piece in column.pieces():
        if not isinstance(piece, pd.Categorical):
            piece_codes, found = _factorized(piece, column.name)
            table = numbered(found)
        else:
            piece_codes = piece.codes
            if piece.categories is not levels:
                levels = piece.categories
                table = numbered(piece.categories.tolist())
        np.take(table, piece_codes, out=codes[start : start + len(piece_codes)], mode="wrap")
        start += len(piece_codes)
    values = np.fromiter(numbers, object, len(numbers))
    if levels is None:
        ranks, values = pd.factorize(values, sort=True)
        table = np.append(ranks, -1).astype(np.int32)
        for start in range(0, len(codes), _DIRECT_RANGE):
            codes[start : start + _DIRECT_RANGE] = table[codes[start : start + _DIRECT_RANGE]]
    return Labels(
        pd.Index(values.tolist(), tupleize_cols=False),
        codes,
        declared=levels is not None or column.kind is Kind.CATEGORY,
    )


def _is_word(name: Any, ignored: Sequence[Hashable]) -> bool:
    return isinstance(name, str) and name[:1].isalpha() and name not in _MISSING and name not in ignored


def are_numbered(distinct: Any) -> bool:
    """From about 0 on and with few gaps, as clusters are."""
    return bool(-1 <= distinct.min() <= 1 and distinct.max() < 2 * len(distinct))


def refuse_continuous(labels: Labels, column: Column, ignored: Sequence[Hashable], *, whole_numbers: bool) -> None:
    """With `whole_numbers` false, those are always classes."""
    if labels.declared or labels.codes is None or labels.classes.dtype.kind not in "fiuOU":
        return
    is_text = labels.classes.dtype.kind in "OU"
    if is_text and any(_is_word(name, ignored) for name in labels.classes.array[:3]):
        return
    if len(labels.classes) <= MOST_LEVELS and column.length > 2 * MOST_LEVELS**2:
        return
    if labels.classes.dtype.kind in "iu" and len(labels.classes) <= FEW_CELLS // 2:
        return
    sizes = count_codes(labels.codes, labels.first - 1, len(labels.classes) + 1, 1)[1:]
    present = (sizes > 0) & ~labels.missing & ~is_among(labels.classes, ignored)
    texts = labels.classes[present].astype(str) if is_text else None
    values = labels.classes[present]
    if texts is not None:
        values = pd.to_numeric(texts.str.replace(",", ".").str.rstrip("% "), errors="coerce")
    if not len(values) or values.hasnans:
        return
    levels = len(values)
    cells = int(sizes[present].sum())
    fractional = bool((values != np.floor(values)).any())
    mostly_distinct = 2 * levels > cells and (cells > FEW_CELLS or (fractional and not is_text))
    many = levels > MOST_LEVELS and (fractional or not are_numbered(values)) and (column.untyped or not is_text)
    if (mostly_distinct or many) and (fractional or whole_numbers):
        raise InputError(
            f"the labels in {column.name!r} look continuous: {levels:,} distinct numbers among {cells:,} cells. "
            "Use score_factors (dimscan factors), or bin them. If they really are classes, make the column categorical "
            "or put a letter before each number, in the data or in a metadata table (--metadata)"
        )


def look_alike(classes: pd.Index) -> list[str]:
    """The first two that differ only as typing makes them differ: in letter case, width or a full stop."""
    seen: dict[str, str] = {}
    for name in map(str, classes):
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first != name and name not in _MISSING:
            return [first, name]
    return []


def is_zeros_and_ones(column: Column) -> bool:
    def plain(piece: Any) -> bool:
        return not np.ma.is_masked(piece) and bool(pd.Series(piece).isin((0, 1)).all())

    return column.kind.is_numeric and all(map(plain, column.pieces()))


def from_matrix(matrix: Matrix, classes: pd.Index, budget: Budget) -> Labels:
    from scipy import sparse

    from .._matrices.sparse import SparseMatrix

    job = "reading the target matrix"
    counts = [np.zeros(1, np.int64)]
    columns = []
    budget.hold(24 * matrix.shape[0], job)
    values = min(1 << 20, budget.room(matrix.row_room(), job) // 32)
    stored = isinstance(matrix, SparseMatrix)
    rows: Any
    for _, rows in matrix.sparse_rows(values // 4) if isinstance(matrix, SparseMatrix) else matrix.row_blocks(values):
        if stored:
            row, column = rows.nonzero()
            _refuse_soft(rows.data[rows.data != 0])
        else:
            places = np.flatnonzero(rows if rows.dtype == bool else rows != 0)
            row, column = np.divmod(places.astype(np.uint32), np.uint32(rows.shape[1]))
            if rows.dtype != bool:
                _refuse_soft(rows[row, column])
        budget.hold(_BYTES_PER_MEMBERSHIP * len(row), job)
        counts.append(np.bincount(row, minlength=rows.shape[0]))
        columns.append(column.astype(np.int32))
    indices = np.concatenate(columns)
    membership = sparse.csr_array((np.ones(len(indices), bool), indices, np.concatenate(counts).cumsum()), matrix.shape)
    return Labels(classes, membership=membership)


def _refuse_soft(stored: Array) -> None:
    if (wrong := stored != 1).any():
        raise InputError(f"targets must be 0 or 1, but the target matrix holds {stored[wrong][0]}")


def as_mask(column: Column, budget: Budget) -> Array:
    """Text files hold the words true and false."""
    held = column.held
    if type(held) is np.ndarray and held.dtype == bool:
        return held
    labels = from_column(column, budget.part())
    words = labels.classes.astype(str).str.lower()
    others = labels.classes[~words.isin(("true", "false"))]
    if labels.codes is None or len(others) or labels.codes.min(initial=0) < 0:
        found = listing(others, 3) if len(others) else "missing values"
        raise InputError(f"cells must be a boolean mask, with True or False for every cell, but it holds {found}")
    budget.hold(column.length, "reading the mask")
    return np.asarray(words == "true")[labels.codes]
