"""Operations on WINDOW neighbouring integers at once, of kinds that LLVM's loop vectoriser does not find."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from .emitting import INT32, INT64, address_of, intrinsic

WINDOW = 32
REGISTER = 8  # 32-bit lanes in a register


def _window(context: Any, builder: Any, array_type: Any, array: Any, index: Any, size: int = WINDOW) -> Any:
    """The address of `size` elements of a contiguous array, as a vector."""
    vector = ir.VectorType(context.get_data_type(array_type.dtype), size)
    return builder.bitcast(address_of(context, builder, array_type, array, index, size), vector.as_pointer())


def _with_next(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> list[Any]:
    """The window at an index, and the window one element on."""
    return [
        builder.load(_window(context, builder, array_type, array, builder.add(index, INT64(step))), align=1)
        for step in (0, 1)
    ]


def _repeat(builder: Any, vector: Any, value: Any) -> Any:
    first = builder.insert_element(vector(None), builder.trunc(value, vector.element), INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, vector.count)(None))


def _mask(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(WINDOW)), INT64)


def _against_next(comparison: str) -> Callable[..., Any]:
    def compare(typing_context: Any, keys: Any, index: Any, ignored: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            these, following = _with_next(context, builder, keys, *args[:2])
            shift = _repeat(builder, these.type, args[2])
            return _mask(
                builder, builder.icmp_signed(comparison, builder.ashr(these, shift), builder.ashr(following, shift))
            )

        return types.int64(keys, types.int64, types.int64), generate

    return intrinsic(compare)


# Bit i tells how keys[index + i] compares with the key after it, both without their `ignored` lowest bits.
equals_next = _against_next("==")
exceeds_next = _against_next(">")


def _shift(direction: str) -> Callable[..., Any]:
    def shift(typing_context: Any, value: Any, count: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, direction)(args[0], builder.trunc(args[1], args[0].type))

        return value(value, types.int64), generate

    return intrinsic(shift)


# In the value's own width. Numba's operators widen to 64 bits, which halves the lanes of a vectorised loop.
shift_left = _shift("shl")
shift_right = _shift("lshr")


@intrinsic
def order_pairs(typing_context: Any, keys: Any, items: Any, index: Any) -> Any:
    """In the window at an index, swap each pair of keys that is out of order, and its items unless those are None."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        partners = ir.VectorType(INT32, WINDOW)([lane ^ 1 for lane in range(WINDOW)])
        even_lanes = ir.VectorType(ir.IntType(1), WINDOW)([1 - lane % 2 for lane in range(WINDOW)])
        address = _window(context, builder, keys, args[0], args[2])
        these = builder.load(address, align=1)
        other = builder.shuffle_vector(these, these, partners)
        low, high = (builder.select(builder.icmp_signed(order, these, other), these, other) for order in "<>")
        ordered = builder.select(even_lanes, low, high)
        builder.store(ordered, address, align=1)
        if items != types.none:
            address = _window(context, builder, items, args[1], args[2])
            carried = builder.load(address, align=1)
            swapped = builder.shuffle_vector(carried, carried, partners)
            builder.store(builder.select(builder.icmp_signed("==", ordered, these), carried, swapped), address, align=1)
        return context.get_dummy_value()

    return types.none(keys, items, types.int64), generate


@intrinsic
def sums_before(typing_context: Any, counts: Any, index: Any, carry: Any) -> Any:
    """Replace each uint32 in the window by `carry` plus those before it, and return the carry for the next window."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        register = ir.VectorType(INT32, REGISTER)
        lanes = range(REGISTER)

        def pick(vector: Any, sources: list[int]) -> Any:
            """Lane `REGISTER` is 0."""
            return builder.shuffle_vector(vector, register(None), register(sources))

        first = builder.bitcast(_window(context, builder, counts, *args[:2]), register.as_pointer())
        carried = pick(builder.insert_element(register(None), args[2], INT32(0)), [0] * REGISTER)
        for part in range(WINDOW // REGISTER):
            address = builder.gep(first, [INT64(part)])
            counted = running = builder.load(address, align=1)
            for step in (1, 2):
                running = builder.add(running, pick(running, [i - step if i % 4 >= step else REGISTER for i in lanes]))
            running = builder.add(running, pick(running, [3 if i > 3 else REGISTER for i in lanes]))
            builder.store(builder.add(builder.sub(running, counted), carried), address, align=1)
            carried = builder.add(carried, pick(running, [REGISTER - 1] * REGISTER))
        return builder.extract_element(carried, INT32(0))

    return types.uint32(counts, types.int64, types.uint32), generate


@intrinsic
def copy_register(typing_context: Any, source: Any, index: Any, target: Any, place: Any) -> Any:
    """Copy REGISTER uint32 from an index of an array, or as many of one value, to a place in the target."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(source, types.Array):
            values = builder.load(_window(context, builder, source, args[0], args[1], REGISTER), align=1)
        else:
            values = _repeat(builder, ir.VectorType(INT32, REGISTER), args[0])
        builder.store(values, _window(context, builder, target, args[2], args[3], REGISTER), align=1)
        return context.get_dummy_value()

    return types.none(source, types.int64, target, types.int64), generate


@intrinsic
def count_less(typing_context: Any, array: Any, index: Any, bound: Any) -> Any:
    """How many of the WINDOW integers from an index on are less than `bound`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(INT64, WINDOW)
        widen = builder.sext if array.dtype.signed else builder.zext
        values = widen(builder.load(_window(context, builder, array, args[0], args[1]), align=1), vector)
        return builder.ctpop(_mask(builder, builder.icmp_signed("<", values, _repeat(builder, vector, args[2]))))

    return types.int64(array, types.int64, types.int64), generate
