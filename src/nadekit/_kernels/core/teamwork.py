"""Let several threads share one kernel call, phase by phase.

A training step lasts well under a millisecond, too short to hand out from Python. So every
thread runs the whole kernel, and claims tasks from shared counters. A thread waits only for
tasks that another has claimed, so any number of threads may turn up, or just one.
"""

import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nadekit._kernels.core.compiling import subroutine
from nadekit._kernels.core.simd import pointer
from nadekit._typing import Indices

_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_SPINS_BEFORE_YIELDING = 4000


def _fetch_add(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", values[0], ir.IntType(64)(1), "seq_cst")

    return types.int64(address), generate


def _acquire(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(values[0], "acquire", 8)

    return types.int64(address), generate


def _yield_core(context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, _YIELD), [])

    return types.int32(), generate


_increment, _read, _give_way = intrinsic(_fetch_add), intrinsic(_acquire), intrinsic(_yield_core)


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
            _give_way()
    return -1


@subroutine
def finish_task(counters: Indices, phase: int) -> None:
    _increment(pointer(counters, 2 * phase + 1))
