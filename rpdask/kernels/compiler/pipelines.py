"""Spare LLVM the work that kernels do not need, which is half of Numba's compile time.

Numba optimises each function twice and turns it into machine code, and then does so again inside
every caller. Our subroutines only ever run inlined, so only whole kernels need that work.

This file relies on private parts of Numba's `JITCodeLibrary`, which is why pyproject.toml caps
Numba's version.
"""

import gc
from typing import Any, ClassVar

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _SubroutineLibrary(JITCodeLibrary):
    """Keeps a subroutine's code for its callers, and generates no machine code."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        _set_linkage(self._shared_module, "linkonce_odr")
        _set_linkage(self._final_module, "available_externally")


def _set_linkage(module: binding.ModuleRef, linkage: str) -> None:
    for function in module.functions:
        if not function.is_declaration:
            function.linkage = linkage


class _KernelLibrary(JITCodeLibrary):
    """Optimises once, and neither vectorises nor unrolls loops.

    The long loops are written with `Lanes`. The others run over a few coordinates, where a
    vectorised loop's set-up costs more than it saves.
    """

    def _optimize_final_module(self) -> None:
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = False
        options.loop_interleaving = False
        options.loop_unrolling = False
        builder = binding.create_pass_builder(self.codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _Pipeline(Compiler):
    library_class: ClassVar[type[JITCodeLibrary]]

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = self.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()


class SubroutinePipeline(_Pipeline):
    """Numba's `pipeline_class` for a function that only kernels call."""

    library_class = _SubroutineLibrary


class KernelPipeline(_Pipeline):
    """Numba's `pipeline_class` for a kernel whose loops LLVM need not vectorise."""

    library_class = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        # Compiling makes millions of objects, and scanning them for cycles takes a sixth of it.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()
