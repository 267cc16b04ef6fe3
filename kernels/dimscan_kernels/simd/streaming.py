"""Stores that go around the cache. They spare reading a line of memory only to overwrite it."""

import platform
from typing import Any

from llvmlite import ir
from numba import types

from .emitting import INT32, INT64, address_of, call_llvm, intrinsic

LINE = 64  # bytes
_STORE = 16  # bytes at a time, which every CPU can
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


@intrinsic
def stream_line(typing_context: Any, source: Any, first: Any, step: Any, target: Any, place: Any) -> Any:
    """Fill the cache line that begins at `target[place]` with `source[first::step]`."""
    size = target.dtype.bitwidth // 8
    is_signed = getattr(source.dtype, "signed", False)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(target.dtype), _STORE // size)
        for start in range(0, LINE // size, vector.count):
            values = vector(None)
            for i in range(vector.count):
                index = builder.add(args[1], builder.mul(args[2], INT64(start + i)))
                value = builder.load(address_of(context, builder, source, args[0], index))
                value = (builder.sext if is_signed else builder.zext)(value, vector.element)
                values = builder.insert_element(values, value, INT32(i))
            address = address_of(context, builder, target, args[3], builder.add(args[4], INT64(start)), vector.count)
            store = builder.store(values, builder.bitcast(address, vector.as_pointer()), align=_STORE)
            store.set_metadata("nontemporal", builder.module.add_metadata([INT32(1)]))
        return context.get_dummy_value()

    return types.none(source, types.int64, types.int64, target, types.int64), generate


@intrinsic
def end_streaming(typing_context: Any) -> Any:
    """Until this, other threads may not see what was streamed."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if _IS_X86:  # where LLVM may make an ordinary fence of an instruction that does not order these stores
            call_llvm(builder, "llvm.x86.sse.sfence", ir.VoidType())
        else:
            builder.fence("seq_cst")
        return context.get_dummy_value()

    return types.none(), generate
