"""LLVM, set up for the processor that we are running on."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from . import llvm15
from .ir import Kernel


def load_llvm() -> Any:
    """It is imported no sooner than `jit` is called, since some platforms have no llvmlite."""
    try:
        import llvmlite.binding as llvm
    except ImportError as error:
        raise ImportError(
            "jit needs llvmlite: pip install llvmlite. Where it has no wheel, as in Pyodide and on Intel "
            "Macs with Python 3.14, call the function without jit, which gives the same results."
        ) from error
    return llvm


@functools.cache
def _features() -> Any:
    llvm = load_llvm()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_features()


def _has_wide_registers() -> bool:
    return bool(_features().get("avx512f"))


def vector_bytes() -> int:
    """How much a kernel takes at a time. Where registers are narrower, LLVM uses several."""
    return 64 if _has_wide_registers() else 32


def accumulators() -> int:
    """How many such vectors stay in registers, with room for operands."""
    return 3 * vector_bytes() // 8


def _close(*resources: Any) -> None:
    for resource in resources:
        resource.close()


def _parse(machine: Any, text: str) -> tuple[Any, Any]:
    llvm = load_llvm()
    context = llvm.create_context()
    module = llvm.parse_assembly(text, context)
    module.verify()
    # Kernels are written as vector code already, so all that is left is to put variables in registers.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module, context


class Module:
    """Machine code, which lives as long as this object does."""

    def __init__(self, parts: Iterable[str]) -> None:
        llvm, features = load_llvm(), _features().flatten()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        machine = target.create_target_machine(llvm.get_host_cpu_name(), features, opt=1, jit=True)
        header = [f'target triple = "{machine.triple}"', f'target datalayout = "{machine.target_data}"']
        text, old = "\n".join([*header, *parts]), llvm.llvm_version_info < (16,)
        module, context = llvm15.parse(llvm, text) if old else _parse(machine, text)
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        # The engine must go before its context, and the garbage collector keeps no order.
        weakref.finalize(self, _close, self._engine, context).atexit = False

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))


@dataclass(frozen=True)
class Compiled:
    address: int
    module: Module


_COMPILED: weakref.WeakValueDictionary[str, Compiled] = weakref.WeakValueDictionary()


def compile_kernels(kernels: Sequence[Kernel]) -> list[Compiled]:
    """Machine code for each. Programs share the kernels that they have in common."""
    texts = [kernel.text() for kernel in kernels]
    found = {text: _COMPILED.get(text) for text in texts}
    if names := {text: f"kernel{i}" for i, (text, code) in enumerate(found.items()) if code is None}:
        declarations = sorted({line for kernel in kernels for line in kernel.declarations})
        module = Module([*declarations, *[f"define i64 @{name}{text}" for text, name in names.items()]])
        for text, name in names.items():
            found[text] = _COMPILED[text] = Compiled(module.address(name), module)
    return [code for text in texts if (code := found[text])]
