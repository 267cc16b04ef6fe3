"""Pack label columns into the arrays that the kernels take."""

from collections.abc import Sequence

import numpy as np

from dimscan_kernels.scores.layout import Targets
from dimscan_kernels.scores.membership import ROW_PADDING

from .._inputs.target import Target


def share_a_sort(targets: Sequence[Target]) -> list[list[int]]:
    """Group the label columns that one sort can serve: all, except that a 0/1 matrix with overlaps goes alone."""
    together = [i for i, target in enumerate(targets) if target.membership is None]
    return [*([together] if together else []), *([i] for i in range(len(targets)) if i not in together)]


def pack(targets: Sequence[Target]) -> Targets:
    first = targets[0]
    items, codes, used = first.codes, np.zeros((len(targets), 0), np.uint16), first.n_cells
    item_bits = ((len(first.sizes) if first.membership is None else first.membership.shape[0]) - 1).bit_length()
    fields = np.array([[0, np.iinfo(items.dtype).max]], np.int64)
    row_starts, row_classes = np.zeros(0, np.int64), np.zeros(0, np.uint32)
    if len(targets) > 1:
        widths = np.array([len(target.sizes).bit_length() for target in targets], np.int64)
        fields, item_bits = np.column_stack([widths.cumsum() - widths, (1 << widths) - 1]), int(widths.sum())
        if item_bits <= 32:
            items = np.zeros(len(items), np.uint16 if item_bits <= 16 else np.uint32)
            for target, (shift, mask) in zip(targets, fields.tolist(), strict=True):
                items |= (target.codes & mask).astype(items.dtype) << shift
        else:
            items, item_bits = np.arange(len(items), dtype=np.uint32), len(items).bit_length()
            codes = np.empty((len(targets), len(items)), np.result_type(*(target.codes for target in targets)))
            for row, target, (_, mask) in zip(codes, targets, fields.tolist(), strict=True):
                np.bitwise_and(target.codes, mask, out=row)
        anywhere = np.logical_or.reduce([target.scored for target in targets])
        items[~anywhere], used = np.iinfo(items.dtype).max, int(anywhere.sum())
    elif first.membership is not None:
        row_starts = first.membership.indptr.astype(np.int64)
        row_classes = np.pad(first.membership.indices, (0, ROW_PADDING)).astype(np.uint32)
    return Targets(
        items=items,
        codes=codes,
        fields=fields,
        row_starts=row_starts,
        row_classes=row_classes,
        cells=np.array([target.n_cells for target in targets], np.int64),
        class_starts=np.cumsum([0, *(len(target.sizes) for target in targets)], dtype=np.int64),
        sizes=np.concatenate([target.sizes for target in targets], dtype=np.int64),
        list_starts=np.concatenate([target.sizes.cumsum() - target.sizes for target in targets], dtype=np.int64),
        used=used,
        item_bits=item_bits,
    )
