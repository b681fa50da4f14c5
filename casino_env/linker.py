"""Joins each entry with all the kernels that it reaches, and has LLVM optimise the whole once.

Left alone, Numba optimises every kernel and turns it into machine code, and then does both again
in each caller, and in each caller of those.
"""

from collections import Counter
from typing import Any

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary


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
