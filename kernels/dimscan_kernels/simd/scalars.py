"""Single LLVM operations that Numba does not expose. All are portable across CPUs."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from .emitting import INT64, array_fields, emit_prefetch, intrinsic, unchecked_address


def _reinterpret(source: Any, result: Any) -> Callable[..., Any]:
    def reinterpret(typing_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.bitcast(args[0], context.get_value_type(result))

        return result(source), generate

    return intrinsic(reinterpret)


float64_from_bits = _reinterpret(types.int64, types.float64)
float32_from_bits = _reinterpret(types.int32, types.float32)
float64_bits = _reinterpret(types.float64, types.int64)
float32_bits = _reinterpret(types.float32, types.int32)


@intrinsic
def bit_length(typing_context: Any, value: Any) -> Any:
    """The bits needed to hold `value`, read as unsigned."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(INT64(64), builder.ctlz(args[0], ir.IntType(1)(0)))

    return types.int64(types.int64), generate


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    def operation(typing_context: Any, a: Any, b: Any) -> Any:
        common = a if a == b else typing_context.unify_pairs(types.unliteral(a), types.unliteral(b))

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(builder, *args)

        return common(common, common), generate

    return intrinsic(operation)


def _pick(comparison: str) -> Callable[[Any, Any, Any], Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        compare = builder.icmp_signed if isinstance(a.type, ir.IntType) else builder.fcmp_ordered
        return builder.select(compare(comparison, a, b), a, b)

    return emit


# One instruction each, where the built-ins compile a function per call signature. For signed integers and floats.
least = _binary(_pick("<"))
greatest = _binary(_pick(">"))


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading the element at a flat index. An index out of range is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit_prefetch(builder, unchecked_address(context, builder, array, *args))
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


@intrinsic
def local_array(typing_context: Any, size: Any, dtype: Any) -> Any:
    """An uninitialised array of constant size on the calling function's stack."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_data_type(array_type.dtype)
        with builder.goto_entry_block():
            data = builder.alloca(ir.ArrayType(element, size.literal_value))
        data.align = 64
        array = array_fields(context, builder, array_type)
        array.data = builder.bitcast(data, element.as_pointer())
        array.nitems = INT64(size.literal_value)
        array.itemsize = INT64(array_type.dtype.bitwidth // 8)
        array.shape = builder.insert_value(array.shape, array.nitems, 0)
        array.strides = builder.insert_value(array.strides, array.itemsize, 0)
        return array._getvalue()  # as in Numba's guide to extending it

    return array_type(size, dtype), generate


@intrinsic
def borrowed(typing_context: Any, given: Any) -> Any:
    """The same array, or tuple of arrays, without the reference count that Numba updates for each slice and each call.

    That is safe for a kernel's arguments, since Python holds them until the kernel returns.
    """

    def uncounted(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            fields = array_fields(context, builder, kind, value)
            fields.meminfo = fields.meminfo.type(None)
            return fields._getvalue()
        for i, field_kind in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
            field = uncounted(context, builder, field_kind, builder.extract_value(value, i))
            value = builder.insert_value(value, field, i)
        return value

    return given(given), lambda context, builder, signature, args: uncounted(context, builder, given, args[0])


@intrinsic
def largest_of(typing_context: Any, array: Any) -> Any:
    """The largest value of an integer array's type. `np.iinfo` compiles two functions for each."""
    return array.dtype(array), lambda context, *_: context.get_constant(array.dtype, array.dtype.maxval)


@intrinsic
def item_bytes(typing_context: Any, array: Any) -> Any:
    """`array.itemsize` as a constant, by which a loop can divide for nothing."""
    size = 1 if array.dtype == types.boolean else array.dtype.bitwidth // 8
    return types.int64(array), lambda *_: INT64(size)


@intrinsic
def wide(typing_context: Any, value: Any) -> Any:
    """An integer as a plain int64. A helper is compiled anew for each narrower type."""
    return types.int64(types.int64), lambda context, builder, signature, args: args[0]
