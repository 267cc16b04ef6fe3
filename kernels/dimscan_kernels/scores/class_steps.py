"""The steps that score one view of a sorted column: one label column, and one sign where signs are split."""

import math

import numpy as np

from ..intrinsics import greatest
from ..jit import Array, helper, routine
from .best_cut import best_cut
from .bins import binned_score, key_at, place_bins
from .entropy import whole_entropy
from .keys import bits_of, count_below, key_of, run_end, value_of
from .layout import ASC, AUROC, BMMI, SMI, SPN, Columns, Request, Results, Scratch, Targets
from .members import Column, Zeros, list_members, tally, tie_spread
from .rank_scores import neighbour_score, rank_sum_scores
from .sort_steps import share, total

MEASURE, SELECT, TALLY, LIST, SCORE = range(5)
CLASS_STEPS = 5


@helper
def _select(keys: Array, items: Array, codes: Array, flip: int, to_keys: Array, to_codes: Array) -> int:
    """Count the labelled cells and copy as many as there is room for; backwards and complemented if `flip` is -1."""
    unlabelled, size, kept = np.iinfo(codes.dtype).max, len(keys), 0
    for step in range(size):
        i = np.uint64(size - 1 - step if flip else step)
        code = codes[items[i]] if len(codes) else items[i]
        if kept < len(to_keys):
            to_keys[np.uint64(kept)], to_codes[np.uint64(kept)] = keys[i] ^ flip, code
        kept += (code != unlabelled) | (len(codes) == 0)
    return kept


@helper
def _group_boundary(keys: Array, index: int) -> int:
    return run_end(keys, index - 1) if index else 0


@routine
def class_step(
    step: int,
    column: int,
    slot: int,
    part: int,
    columns: Columns,
    targets: Targets,
    request: Request,
    scratch: Scratch,
    results: Results,
) -> None:
    view, step = step // CLASS_STEPS, step % CLASS_STEPS
    target, sign = view // request.signs, view % request.signs
    flip, cells, kind = -sign, targets.cells[target], columns.kind
    keys = scratch.keys[slot, : total(scratch.kept[slot])]
    codes = scratch.items[slot, : len(keys)]
    selected, zero_key = scratch.selected[slot], key_of(0, kind)
    parts = len(selected)
    if request.signs == 2:
        low, high = (0, count_below(keys, zero_key)) if flip else (count_below(keys, zero_key + 1), len(keys))
        keys, codes = keys[low:high], codes[low:high]
    if request.signs == 2 or len(targets.cells) > 1:
        # The column's own storage is free once it is sorted, and takes the view.
        view_keys, view_codes = columns.bits[columns.starts[column] :], scratch.spare_items[slot]
        if step <= SELECT:
            low, high = share(len(keys), parts - 1 - part if flip else part, parts)
            if step == MEASURE and (parts == 1 or cells == targets.used):
                selected[part] = high - low
            else:
                start = total(selected[:part]) if step == SELECT else 0
                room = view_keys[start : start + (selected[part] if step == SELECT else 0)]
                lookup = targets.codes[target]
                selected[part] = _select(keys[low:high], codes[low:high], lookup, flip, room, view_codes[start:])
            return
        keys, codes = view_keys[: total(selected)], view_codes[: total(selected)]
    if step <= SELECT:
        return
    if len(keys) and not (math.isfinite(value_of(keys[0], kind, flip)) and math.isfinite(value_of(keys[-1], kind, flip))):
        results.not_finite[column, target] = True
        return

    zero_key ^= flip
    below, unlisted = count_below(keys, zero_key), cells - len(keys)
    ordered = Column(keys, below, below + unlisted, cells)
    first_class, last_class = targets.class_starts[target], targets.class_starts[target + 1]
    list_starts, sizes = targets.list_starts[first_class:last_class], targets.sizes[first_class:last_class]
    members, bin_ends = scratch.members[slot], scratch.bin_ends[slot]
    start, stop = share(len(keys), part, parts)
    start, stop = _group_boundary(keys, start), _group_boundary(keys, stop)
    if step == TALLY and part + 1 < parts:
        tally(codes[start:stop], targets.row_starts, targets.row_classes, scratch.counts[slot, part, : len(sizes)])
    elif step == LIST:
        cursors, excess, spread, widest = scratch.cursors[slot, part], scratch.tie_excess[slot, part], 0.0, 1
        for c in range(len(sizes)):
            cursors[c], excess[c] = list_starts[c], 0
            for earlier in range(part):
                cursors[c] += scratch.counts[slot, earlier, c]
        while start < stop:
            end = below if start < below < stop else stop
            position = start + (unlisted if start >= below else 0)
            own_spread, own_widest = list_members(
                keys[start:end], codes[start:end], position, targets.row_starts, targets.row_classes, cursors, excess, members
            )
            start, spread, widest = end, spread + own_spread, greatest(widest, own_widest)
        scratch.spreads[slot, part], scratch.widest_ties[slot, part] = spread, widest
        if request.smi and part + 1 == parts:
            place_bins(ordered, zero_key, kind, flip, columns.n_bins[column], request.quantile, bin_ends)
    elif step == SCORE:
        spread, widest = tie_spread(float(below), float(below + unlisted)), 1
        for other in range(parts):
            spread += scratch.spreads[slot, other]
            widest = greatest(widest, scratch.widest_ties[slot, other])
        start, stop = share(list_starts[-1] + sizes[-1] + 1, part, parts)
        row = column * request.signs + sign
        for c in range(len(sizes)):
            size, out = sizes[c], first_class + c
            if not (start <= list_starts[c] + size // 2 < stop and 0 < size < cells):
                continue
            listed = members[list_starts[c] : scratch.cursors[slot, parts - 1, c]]
            place = count_below(listed, 2 * below) if unlisted else 0
            zeros = Zeros(size - len(listed), place)
            whole = whole_entropy(size, cells)
            smi, spn, bmmi, asc, auroc, lower, upper = 0.0, 0.0, 0.0, 0.0, 0.5, 0, 0
            if spread > 0:  # not constant
                tie_excess = total(scratch.tie_excess[slot, :, c])
                asc, auroc = rank_sum_scores(listed, zeros, ordered, tie_excess, spread)
                if request.spn and size > 1:
                    spn = neighbour_score(listed, zeros, ordered, widest)
                if request.smi:
                    smi = binned_score(listed, zeros, ordered, whole, bin_ends)
                if request.bmmi:
                    bmmi, cut = best_cut(listed, zeros, ordered, whole)
                    lower = bits_of(key_at(ordered, zero_key, cut - 1) ^ flip, kind)
                    upper = bits_of(key_at(ordered, zero_key, cut) ^ flip, kind)
            scores = results.scores
            scores[SMI, row, out], scores[BMMI, row, out] = smi, bmmi
            scores[SPN, row, out] = spn if size > 1 else np.nan
            scores[ASC, row, out], scores[AUROC, row, out] = asc, auroc
            results.beside_cut[0, row, out], results.beside_cut[1, row, out] = lower, upper
