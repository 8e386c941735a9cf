"""Counters by which several threads share the tasks of one kernel call, phase by phase.

A training step lasts well under a millisecond, too short to schedule from Python. So every
thread runs the whole kernel, and claims tasks from shared counters. A thread waits only for
tasks that another has claimed, so the kernel finishes with any number of threads, even one.
"""

import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from nadekit._kernels.core.compiling import llvm_intrinsic, subroutine
from nadekit._kernels.core.simd import pointer
from nadekit._typing import Indices

_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_SPINS_BEFORE_YIELDING = 4000
_ATOMIC, _ONE = types.int64(types.CPointer(types.int64)), ir.IntType(64)(1)


def _call_yield(builder: Any) -> Any:
    kind = ir.FunctionType(ir.IntType(32), [])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, _YIELD), [])


_increment = llvm_intrinsic(_ATOMIC, lambda code, at: code.atomic_rmw("add", at, _ONE, "seq_cst"))
_read = llvm_intrinsic(_ATOMIC, lambda code, at: code.load_atomic(at, "acquire", 8))
_yield_thread = llvm_intrinsic(types.int32(), _call_yield)


def new_counters(n_phases: int) -> Indices:
    """Tasks claimed and tasks finished, for each phase."""
    return np.zeros((n_phases, 2), np.int64)


@subroutine
def claim_task(counters: Indices, phase: int, n_tasks: int) -> int:
    """The next task of the phase, or -1 once all of them are finished."""
    task: int = _increment(pointer(counters, 2 * phase))
    if task < n_tasks:
        return task
    spins = 0
    while _read(pointer(counters, 2 * phase + 1)) < n_tasks:
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            _yield_thread()
    return -1


@subroutine
def finish_task(counters: Indices, phase: int) -> None:
    _increment(pointer(counters, 2 * phase + 1))
