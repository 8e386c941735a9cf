"""Counters by which several threads share the tasks of one kernel call, phase by phase.

A training step lasts well under a millisecond, too short to schedule from Python. So every
thread runs the whole kernel, and claims tasks from shared counters. A thread waits only for
tasks that another has claimed, so the kernel finishes with any number of threads, even one.
"""

import sys

import numpy as np

from nadekit._kernels.compiler.values import INT, Number
from nadekit._kernels.core.compiling import primitive, subroutine
from nadekit._kernels.core.simd import pointer
from nadekit._typing import Indices

_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_SPINS_BEFORE_YIELDING = 4000

_increment = primitive(lambda code, at: code.emit(INT, f"atomicrmw add {at}, i64 1 seq_cst"))
_read = primitive(lambda code, at: code.emit(INT, f"load atomic i64, {at} acquire, align 8"))
_yield_thread = primitive(lambda code: code.call(Number("i32", 0), _YIELD))


def new_counters(n_phases: int) -> Indices:
    """Tasks claimed and tasks finished, for each phase."""
    return np.zeros((n_phases, 2), np.int64)


@subroutine
def claim_task(counters: Indices, phase: int, n_tasks: int) -> int:
    """The next task of the phase, or -1 once all of them are finished."""
    task = int(_increment(pointer(counters, 2 * phase)))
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
