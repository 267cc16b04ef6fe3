"""Pack label columns into the items that travel through the sort."""

from collections.abc import Sequence

import numpy as np

from dimscan_kernels.arrays import Array, plain
from dimscan_kernels.order.sorting import Cargo
from dimscan_kernels.order.views import Field
from dimscan_kernels.tally.members import Classes
from dimscan_kernels.tally.membership import ROW_PADDING, Membership
from dimscan_kernels.workload import LabelColumn, Population

from .._inputs.target import Target


def _n_codes(target: Target) -> int:
    return len(target.sizes) if target.membership is None else int(target.membership.shape[0])


def _population(sizes: Array, cells: int) -> Population:
    return Population(Classes.of(sizes, int(cells)), int(cells))


def _label_column(target: Target, field: Field, *, directions: bool, by_row: bool = False) -> LabelColumn:
    rows, codes, split = target.membership, plain(target.codes), target.halves  # Dask may deliver arrays unaligned
    if rows is not None:
        rows = Membership(rows.indptr.astype(np.int64), np.pad(rows.indices, (0, ROW_PADDING)).astype(np.uint32))
    pairs = zip(split.sizes, split.n_cells, strict=True) if split else ()
    return LabelColumn(
        _population(target.sizes, target.n_cells),
        rows,
        codes,
        field,
        codes if by_row else None,
        in_detail=directions and not target.shuffled_classes,
        halves=[(_population(sizes[0], cells[0]), _population(sizes[1], cells[1])) for sizes, cells in pairs],
        half_words=list(plain(split.words)) if split else (),
    )


def _whole_item(target: Target) -> Field:
    return Field(0, (1 << 8 * target.codes.itemsize) - 1)


def pack(targets: Sequence[Target], directions: bool) -> tuple[Cargo, list[LabelColumn]]:
    """One label column travels as its codes, several as bit fields or, where those do not do, as the row's number."""
    has_halves = any(target.halves for target in targets)
    if len(targets) == 1 and not has_halves:
        (target,) = targets
        cargo = Cargo(plain(target.codes), (_n_codes(target) - 1).bit_length(), target.n_cells)
        return cargo, [_label_column(target, _whole_item(target), directions=directions)]
    cells, widths = len(targets[0].codes), [_n_codes(target).bit_length() for target in targets]
    if (item_bits := sum(widths)) <= 32 and not has_halves:
        narrow = item_bits <= 16 and all(target.codes.itemsize == 2 for target in targets)
        items: Array = np.zeros(cells, np.uint16 if narrow else np.uint32)
        fields = [Field(sum(widths[:i]), (1 << width) - 1) for i, width in enumerate(widths)]
        for target, (shift, mask) in zip(targets, fields, strict=True):
            items |= (target.codes & mask).astype(items.dtype, copy=False) << shift
        columns = [_label_column(*own, directions=directions) for own in zip(targets, fields, strict=True)]
    else:
        items, item_bits = np.arange(cells, dtype=np.uint32), cells.bit_length()
        columns = [_label_column(target, _whole_item(target), directions=directions, by_row=True) for target in targets]
    used = max(target.n_cells for target in targets)
    if used < cells:
        anywhere = np.logical_or.reduce([target.scored for target in targets])
        items[~anywhere], used = np.iinfo(items.dtype).max, int(anywhere.sum())
    return Cargo(items, item_bits, used), columns
