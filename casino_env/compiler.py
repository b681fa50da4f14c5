"""Numba's compiler, cut down to what kernels and entries need.

It takes a function as far as LLVM instructions, and `linker.py` does the rest. Nothing here changes
how Numba compiles any other function.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from numba.core import types
from numba.core.compiler import CompilerBase, DefaultPassBuilder, Flags
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.typed_passes import IRLegalization, NopythonRewrites
from numba.core.typing.templates import AbstractTemplate, fold_arguments, infer_global
from numba.core.untyped_passes import InlineClosureLikes
from numba.core.utils import pysignature
from numba.extending import lower_builtin

from casino_env.linker import EntryCode, KernelCode

# NumPy's error model leaves out the zero check before every division.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_KERNEL_OPTIONS = OPTIONS | {"nopython": True, "no_cpython_wrapper": True}

# These serve code that allocates: they rewrite comprehensions, fuse arithmetic on whole arrays, and
# mark where references are dropped.
_NEEDLESS_PASSES = (InlineClosureLikes, NopythonRewrites, IRLegalization)


class _Passes(PassManager):  # type: ignore[misc]
    def _runPass(self, _index: int, step: Any, state: Any) -> None:  # noqa: N802
        """Numba's own first spells out every argument's type, which for a record is pages long."""
        step.analysis = self._analysis
        step.run_pass(state)


class _Typing:
    """Numba's typing context, with a memory: inference asks about every call several times."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._signatures: dict[tuple[Any, ...], Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        call = function, tuple(arguments), tuple(dict(keywords).items())
        if call not in self._signatures:
            self._signatures[call] = self._context.resolve_function_type(
                function, arguments, keywords
            )
        return self._signatures[call]


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Compiling makes millions of objects that stay alive, which each collection would search."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Compiler(CompilerBase):  # type: ignore[misc]
    code_class: type

    def define_pipelines(self) -> list[PassManager]:
        usual, passes = DefaultPassBuilder.define_nopython_pipeline(self.state), _Passes("nopython")
        for step, purpose in usual.passes:
            if step not in _NEEDLESS_PASSES:
                passes.add_pass(step, purpose)
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = self.code_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.typingctx = _Typing(self.state.typingctx)
        with _without_garbage_collection():
            return super().compile_extra(function)


class EntryCompiler(_Compiler):
    code_class = EntryCode


class _KernelCompiler(_Compiler):
    code_class = KernelCode


@cache
def _compile_kernel(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    flags = Flags()
    cpu_target.options.parse_as_flags(flags, _KERNEL_OPTIONS)
    flags.no_compile = True  # stop short of machine code
    flags.fastmath = flags.forceinline = False  # whatever the first caller's may be
    contexts = cpu_target.typing_context, cpu_target.target_context
    compiler = _KernelCompiler(*contexts, None, argument_types, None, flags, {})
    compiled = compiler.compile_extra(function)
    _install_environment(compiled)
    return compiled


def _install_environment(compiled: Any) -> None:
    """Code that calls on Python, as `print` does, finds it through a variable that must be set."""
    context = compiled.target_context
    variable = context.get_env_name(compiled.fndesc)
    is_read = compiled.library.get_llvm_str().count(variable) > 1
    if is_read:
        library = context.codegen().create_library(variable)
        module = library.create_ir_module(variable)
        context.declare_env_global(module, variable)
        library.add_ir_module(module)
        library.finalize()
        context.codegen().set_env(variable, compiled.environment)


def _given(_place: int, _parameter: Any, argument_type: Any) -> Any:
    return argument_type


def _omitted(_place: int, _parameter: Any, default: Any) -> Any:
    return types.Omitted(default)  # type: ignore[attr-defined]


def register_kernel(function: Callable[..., Any]) -> None:
    """Teach Numba the type of a call of `function`, and the instructions that make the call."""
    parameters = pysignature(function)

    class Call(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            in_order = fold_arguments(parameters, arguments, keywords, _given, _omitted, None)
            return _compile_kernel(function, in_order).signature.replace(pysig=parameters)

    infer_global(function, types.Function(Call))

    @lower_builtin(function, types.VarArg(types.Any))  # type: ignore[attr-defined, untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        compiled = _compile_kernel(function, signature.args)
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, signature, arguments)
