"""The steps that score one view of a sorted column: one label column, and one sign where signs are split."""

import math

import numpy as np

from ..arrays import Array
from ..intrinsics import greatest, least
from ..jit import helper, merged, routine
from .best_cut import best_cut
from .bins import binned_score, key_at, place_bins
from .entropy import whole_entropy
from .keys import bits_of, count_below, run_end, value_of
from .layout import (
    ASC,
    AUROC,
    BMMI,
    COUNTS,
    CURSORS,
    ENDS,
    EXCESS,
    PAIRS,
    SEEN,
    SHARES,
    SMI,
    SPN,
    TALLIES,
    Columns,
    Request,
    Results,
    Scratch,
    Targets,
)
from .members import Column, Zeros, list_members, tie_spread
from .membership import Membership, tally
from .rank_scores import neighbour_score, rank_sum_scores
from .sort_steps import UNLISTED_KEY, share, total
from .ties import Ties
from .views import look_up, select

MEASURE, SELECT, TALLY, LIST, SCORE = range(5)
CLASS_STEPS = 5


@helper
def _whole_groups(keys: Array, part: int, parts: int) -> tuple[int, int]:
    """A part's share of the keys, moved to the boundaries of tie groups."""
    start, stop = share(len(keys), part, parts)
    return run_end(keys, start - 1) if start else 0, run_end(keys, stop - 1) if stop else 0


@merged
def _list_part(
    ordered: Column,
    codes: Array,
    part: int,
    list_starts: Array,
    membership: Membership,
    integers: Array,
    reals: Array,
    members: Array,
) -> float:
    """`integers` and `reals` have the rows of all parts."""
    keys, below, unlisted, own = ordered.keys, ordered.zero_start, ordered.zero_end - ordered.zero_start, integers[part]
    ties = Ties(
        reals[part, PAIRS], own[EXCESS], reals[part, SHARES], own[ENDS], own[COUNTS, : len(list_starts)], own[SEEN]
    )
    for c in range(len(list_starts)):
        own[CURSORS, c] = list_starts[c] + total(integers[:part, TALLIES, c])
        ties.pairs[c], ties.excess[c], ties.shares[c], ties.ends[c], ties.counts[c] = 0.0, 0, 0.0, 0, 0
    start, stop = _whole_groups(keys, part, len(integers))
    spread, gap = 0.0, below if unlisted else 0
    for first, last, offset in ((0, gap, 0), (gap, len(keys), gap + unlisted)):  # either side of the unlisted zeros
        low, high = greatest(start, first) - first, least(stop, last) - first
        if low < high:
            spread += list_members(
                keys[first:last], codes[first:last], low, high, offset, membership, ties, own[CURSORS], members
            )
    return spread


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
    selected, zero_key = scratch.selected[slot], scratch.notes[slot, UNLISTED_KEY]
    parts = len(selected)
    if request.signs == 2:
        low, high = (0, count_below(keys, zero_key)) if flip else (count_below(keys, zero_key + 1), len(keys))
        keys, codes = keys[low:high], codes[low:high]
    copied, lookup, field = flip != 0 or cells < targets.used, targets.codes[target], targets.fields[target]
    # Wide fields are read as the cells are listed, which spares a pass through memory.
    in_place = not copied and not len(lookup) and (len(targets.cells) == 1 or codes.itemsize == 4)
    shift, mask = (field[0], field[1]) if in_place and len(targets.cells) > 1 else (0, -1)
    if not in_place:
        # The column's own storage is free once it is sorted, and takes the view.
        view_keys, view_codes = columns.bits[columns.starts[column] :], scratch.spare_items[slot]
        if step <= SELECT:
            low, high = share(len(keys), parts - 1 - part if flip else part, parts)
            if step == MEASURE and (parts == 1 or cells == targets.used):
                selected[part] = high - low
            else:
                start = total(selected[:part]) if step == SELECT else 0
                room = view_keys[start : start + (selected[part] if step == SELECT else 0)]
                if copied:
                    selected[part] = select(
                        keys[low:high], codes[low:high], lookup, field, flip, room, view_codes[start:]
                    )
                else:
                    look_up(codes[low:high], lookup, field, view_codes[start:])
            return
        keys, codes = view_keys[: total(selected)] if copied else keys, view_codes[: total(selected)]
    if step <= SELECT:
        return
    zero_key ^= flip
    below, unlisted = count_below(keys, zero_key), cells - len(keys)
    ordered, membership = (
        Column(keys, below, below + unlisted, cells),
        Membership(shift, mask, targets.row_starts, targets.row_classes),
    )
    for end in range(2):
        if not math.isfinite(value_of(key_at(ordered, zero_key, end * (cells - 1)), kind, flip)):
            results.not_finite[column, target] = True
            return
    first_class, last_class = targets.class_starts[target], targets.class_starts[target + 1]
    list_starts, sizes = targets.list_starts[first_class:last_class], targets.sizes[first_class:last_class]
    members, bin_ends, integers, reals = (
        scratch.members[slot],
        scratch.bin_ends[slot],
        scratch.class_integers[slot],
        scratch.class_reals[slot],
    )
    if step == TALLY and part + 1 < parts:
        for c in range(len(sizes)):
            integers[part, TALLIES, c] = 0
        start, stop = _whole_groups(keys, part, parts)
        tally(codes[start:stop], membership, integers[part, TALLIES])
    elif step == LIST:
        scratch.spreads[slot, part] = _list_part(
            ordered, codes, part, list_starts, membership, integers, reals, members
        )
        if request.smi and part + 1 == parts:
            place_bins(ordered, zero_key, kind, flip, columns.n_bins[column], request.quantile, bin_ends)
    elif step == SCORE:
        spread = tie_spread(float(below), float(below + unlisted)) + total(scratch.spreads[slot])
        start, stop = share(list_starts[-1] + sizes[-1] + 1, part, parts)
        row, scores = column * request.signs + sign, results.scores
        for c in range(len(sizes)):
            size, out = sizes[c], first_class + c
            if not (start <= list_starts[c] + size // 2 < stop and 0 < size < cells):
                continue
            listed = members[list_starts[c] : integers[parts - 1, CURSORS, c]]
            zeros = Zeros(size - len(listed), count_below(listed, 2 * below) if unlisted else 0)
            whole = whole_entropy(size, cells)
            smi, spn, bmmi, asc, auroc, lower, upper = 0.0, 0.0, 0.0, 0.0, 0.5, 0, 0
            if spread > 0:  # not constant
                asc, auroc = rank_sum_scores(listed, zeros, ordered, total(integers[:, EXCESS, c]), spread)
                if request.spn and size > 1:
                    spn = neighbour_score(listed, zeros, ordered, total(reals[:, PAIRS, c]))
                if request.smi:
                    smi = binned_score(listed, zeros, ordered, whole, bin_ends)
                if request.bmmi:
                    bmmi, cut = best_cut(listed, zeros, ordered, whole)
                    lower = bits_of(key_at(ordered, zero_key, cut - 1) ^ flip, kind)
                    upper = bits_of(key_at(ordered, zero_key, cut) ^ flip, kind)
            scores[SMI, row, out], scores[BMMI, row, out] = smi, bmmi
            scores[SPN, row, out] = spn if size > 1 else np.nan
            scores[ASC, row, out], scores[AUROC, row, out] = asc, auroc
            results.beside_cut[0, row, out], results.beside_cut[1, row, out] = lower, upper
