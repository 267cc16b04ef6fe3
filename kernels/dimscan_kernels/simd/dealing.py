"""The inner loop of every counting sort: move each value to the cursor of its pile."""

from typing import Any

from numba import types
from numba.core import cgutils

from .emitting import INT64, address_of, array_fields, emit_prefetch, intrinsic, unchecked_address

_HAND = 8
_PILE_AHEAD = 16


@intrinsic
def deal(typing_context: Any, digits: Any, pile_of: Any, cursors: Any, sources: Any, targets: Any, ahead: Any) -> Any:
    """For each i, with p = pile_of[digits[i]]: `target[cursors[p]] = source[i]` for each pair, then `cursors[p] += 1`.

    `pile_of` may be None. For data that is not in cache, `ahead` is an array to prefetch at i, and the piles are
    prefetched too; else it is None. Values go eight at a time: in a plain loop each load of a cursor waits for the
    stores before it, which takes twice as long.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def at(kind: Any, array: Any, offset: Any) -> Any:
            return address_of(context, builder, kind, array, builder.zext(offset, INT64))

        def one_hand(first: Any, size: int) -> None:
            offsets = [builder.add(first, INT64(i)) for i in range(size)]
            piles = [builder.load(at(digits, args[0], offset)) for offset in offsets]
            if pile_of != types.none:
                piles = [builder.load(at(pile_of, args[1], pile)) for pile in piles]
            if ahead != types.none:
                emit_prefetch(builder, unchecked_address(context, builder, ahead, args[5], first))
            places = []
            for pile in piles:
                places.append(builder.load(cursor := at(cursors, args[2], pile)))
                builder.store(builder.add(places[-1], places[-1].type(1)), cursor)
            for pair, (source, target) in enumerate(zip(sources, targets, strict=True)):
                values = [builder.load(at(source, builder.extract_value(args[3], pair), offset)) for offset in offsets]
                for value, place in zip(values, places, strict=True):
                    builder.store(value, address := at(target, builder.extract_value(args[4], pair), place))
                    if ahead != types.none:
                        emit_prefetch(builder, builder.gep(address, [INT64(_PILE_AHEAD)]))

        count = array_fields(context, builder, digits, args[0]).nitems
        whole = builder.and_(count, INT64(-_HAND))
        for start, stop, size in ((INT64(0), whole, _HAND), (whole, count, 1)):
            with cgutils.for_range_slice(builder, start, stop, INT64(size)) as (first, _):
                one_hand(first, size)
        return context.get_dummy_value()

    return types.none(digits, pile_of, cursors, sources, targets, ahead), generate
