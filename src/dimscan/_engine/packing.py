"""Pack label columns into the items that travel through the sort."""

from collections.abc import Sequence

import numpy as np

from dimscan_kernels.arrays import Array, plain
from dimscan_kernels.order.sorting import SortPayload
from dimscan_kernels.order.views import CodeSource
from dimscan_kernels.tally.members import Classes
from dimscan_kernels.tally.membership import ROW_PADDING, Membership
from dimscan_kernels.workload import LabelColumn, Population

from .._inputs.target import Target, sharing_codes


def _n_codes(target: Target) -> int:
    """How many codes the cells can have. In a shuffle of whole groups, a cell's code is the number of its group."""
    return target.n_codes if target.recoding is None else len(target.recoding)


def _population(sizes: Array, cells: int) -> Population:
    return Population(Classes.of(sizes, int(cells)), int(cells))


def _label_column(target: Target, source: CodeSource, directions: bool) -> LabelColumn:
    matrix = target.membership
    membership = None
    classes_per_cell = 1
    if matrix is not None:
        row_classes = np.pad(matrix.indices, (0, ROW_PADDING)).astype(np.uint32)
        membership = Membership(matrix.indptr.astype(np.int64), row_classes)
        classes_per_cell = int(np.diff(matrix.indptr).max(initial=1))
    split = target.halves
    pairs = zip(split.sizes, split.n_cells, strict=True) if split else ()
    return LabelColumn(
        _population(target.sizes, target.n_cells),
        membership,
        classes_per_cell,
        plain(target.codes),  # Dask may deliver arrays unaligned
        source,
        with_directions=directions and not target.shuffled_classes,
        halves=[(_population(sizes[0], cells[0]), _population(sizes[1], cells[1])) for sizes, cells in pairs],
        half_words=list(plain(split.words)) if split else (),
        recoding=None if target.recoding is None else CodeSource.of_rows(plain(target.recoding)),
    )


def _bit_field(target: Target, shift: int, width: int) -> CodeSource:
    return CodeSource(np.empty(0, target.codes.dtype), shift, (1 << width) - 1)


def pack(targets: Sequence[Target], directions: bool) -> tuple[SortPayload, list[LabelColumn]]:
    """One label column travels as its codes, several as bit fields or, where those do not do, as the row's number."""
    has_halves = any(target.halves for target in targets)
    if len(targets) == 1 and not has_halves:
        (target,) = targets
        column = _label_column(target, _bit_field(target, 0, 8 * target.codes.itemsize), directions)
        return SortPayload(column.codes, (_n_codes(target) - 1).bit_length(), target.n_cells), [column]
    cells = len(targets[0].codes)
    carried = sharing_codes(targets)
    widths = [_n_codes(target).bit_length() for target in carried.values()]
    item_bits = sum(widths)
    if item_bits <= 32 and not has_halves:
        narrow = item_bits <= 16 and all(target.codes.itemsize == 2 for target in targets)
        items: Array = np.zeros(cells, np.uint16 if narrow else np.uint32)
        sources = [_bit_field(target, sum(widths[:i]), widths[i]) for i, target in enumerate(carried.values())]
        for target, source in zip(carried.values(), sources, strict=True):
            items |= (target.codes & source.mask).astype(items.dtype, copy=False) << source.shift
    else:
        items = np.arange(cells, dtype=np.uint32)
        item_bits = cells.bit_length()
        sources = [CodeSource.of_rows(plain(target.codes)) for target in carried.values()]
    used = max(target.n_cells for target in targets)
    if used < cells:
        anywhere = np.logical_or.reduce([target.scored for target in carried.values()])
        items[~anywhere] = np.iinfo(items.dtype).max
        used = int(anywhere.sum())
    source_of = dict(zip(carried, sources, strict=True))
    columns = [_label_column(target, source_of[id(target.codes)], directions) for target in targets]
    return SortPayload(items, item_bits, used), columns
