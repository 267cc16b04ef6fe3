"""What every container and file is turned into. All of it is immutable, and values are read only when asked for."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

import pandas as pd

from dimscan_kernels.arrays import Array

from .._allocator import release_freed
from .._matrices.matrix import Matrix
from .._memory import Budget
from .._messages import InputError, reading

MISSING_TEXTS = ("", "nan", "NaN", "<NA>", "#N/A", "N/A")
R_MISSING = -(2**31)  # R's NA among integers
TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)  # what a row of totals is called
_HEAD_ROWS = 1024
TEXT_ROWS = 1 << 13  # in a piece
_NUMBER_ROWS = 1 << 16  # in a piece
_ROW_HEADER = re.compile(
    r"|none|x|x1|v1|1|unnamed0|(level|indexlevel)0|index|rows?|rn|row(id|ids|name|names|index|number)"
)
_NAME_HEADER = re.compile(
    r"|unnamed0|(level|indexlevel)0|(cell|obs|row|sample)?(id|ids|name|names|index|barcode|barcodes)|cells?|rows?|rn"
)
_DONOR_HEADER = re.compile(r"(donor|patient|subject|individual|mouse|sample)(id)?")


def decoded_text(value: Any) -> Any:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


def _plain(header: Hashable) -> str:
    return re.sub(r"[\W_]", "", str(header).lower())


def is_name_header(header: Hashable) -> bool:
    return bool(_NAME_HEADER.fullmatch(_plain(header)))


def is_id_header(header: Hashable) -> bool:
    """Such as EntityID or soma_joinid. It only ever decides between two readings that the values leave open."""
    return is_name_header(header) or _plain(header).endswith(("id", "ids", "barcode", "barcodes"))


def is_donor_header(header: Hashable) -> bool:
    """Also after the name of a modality, as in `rna:donor`."""
    return bool(_DONOR_HEADER.fullmatch(_plain(str(header).rpartition(":")[2])))


def is_row_header(header: Hashable) -> bool:
    """Whether pandas or R would put it over the row numbers of a table that has no names."""
    return bool(_ROW_HEADER.fullmatch(_plain(header)))


class Kind(Enum):
    DECIMAL = auto()
    WHOLE = auto()
    FLAG = auto()
    TEXT = auto()
    CATEGORY = auto()
    OTHER = auto()

    @staticmethod
    def of(dtype: Any) -> "Kind":
        return _KINDS.get(dtype.kind, Kind.OTHER) if not isinstance(dtype, pd.CategoricalDtype) else Kind.CATEGORY

    @property
    def is_numeric(self) -> bool:
        return self in (Kind.DECIMAL, Kind.WHOLE, Kind.FLAG)


_KINDS = {"f": Kind.DECIMAL, "i": Kind.WHOLE, "u": Kind.WHOLE, "b": Kind.FLAG} | dict.fromkeys("OUST", Kind.TEXT)


@dataclass(frozen=True, eq=False, kw_only=True)
class Column(ABC):
    """One value per cell. A piece of it is a NumPy array, a pandas array or an index."""

    name: Hashable
    length: int
    is_index: bool = False  # its container says that it names the rows
    untyped: bool = False  # from a text file, where labels cannot say whether they are numbers
    path: Any = None  # the file that errors name

    @property
    @abstractmethod
    def kind(self) -> Kind: ...

    @property
    def held(self) -> Any:
        """All values, if they are in memory."""
        return None

    def _read(self, rows: int) -> Iterator[Any]:
        """Consecutive pieces of about `rows` values. A column that is not held has its own way."""
        values = self.held
        return (values[start : start + rows] for start in range(0, len(values), rows))

    def _piece_rows(self) -> int:
        return TEXT_ROWS if self.kind is Kind.TEXT else _NUMBER_ROWS

    def pieces(self, rows: int | None = None) -> Generator[Any]:
        seen = 0
        with reading(self.path):
            for piece in self._read(rows or self._piece_rows()):
                seen += len(piece)
                if seen > self.length or (getattr(piece, "ndim", 1) != 1):
                    break
                yield piece
                release_freed(16 * len(piece))
            else:
                if seen == self.length:
                    return
            raise InputError(f"column {self.name!r} is damaged: it does not have one value for each of the cells")

    def head(self) -> Any:
        """The first values, by which a column's role is judged."""
        with closing(self.pieces(_HEAD_ROWS)) as pieces:
            return next(pieces)[:_HEAD_ROWS]


@dataclass(frozen=True, eq=False, kw_only=True)
class _HeldColumn(Column):
    values: Any

    @property
    def kind(self) -> Kind:
        return Kind.of(self.values.dtype)

    @property
    def held(self) -> Any:
        return self.values


def held_column(name: Hashable, values: Any, *, is_index: bool = False) -> Column:
    return _HeldColumn(name=name, length=len(values), is_index=is_index, values=values)


def index_column(index: pd.Index) -> Column:
    return held_column(index.name, index, is_index=True)


@dataclass(frozen=True, eq=False)
class Cells:
    """The rows of a container, with whatever it says about each: an index, and columns."""

    title: str  # what messages call the container
    count: int
    columns: tuple[Column, ...] = ()
    relatives: Mapping[str, "Cells"] = field(default_factory=dict)  # other modalities, by the prefix of their keys
    ordered: bool = True  # False where saving has regrouped the rows
    width: int = 0  # its dimensions, if known: a transposed matrix has as many as there are labels


MatrixAndDims = tuple[Matrix, pd.Index | None]  # with the names of the dimensions, if it has any


class Element(NamedTuple):
    """A matrix that a container holds."""

    open: Callable[[Budget], MatrixAndDims]
    cells: Cells | None = None  # if they are not the container's
    variables: Callable[[], Sequence[Column]] = tuple  # the columns of `var`, if that describes its dimensions


@dataclass(frozen=True, eq=False)
class Source:
    cells: Cells
    main: Element | None = None  # X, or the matrix that the container is
    embeddings: Mapping[str, Element] = field(default_factory=dict)
    layers: Mapping[str, Element] = field(default_factory=dict)
    gather: Callable[[Sequence[int], Budget], Matrix] | None = None  # in a table: some of `cells.columns` as a matrix
    is_file: bool = False


@dataclass(frozen=True, eq=False)
class Dataset:
    """What is scored: a matrix, the names of its dimensions, and its cells."""

    matrix: Matrix
    dims: pd.Index
    cells: Cells
    has_dim_names: bool
    reaches: Array | None = None  # for each column before `min_abs` left any out, whether it is reached above and below

    def kept(self, split_signs: bool) -> Array | slice:
        """Which of the matrix's dimensions, two to a column where signs are split, have not vanished."""
        return (
            self.reaches[self.reaches.any(axis=1)].ravel() if split_signs and self.reaches is not None else slice(None)
        )

    def signed_dims(self, split_signs: bool) -> pd.Index:
        if not split_signs:
            return self.dims
        return pd.Index([f"{name}{sign}" for name in self.dims for sign in "+-"])[self.kept(split_signs)]


def bare_source(title: str, matrix: Matrix, dims: pd.Index | None = None, index: pd.Index | None = None) -> Source:
    columns = () if index is None else (index_column(index),)
    return Source(Cells(title, matrix.shape[0], columns, width=matrix.shape[1]), Element(lambda _: (matrix, dims)))
