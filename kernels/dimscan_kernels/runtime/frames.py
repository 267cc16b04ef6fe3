"""How a stage gets its arguments, whatever their types, through one kind of entry point.

A *frame* is a row of int64: the address of the entry point, the frame's length, and a word for each integer, float and
array in the arguments. `flatten` makes those words and, from the same values, the *kinds* for which the entry point is
compiled. So an address can only ever be called with the types that it was made for.
"""

import struct
from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.np.arrayobj import populate_array

from .compiler import OptimisedOnce, translate
from .intrinsics import element_address, intrinsic

ENTRY, LENGTH, HEAD = 0, 1, 2  # the words of a frame that come before its arguments
_INT64 = ir.IntType(64)
_layout = attrgetter("dtype", "ndim", "flags.c_contiguous", "flags.aligned")
# An array's word is its `id`. After Python's own header, NumPy's ABI has these words; the last two point to lists.
_DATA, _SHAPE = object.__basicsize__ // 8, object.__basicsize__ // 8 + 2


class Task(NamedTuple):
    """What one call of a stage is to do."""

    column: int  # or whatever else the work is divided into
    slot: int  # of the scratch memory, which no other column in flight has
    part: int
    parts: int  # of the column, which may run side by side. With more than one, the slot is 0


_TASK = types.NamedUniTuple(types.int64, len(Task._fields), Task)
_ENTRY_TYPE = ir.FunctionType(ir.IntType(32), [_INT64.as_pointer(), *[_INT64] * len(Task._fields)])


def flatten(value: Any) -> tuple[Hashable, list[int]]:
    """The kind and the words of an array, a number, None or a named tuple of these."""
    kind: Any = type(value)
    if kind is int or kind is bool:
        return kind, [value]
    if kind is np.ndarray:
        return _layout(value), [id(value)]
    if kind is float:
        return kind, [*struct.unpack("q", struct.pack("d", value))]
    if value is None:
        return kind, []
    if not hasattr(kind, "_fields"):
        raise TypeError(f"a stage cannot take a {kind.__name__}")
    kinds, words = [kind], []
    for field in value:
        if type(field) is np.ndarray:  # the common case, without a call
            kinds.append(_layout(field))
            words.append(id(field))
        else:
            own, more = flatten(field)
            kinds.append(own)
            words += more
    return tuple(kinds), words


def _numba_type(kind: Any) -> Any:
    if not isinstance(kind, tuple):
        return {int: types.int64, bool: types.boolean, float: types.float64, type(None): types.none}[kind]
    if isinstance(kind[0], np.dtype):
        dtype, axes, contiguous, aligned = kind
        if not (contiguous and aligned):
            raise TypeError("a stage takes contiguous, aligned arrays")
        return types.Array(numba.from_dtype(dtype), axes, "C")
    return types.BaseTuple.from_types([_numba_type(field) for field in kind[1:]], kind[0])


class _Reader:
    """Emits the loads that turn a frame's words back into values. LLVM drops those that a stage does not use."""

    def __init__(self, context: Any, builder: Any, frame: Any) -> None:
        self._context, self._builder, self._frame, self._next = context, builder, frame, HEAD

    def _word(self, address: Any, index: int) -> Any:
        pointer = self._builder.inttoptr(address, _INT64.as_pointer()) if address.type == _INT64 else address
        return self._builder.load(self._builder.gep(pointer, [_INT64(index)]))

    def value(self, kind: Any) -> Any:
        context, builder = self._context, self._builder
        if kind == types.none:
            return context.get_dummy_value()
        if isinstance(kind, types.BaseTuple):
            return context.make_tuple(builder, kind, [self.value(field) for field in kind])
        word, self._next = self._word(self._frame, self._next), self._next + 1
        if kind == types.float64:
            return builder.bitcast(word, ir.DoubleType())
        if kind == types.boolean:
            return cgutils.is_true(builder, word)
        return self._array(kind, word) if isinstance(kind, types.Array) else word

    def _array(self, kind: Any, address: Any) -> Any:
        context, builder = self._context, self._builder
        array, element = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
        shape = [self._word(self._word(address, _SHAPE), axis) for axis in range(kind.ndim)]
        strides = [_INT64(context.get_abi_sizeof(element))]
        for length in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        data = builder.inttoptr(self._word(address, _DATA), array.data.type)
        populate_array(array, data, shape, strides, strides[-1], meminfo=None)
        return array._getvalue()


def compile_entry(function: Callable[..., None], kinds: tuple[Hashable, ...], symbol: str) -> Any:
    """A library whose function `symbol` calls `function(task, *arguments)`, and returns whether that raised."""
    context = cpu_target.target_context
    argument_types = (_TASK, *map(_numba_type, kinds))
    body, library = translate(function, argument_types), OptimisedOnce(context.codegen(), symbol)
    module = library.create_ir_module(symbol)
    entry = ir.Function(module, _ENTRY_TYPE, symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    reader = _Reader(context, builder, entry.args[0])
    arguments = [context.make_tuple(builder, _TASK, entry.args[1:]), *map(reader.value, argument_types[1:])]
    status, _ = context.call_internal_no_propagate(builder, body.fndesc, body.signature, arguments)
    builder.ret(builder.zext(status.is_error, ir.IntType(32)))
    library.add_ir_module(module)
    whole = library._final_module
    whole.link_in(body.library._get_module_for_linking(), preserve=True)
    # LLVM may then inline a helper and drop it, and no name can clash with one that another process made up.
    for definition in (*whole.functions, *whole.global_variables):
        if not definition.is_declaration and definition.name != symbol:
            definition.linkage = binding.Linkage.internal
    library.enable_object_caching()
    library.finalize()
    return library


@intrinsic
def call_frame(typing_context: Any, words: Any, start: Any, task: Any) -> Any:
    """Run the frame that begins at `words[start]`, and return whether it raised."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        frame = element_address(context, builder, words, *args[:2])
        entry = builder.inttoptr(builder.load(frame), _ENTRY_TYPE.as_pointer())
        return cgutils.is_true(builder, builder.call(entry, [frame, *cgutils.unpack_tuple(builder, args[2])]))

    return types.boolean(words, types.int64, _TASK), generate
