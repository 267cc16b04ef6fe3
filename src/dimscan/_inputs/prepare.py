"""From a call's data to a matrix with its labels in the same order. Every entry point comes through `prepare`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from .._core.options import Dimensions, checked_key
from .._matrices.matrix import Matrix
from .._memory import Budget
from .._messages import InputError
from .._sources.opening import open_source
from .._sources.source import Cells, Column, Dataset
from .aligned import AlignedLabels
from .dimensions import choose_dimensions
from .key_columns import KeyColumns, columns_named
from .needs import MemoryForWork
from .request import Request
from .vanished import without_vanished


class OpenData:
    """A container or file. Its embeddings share its labels, and all that is read from it counts against `budget`."""

    def __init__(self, data: Any, request: Request) -> None:
        self.request = request
        self.budget = request.budget.part()
        self.source = open_source(data, [*request.keys, *filter(None, [request.key_column])], self.budget)
        self._labels: dict[Cells, AlignedLabels] = {}  # a MuData's modalities each have their own cells

    def labels_of(self, cells: Cells) -> AlignedLabels:
        if cells not in self._labels:
            self._labels[cells] = AlignedLabels(self.request, cells, self.budget)
        return self._labels[cells]


class Prepared(NamedTuple):
    dataset: Dataset
    labels: AlignedLabels
    budget: Budget  # for as long as this embedding is worked on


@contextmanager
def prepare(
    data: OpenData, embedding: str | None, dimensions: Dimensions, work: Callable[[Matrix], MemoryForWork] | None = None
) -> Iterator[Prepared]:
    """Choose the dimensions, and refuse at once if the `work` on them will not fit in memory.

    Read the labels inside the block: a refusal there asks for enough memory to do the work too.
    """
    budget = data.budget.part()
    dataset = _dataset(data, None if embedding is None else checked_key("embedding", embedding), dimensions, budget)
    if dimensions.min_abs is not None:
        dataset = without_vanished(dataset, dimensions.min_abs, budget)
    with budget.preparing(*(work(dataset.matrix) if work else MemoryForWork(0, 0, "reading the labels"))):
        yield Prepared(dataset, data.labels_of(dataset.cells), budget)


def _dataset(data: OpenData, embedding: str | None, dimensions: Dimensions, budget: Budget) -> Dataset:
    request = data.request
    cells = data.source.cells
    is_table = data.source.gather is not None
    not_dimensions = set[Column]()
    if is_table:
        not_dimensions.update(request.reserved(cells), request.passed_columns(cells))
        not_dimensions.update(columns_named(cells, request.key_column) if request.key_column else ())
    key_columns = KeyColumns(cells, not_dimensions, budget)
    in_metadata = {column.name for column in request.metadata.columns} if request.metadata else ()
    try:
        return choose_dimensions(data.source, embedding, dimensions, key_columns, in_metadata, budget)
    except InputError:
        for key in request.keys if is_table else ():
            request.find(cells, key)  # a misspelt key, if there is one, is why a column was left over
        raise
