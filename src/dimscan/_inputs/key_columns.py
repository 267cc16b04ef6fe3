"""Which columns of a table name its cells."""

from collections.abc import Collection, Hashable, Iterator
from functools import cached_property

from .._memory import Budget
from .._messages import named
from .._sources.source import Cells, Column, Kind, is_id_header, is_name_header, is_row_header
from .keys import Key

_NEARLY_ALL = 0.9
_TEXTS = (Kind.TEXT, Kind.CATEGORY)


def columns_named(cells: Cells, name: Hashable) -> list[Column]:
    """Those that a key stands for. A named index counts only where no column has that name."""
    for is_index in (False, True):
        columns = [column for column in cells.columns if column.is_index == is_index and column.name not in (None, "")]
        if names := named([column.name for column in columns], name):
            return [column for column in columns if column.name in names]
    return []


class KeyColumns:
    """The possible keys of a table. The columns that a call names as labels or masks are never among them."""

    def __init__(self, cells: Cells, reserved: Collection[Column], budget: Budget) -> None:
        self.cells = cells
        self.budget = budget
        self._keys = dict[Column, Key]()
        self.columns = [column for column in cells.columns if column not in reserved]

    def key(self, column: Column) -> Key:
        if column not in self._keys:
            self._keys[column] = Key(column, self.budget)
        return self._keys[column]

    def _possible(self, column: Column) -> bool:
        return column.is_index or column.kind not in (Kind.FLAG, Kind.OTHER)

    @cached_property
    def keys(self) -> list[Key]:
        """Every column that has a key's type."""
        return [self.key(column) for column in self.columns if self._possible(column)]

    @cached_property
    def _declared(self) -> list[Key]:
        headed = (
            column
            for column in self.columns
            if column.is_index or is_name_header(column.name) or is_row_header(column.name)
        )
        return [self.key(column) for column in headed if self._possible(column)]

    @cached_property
    def counters(self) -> list[Key]:
        """The columns that count its rows, from 0 or 1."""
        return [key for key in self._declared if key.is_counting]

    @property
    def is_numbered(self) -> bool:
        return bool(self.counters)

    @cached_property
    def names(self) -> list[Key]:
        """What names the cells, best first: an index of text or, without one, whatever else does."""
        declared = [key for key in self._declared if key.is_declared and key.counts_from != 0 and key.could_name_cells]
        if index := [key for key in declared if key.is_index and not key.is_numbers]:
            return index
        texts = (self.key(column) for column in self.columns if column.kind in _TEXTS)
        others = [key for key in texts if not (key.is_declared or key.is_numbers) and key.distinct_share > _NEARLY_ALL]
        return sorted([*declared, *others], key=lambda key: (key.is_numbers, key.is_counting))

    @cached_property
    def identifiers(self) -> list[Key]:
        """Its names or, without any but row numbers, also its distinct numbers under a header such as `soma_joinid`."""
        if not all(key.is_numbers and key.is_unheaded for key in self.names):
            return self.names
        hinted = (self.key(column) for column in self.columns if is_id_header(column.name) and not column.is_index)
        numbered = (key for key in hinted if key.column.kind in (*_TEXTS, Kind.WHOLE) and not key.is_unheaded)
        return [*self.names, *(key for key in numbered if key.is_numbers and key.distinct_share == 1)]

    def identifies(self, column: Column, *, is_file: bool, beside_decimals: bool, shared: Collection[Hashable]) -> bool:
        """Whether a table's column is about which cell a row is, and so no dimension. `shared` are the metadata's."""
        if column.is_index or column.kind not in (*_TEXTS, Kind.WHOLE):
            return column.is_index
        key = self.key(column)
        first = column is self.cells.columns[0]
        if column.kind in _TEXTS:
            named_so = key.is_declared and (first or key.could_name_cells)
            return named_so or (not key.is_numbers and key.could_name_cells)
        if column.name in shared and key.distinct_share > _NEARLY_ALL:
            return True
        if not is_file:  # a data frame has its row numbers in its index
            return False
        if key.is_declared and (first or key.could_name_cells):
            return True
        stands_apart = beside_decimals and (is_row_header(column.name) or not str(column.name)[-1:].isdecimal())
        return (first or stands_apart) and column.length > 2 and key.is_counting


def shared_columns(data: KeyColumns, table: KeyColumns) -> Iterator[tuple[Key, Key]]:
    """The columns of a key's type that have the same header on both sides."""
    by_name = {column.name: column for column in data.columns if column.name not in (None, "")}
    for in_table in table.keys:
        if (column := by_name.get(in_table.column.name)) and column.kind not in (Kind.FLAG, Kind.OTHER):
            yield data.key(column), in_table
