"""A Numba type for `WIDTH` numbers that are computed on at once, as one LLVM vector.

Code on lanes reads like scalar code, and a scalar operand stands for that value in every lane. LLVM splits the vector
into the CPU's own registers, so nothing depends on its loop vectoriser, nor on a particular instruction set.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from .emitting import INT32, INT64, address_of, call_llvm, intrinsic

WIDTH = 16
Lanes = Any  # for annotations: Python never holds one


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        self.element = element
        self.vector = ir.VectorType(ir.DoubleType() if element == types.float64 else INT64, WIDTH)
        super().__init__(f"lanes({element})")


register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))
_FLOATS = _LanesType(types.float64)
_INTEGERS = _LanesType(types.int64)


def _spread(context: Any, builder: Any, lanes: Any, kinds: Any, values: Any) -> list[Any]:
    """The values as vectors, with scalars repeated."""
    vectors = []
    for kind, value in zip(kinds, values, strict=True):
        if not isinstance(kind, _LanesType):
            blank = lanes.vector(ir.Undefined)
            first = builder.insert_element(blank, context.cast(builder, value, kind, lanes.element), INT32(0))
            value = builder.shuffle_vector(first, blank, ir.VectorType(INT32, WIDTH)(None))
        vectors.append(value)
    return vectors


def _define_operator(function: Any, on_floats: str | None, on_integers: str | None) -> None:
    def result_type(left: Any, right: Any) -> Any:
        return next((kind for kind in (left, right) if isinstance(kind, _LanesType)), None)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit = getattr(builder, str(on_floats if signature.return_type == _FLOATS else on_integers))
        return emit(*_spread(context, builder, signature.return_type, signature.args, args))

    type_callable(function)(lambda _: result_type)
    for operands in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(function, *operands)(generate)


_define_operator(operator.add, "fadd", "add")
_define_operator(operator.sub, "fsub", "sub")
_define_operator(operator.mul, "fmul", "mul")
_define_operator(operator.truediv, "fdiv", None)
_define_operator(operator.or_, None, "or_")
_define_operator(operator.lshift, None, "shl")
_define_operator(operator.rshift, None, "lshr")  # brings in zeros


def _on_floats(result: Any, emit: Callable[..., Any], *kinds: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *_spread(context, builder, _FLOATS, signature.args, args))

    return result(*map(types.unliteral, kinds)), generate


@intrinsic
def repeat(typing_context: Any, value: Any) -> Any:
    return _on_floats(_FLOATS, lambda _, vector: vector, value)


@intrinsic
def multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the CPU can. Nothing else is ever fused, since bin edges must match NumPy's bits."""

    def emit(builder: Any, *args: Any) -> Any:
        return call_llvm(builder, f"llvm.fmuladd.v{WIDTH}f64", _FLOATS.vector, *args)

    return _on_floats(_FLOATS, emit, a, b, c)


@intrinsic
def maximum(typing_context: Any, a: Any, b: Any) -> Any:
    """The greater of the two; b where either is NaN."""
    return _on_floats(_FLOATS, lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y), a, b)


@intrinsic
def minimum(typing_context: Any, a: Any, b: Any) -> Any:
    """The lesser of the two; b where either is NaN."""
    return _on_floats(_FLOATS, lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y), a, b)


@intrinsic
def where_less(typing_context: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` where a < b; `otherwise` elsewhere, which includes where either is NaN."""

    def emit(builder: Any, x: Any, y: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", x, y), *choices)

    return _on_floats(_FLOATS, emit, a, b, then, otherwise)


@intrinsic
def lanes_less(typing_context: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which a < b."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<", x, y), ir.IntType(WIDTH)), INT64)

    return _on_floats(types.int64, emit, a, b)


@intrinsic
def reinterpret(typing_context: Any, lanes: Any) -> Any:
    """The bits of floats as integers, or the reverse."""
    other = _INTEGERS if lanes == _FLOATS else _FLOATS
    return other(lanes), lambda context, builder, signature, args: builder.bitcast(args[0], other.vector)


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    address = address_of(context, builder, kind, array, builder.mul(row, INT64(WIDTH)), WIDTH)
    return builder.bitcast(address, _FLOATS.vector.as_pointer())


@intrinsic
def load(typing_context: Any, array: Any, row: Any) -> Any:
    """A row of a contiguous float64 array, taken as rows of `WIDTH`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=8)

    return _FLOATS(array, types.int64), generate


@intrinsic
def store(typing_context: Any, array: Any, row: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (vector,) = _spread(context, builder, _FLOATS, signature.args[2:], args[2:])
        builder.store(vector, _address(context, builder, array, *args[:2]), align=8)
        return context.get_dummy_value()

    return types.none(array, types.int64, types.unliteral(lanes)), generate
