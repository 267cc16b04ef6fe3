"""Helpers: functions that only compiled code calls.

`numba.njit` would optimise each helper and turn it into machine code, and then do both again inside every caller. These
are only translated to LLVM's IR, and the stage that they end up in is optimised once, as a whole.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numba
from numba import types
from numba.core import compiler, cpu_options, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

Function = TypeVar("Function", bound=Callable[..., Any])
_always_inlined: set[Callable[..., Any]] = set()
_helpers: set[Callable[..., Any]] = set()


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    """Holds IR for other libraries to link in."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class OptimisedOnce(_Unoptimised):
    """Becomes machine code. Numba's two further rounds of optimisation are there for reference counts."""

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)

    _finalize_final_module = JITCodeLibrary._finalize_final_module


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    """Numba's passes, less those for features that kernels do without: closures, array expressions and the like."""

    def define_pipelines(self) -> list[Any]:
        # `if argument is None` is decided while compiling, so the other branch may be one that could not be typed.
        pruning = [untyped_passes.DeadBranchPrune] if types.none in self.state.args else []
        manager = PassManager("helper")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            *pruning,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.IRLegalization,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(step, step.name())
        manager.finalize()
        return [manager]


@cache
def translate(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    """Numba's result of compiling a function as far as IR."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model, flags.forceinline = "numpy", function in _always_inlined
    flags.boundscheck, flags.fastmath = bool(numba.config.BOUNDSCHECK), cpu_options.FastMathOptions(False)
    flags.nrt = False  # kernels never allocate, and without reference counts threads do not contend on shared arrays
    context = cpu_target.target_context
    library = _Unoptimised(context.codegen(), function.__qualname__)
    return compiler.compile_extra(
        cpu_target.typing_context, context, function, argument_types, None, flags, {}, library, _Pipeline
    )


def helper(function: Function) -> Function:
    """Let compiled code call this function. It is compiled for each set of argument types, but not for each literal.

    It cannot allocate, nor return an array outside a tuple.
    """

    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, arguments: Any, _: Any) -> Any:
            return translate(function, tuple(map(types.unliteral, arguments))).signature

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = translate(function, signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, arguments)

    Typing.key = function
    _helpers.add(function)
    infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(generate)
    return function


def inline(function: Function) -> Function:
    """A helper that is always inlined, so that the loop around it can be vectorised."""
    _always_inlined.add(function)
    return helper(function)


def effort(function: Callable[..., Any]) -> int:
    """A guide to how long compiling takes: the length of a function's bytecode, with that of the helpers it calls."""
    names = (function.__globals__.get(name) for name in function.__code__.co_names)
    used = [*names, *(cell.cell_contents for cell in function.__closure__ or ())]
    return len(function.__code__.co_code) + sum(effort(own) for own in used if callable(own) and own in _helpers)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Compiling makes millions of objects and frees few. Not collecting meanwhile takes a fifth off its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
