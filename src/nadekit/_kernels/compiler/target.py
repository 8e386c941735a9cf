"""From LLVM text to machine code for a processor, and from that to a function in this process."""

import ctypes
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding as llvm

from nadekit._kernels.compiler.translate import ENTRY


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str  # Such as "+avx2,-avx512f".
    version: str = llvmlite.__version__


def _host() -> Target:
    features = llvm.get_host_cpu_features()
    if os.environ.get("NADEKIT_NO_AVX512") and features.get("avx512f"):
        return Target(llvm.get_process_triple(), "haswell", "")
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten())


HOST = _host()
_engines: list[Any] = []  # They own the memory that the machine code lies in.


def machine_code(text: str, target: Target) -> bytes:
    """An object file. No arithmetic is reordered, so optimisation changes no result."""
    machine, module = _machine(target), llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


def entry_point(code: bytes) -> Callable[[int], int]:
    """The object file's function, which runs without the GIL."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(HOST))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append((engine, code))
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(engine.get_function_address(ENTRY))


def _machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    family = llvm.Target.from_triple(target.triple)
    return family.create_target_machine(target.cpu, target.features, opt=3, jit=True)
