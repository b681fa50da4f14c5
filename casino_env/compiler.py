"""Numba's compiler, made to optimise each entry once, together with all the kernels it reaches.

Left alone, Numba optimises every kernel and turns it into machine code, and then does both again
in each caller, and in each caller of those.
"""

from typing import Any

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.typed_passes import NativeLowering


class _KernelCode(JITCodeLibrary):  # type: ignore[misc]
    """One kernel, as LLVM instructions that are yet to be optimised."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True


class _EntryCode(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        module, reached = self._final_module, list(dict.fromkeys(self._linking_libraries))
        own = {function.name for function in module.functions if not function.is_declaration}
        for code in reached:
            if isinstance(code, _KernelCode):
                reached += [
                    one for one in dict.fromkeys(code._linking_libraries) if one not in reached
                ]
                module.link_in(code._final_module, preserve=True)
            else:
                module.link_in(code._get_module_for_linking(), preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.name not in own:
                function.linkage = llvm.Linkage.internal
        passes, builder = self._codegen._module_pass_manager()
        passes.run(module, builder)
        self._finalize_final_module()


@register_pass(mutates_CFG=True, analysis_only=False)
class _LowerKernel(NativeLowering):  # type: ignore[misc]
    _name = "casino_kernel_lowering"

    def run_pass(self, state: Any) -> bool:
        code = state.library = _KernelCode(state.targetctx.codegen(), state.func_id.func_qualname)
        state.flags.no_compile = True
        super().run_pass(state)
        state.flags.no_compile = False
        # Callers find it by its entry point, which need not be one that could run.
        state.cr = state.cr._replace(cfunc=[].clear)
        state.targetctx.insert_user_function(state.cr.cfunc, state.cr.fndesc, [code])
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _LowerEntry(NativeLowering):  # type: ignore[misc]
    _name = "casino_entry_lowering"

    def run_pass(self, state: Any) -> bool:
        state.library = _EntryCode(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return bool(super().run_pass(state))


class EntryCompiler(Compiler):  # type: ignore[misc]
    lowering: type = _LowerEntry

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (self.lowering if step is NativeLowering else step, purpose)
            for step, purpose in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


class KernelCompiler(EntryCompiler):
    lowering = _LowerKernel
