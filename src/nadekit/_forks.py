"""Raise an error where Polars would block for good in a forked process.

A forked child inherits Polars' thread pool, but none of its threads. Polars says neither whether
its pool had started, nor which operations use it. So in a child, a call is given up once both it
and a trivial query are waiting, and the process is idle. Calls that need no pool still work.
"""

import contextvars
import functools
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import ParamSpec, TypeVar

from nadekit._threads import run_into

P = ParamSpec("P")
T = TypeVar("T")

_FIRST_PROCESS = os.getpid()
_IDLE_SECONDS, _IDLE_CPU_SHARE = 2.0, 0.02


def uses_polars(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function so that it raises `RuntimeError` if a fork has left Polars stuck."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        if not _is_forked() or "polars" not in sys.modules or _probe(os.getpid()).done():
            return function(*args, **kwargs)
        call = _started(functools.partial(function, *args, **kwargs))
        while True:
            before = time.process_time()
            if wait([call], _IDLE_SECONDS).done:
                return call.result()
            is_idle = time.process_time() - before < _IDLE_SECONDS * _IDLE_CPU_SHARE
            if is_idle and not _probe(os.getpid()).done():
                raise RuntimeError(
                    "Polars cannot work in a process that was forked after its parent used Polars. "
                    'Start workers with multiprocessing.get_context("spawn"), or use threads.'
                )

    return guarded


def _is_forked() -> bool:
    # The second test finds a child that imported this module only after the fork.
    return os.getpid() != _FIRST_PROCESS or (
        multiprocessing.parent_process() is not None
        and multiprocessing.get_start_method(allow_none=True) == "fork"
    )


@functools.cache
def _probe(process: int) -> Future[object]:
    """A query, started once in each process, that finishes only if Polars' threads run."""
    import polars as pl

    return _started(lambda: pl.read_csv(b"a\n1\n"))


def _started(work: Callable[[], T]) -> Future[T]:
    """Run `work` on a thread that, if it blocks, does not keep the process from ending."""
    future = Future[T]()
    arguments = (run_into, future, work)
    threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True).start()
    return future
