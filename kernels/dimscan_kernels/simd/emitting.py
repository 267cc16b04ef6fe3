"""What the intrinsics of this folder share."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import extending
from numba.core import cgutils

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)


def array_fields(context: Any, builder: Any, array_type: Any, array: Any = None) -> Any:
    """The fields of an array, such as `data` and `nitems`; those of a blank one if none is given."""
    return cgutils.create_struct_proxy(array_type)(context, builder, value=array)


def unchecked_address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(array_fields(context, builder, array_type, array).data, [index])


def address_of(context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int = 1) -> Any:
    """Of `count` elements from a flat index on. Under `NUMBA_BOUNDSCHECK`, they must all lie in the array."""
    if numba.config.BOUNDSCHECK:
        length = array_fields(context, builder, array_type, array).nitems
        for element in (index, builder.add(index, INT64(count - 1))):
            cgutils.do_boundscheck(context, builder, element, length)
    return unchecked_address(context, builder, array_type, array, index)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's own intrinsic functions."""
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=function_type), arguments)


def emit_prefetch(builder: Any, address: Any) -> None:
    pointer = builder.bitcast(address, ir.IntType(8).as_pointer())
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT32(0), INT32(3), INT32(1))
