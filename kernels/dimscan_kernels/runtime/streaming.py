"""Stores that go around the cache. They spare reading a line of memory only to overwrite it."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .intrinsics import element_address, intrinsic

LINE = 64  # bytes
_STORE = 16  # bytes at a time, which every CPU can
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


@intrinsic
def stream_line(typing_context: Any, source: Any, first: Any, step: Any, target: Any, place: Any) -> Any:
    """Fill the cache line that begins at `target[place]` with `source[first::step]`."""
    size = target.dtype.bitwidth // 8

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def at(kind: Any, array: Any, index: Any) -> Any:
            if context.enable_boundscheck:
                cgutils.do_boundscheck(
                    context, builder, index, context.make_array(kind)(context, builder, array).nitems
                )
            return element_address(context, builder, kind, array, index)

        vector = ir.VectorType(context.get_data_type(target.dtype), _STORE // size)
        for start in range(0, LINE // size, vector.count):
            values = vector(None)
            for i in range(vector.count):
                index = builder.add(args[1], builder.mul(args[2], _INT64(start + i)))
                value = context.unpack_value(builder, source.dtype, at(source, args[0], index))
                value = context.cast(builder, value, source.dtype, target.dtype)
                values = builder.insert_element(values, value, _INT32(i))
            address = builder.bitcast(at(target, args[3], builder.add(args[4], _INT64(start))), vector.as_pointer())
            store = builder.store(values, address, align=_STORE)
            store.set_metadata("nontemporal", builder.module.add_metadata([_INT32(1)]))
        return context.get_dummy_value()

    return types.none(source, types.int64, types.int64, target, types.int64), generate


@intrinsic
def end_streaming(typing_context: Any) -> Any:
    """Until this, other threads may not see what was streamed."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.fence("seq_cst")
        return context.get_dummy_value()

    return types.none(), generate
