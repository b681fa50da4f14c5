"""Numba's compiler and linker, cut down to what kernels and entries need.

Left alone, Numba optimises every kernel and turns it into machine code, and then does both again
in each caller, and in each caller of those. Here a kernel is taken only as far as LLVM
instructions, by only the passes that it needs. An entry is linked with all the kernels that it
reaches, and LLVM optimises the whole once. Nothing here changes how Numba compiles other functions.
"""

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

# NumPy's error model leaves out the zero check before every division.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_KERNEL_OPTIONS = OPTIONS | {"nopython": True, "no_cpython_wrapper": True}

# These serve code that allocates: they rewrite comprehensions, fuse arithmetic on whole arrays, and
# mark where references are dropped.
_NEEDLESS_PASSES = (InlineClosureLikes, NopythonRewrites, IRLegalization)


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


@cache
def _compile_kernel(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    """Compile a kernel to LLVM instructions, and return Numba's `CompileResult`."""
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
    """Set the variable through which a kernel calls on Python, if it does, as for `print`."""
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


# The linker: from LLVM instructions to machine code.


class _Code(JITCodeLibrary):  # type: ignore[misc]
    """The LLVM instructions of one function, without those of the functions that it calls."""

    def _optimize_functions(self, module: Any) -> None:
        """Tidy the instructions that Numba writes, once, before they are copied into callers."""
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()  # most of it moves values to the stack and back
        passes.add_mem_copy_opt_pass()  # or a record would be copied by an instruction a byte
        passes.add_simplify_cfg_pass()
        passes.run(module, self._pass_builder())

    def _calls(self) -> Counter[Any]:
        """Return all the code that this function reaches, with the number of calls of each."""
        calls = Counter[Any]()
        callers = [self]
        for caller in callers:
            for callee in caller._linking_libraries:
                if isinstance(callee, _KernelCode) and callee not in calls:
                    callers.append(callee)
                calls[callee] += 1
        return calls

    def _link_callees_into(self, module: Any) -> None:
        """Link in private copies of the callees, which LLVM may change, or drop once inlined."""
        own = {function.name for function in module.functions if not function.is_declaration}
        for callee in self._calls():
            is_kernel = isinstance(callee, _KernelCode)
            code = callee._final_module if is_kernel else callee._get_module_for_linking()
            module.link_in(code, preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.name not in own:
                function.linkage = llvm.Linkage.internal

    def _pass_builder(self) -> Any:
        # Level 3 and interleaving take longer, and make these short loops no faster.
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = True
        tuning.loop_interleaving = False
        return llvm.create_pass_builder(self._codegen._tm, tuning)


class _KernelCode(_Code):
    """The code of a kernel, which becomes machine code only as a part of its callers."""

    def finalize(self) -> None:
        """Mark the code as finished, without optimising it or making machine code."""
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """Return the code with its callees inside, as Numba's own compiler expects of a callee."""
        module = self._final_module.clone()
        self._link_callees_into(module)
        for function in self.get_defined_functions():
            module.get_function(function.name).linkage = llvm.Linkage.linkonce_odr
        return module


class _EntryCode(_Code):
    """The code of an entry, which takes in all the kernels that the entry reaches."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.enable_object_caching()

    def finalize(self) -> None:
        """Link the kernels in, optimise the whole, and make machine code."""
        self._codegen._check_llvm_bugs()
        self._link_callees_into(self._final_module)
        self._inline_kernels_called_once()
        builder = self._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)
        self._final_module.verify()
        self._finalize_final_module()

    def _inline_kernels_called_once(self) -> None:
        """Inline kernels with one caller now, or LLVM would optimise them anew at every level."""
        for callee, places in self._calls().items():
            if places == 1 and isinstance(callee, _KernelCode):
                for function in callee.get_defined_functions():
                    copy = self._final_module.get_function(function.name)
                    copy.add_function_attribute("alwaysinline")
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.run(self._final_module, self._pass_builder())


# The compiler: from bytecode to LLVM instructions.


class _Passes(PassManager):  # type: ignore[misc]
    def _runPass(self, _index: int, step: Any, state: Any) -> None:  # noqa: N802
        """Run a pass without Numba's log line, which spells out record types at great length."""
        step.analysis = self._analysis
        step.run_pass(state)


class _Typing:
    """Numba's typing context, memoised: type inference asks about every call several times."""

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
    """Pause the collector, which would search the millions of objects that compiling makes."""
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
        usual = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes = _Passes("nopython")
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
    """The `pipeline_class` with which Numba compiles an entry."""

    code_class = _EntryCode


class _KernelCompiler(_Compiler):
    code_class = _KernelCode
