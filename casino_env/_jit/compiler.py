"""Numba's compiler and linker, cut down to what kernels and entries need."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite import binding as llvm
from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder, Flags
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.typed_passes import IRLegalization, NopythonRewrites
from numba.core.typing.templates import AbstractTemplate, fold_arguments, infer_global
from numba.core.untyped_passes import InlineClosureLikes
from numba.core.utils import pysignature
from numba.extending import lower_builtin

# Joins each entry with all the kernels that it reaches, and has LLVM optimise the whole once.
#
# Left alone, Numba optimises every kernel and turns it into machine code, and then does both again
# in each caller, and in each caller of those.


class _Code(JITCodeLibrary):  # type: ignore[misc]
    """The LLVM instructions of one function, without those of the functions that it calls."""

    def _optimize_functions(self, module: Any) -> None:
        """Tidy what Numba writes, once, before it is copied into any caller."""
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()  # most of it moves values to the stack and back
        passes.add_mem_copy_opt_pass()  # or a record would be copied by an instruction a byte
        passes.add_simplify_cfg_pass()
        passes.run(module, self._pass_builder())

    def _calls(self) -> Counter[Any]:
        """All the code that this reaches, with the number of places that call each."""
        calls, callers = Counter[Any](), [self]
        for caller in callers:
            for callee in caller._linking_libraries:
                if isinstance(callee, KernelCode) and callee not in calls:
                    callers.append(callee)
                calls[callee] += 1
        return calls

    def _link_callees_into(self, module: Any) -> None:
        """The copies are private, so that LLVM may change them and drop those that it inlines."""
        own = {function.name for function in module.functions if not function.is_declaration}
        for callee in self._calls():
            is_kernel = isinstance(callee, KernelCode)
            code = callee._final_module if is_kernel else callee._get_module_for_linking()
            module.link_in(code, preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.name not in own:
                function.linkage = llvm.Linkage.internal

    def _pass_builder(self) -> Any:
        # Level 3 and interleaving take longer, and make these short loops no faster.
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization, tuning.loop_interleaving = True, False
        return llvm.create_pass_builder(self._codegen._tm, tuning)


class KernelCode(_Code):
    """A kernel becomes machine code only as a part of its callers."""

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """For a caller that Numba's own compiler builds, which expects the callees to be inside."""
        module = self._final_module.clone()
        self._link_callees_into(module)
        for function in self.get_defined_functions():
            module.get_function(function.name).linkage = llvm.Linkage.linkonce_odr
        return module


class EntryCode(_Code):
    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.enable_object_caching()

    def finalize(self) -> None:
        self._codegen._check_llvm_bugs()
        self._link_callees_into(self._final_module)
        self._inline_kernels_called_once()
        builder = self._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)
        self._final_module.verify()
        self._finalize_final_module()

    def _inline_kernels_called_once(self) -> None:
        """LLVM would inline them too, but would optimise each anew at every level on the way up."""
        for callee, places in self._calls().items():
            if places == 1 and isinstance(callee, KernelCode):
                for function in callee.get_defined_functions():
                    copy = self._final_module.get_function(function.name)
                    copy.add_function_attribute("alwaysinline")
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.run(self._final_module, self._pass_builder())


# Numba's compiler, cut down to what kernels and entries need.
#
# It takes a function as far as LLVM instructions, and `linker.py` does the rest. Nothing here
# changes
# how Numba compiles any other function.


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
