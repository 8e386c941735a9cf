"""Run kernels on several cores.

Kernels release the GIL, so plain threads suffice. Unlike OpenMP's, they are safe after a fork.
"""

import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import TypeVar

import joblib

T = TypeVar("T")

# Set once the `for_each_slice` that this thread works for has failed or been interrupted.
_failure: ContextVar[threading.Event | None] = ContextVar("failure", default=None)
# Told the share that is done, by each `for_each_slice` that no other one encloses.
slice_listener: ContextVar[Callable[[float], object] | None] = ContextVar("listener", default=None)


class _AbandonedError(Exception):
    """Ends a slice whose result is no longer wanted."""


@functools.cache
def _core_count() -> int:
    return int(joblib.cpu_count())


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(_core_count() - 1, 1), thread_name_prefix="nadekit")


if hasattr(os, "register_at_fork"):
    # A forked child inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_count(n_jobs: int | None) -> int:
    """Threads for `n_jobs`. None is every core, or the share that joblib gave this worker."""
    if n_jobs is None:
        # joblib sets both.
        share = os.environ.get("NUMBA_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
        n_jobs = int(share) if share.isdigit() and int(share) > 0 else -1
    return max(1, min(n_jobs, _core_count()) if n_jobs > 0 else _core_count() + 1 + n_jobs)


def run_into(future: Future[T], work: Callable[[], T]) -> None:
    """Call `work` and put its result or error in `future`, unless that was cancelled."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)


def run_together(work: Callable[[], object], n_threads: int) -> None:
    """Call `work` on this thread and on up to `n_threads - 1` others.

    `work` must take tasks from a shared queue and return once that is empty, since the pool may
    have no free thread.
    """
    # Not the pool's own futures: a submission that raises may still be run later.
    futures = [Future[object]() for _ in range(n_threads - 1)]
    try:
        # The pool refuses work once the main thread has ended, or if no thread can be started.
        with suppress(RuntimeError):
            for future in futures:
                _pool().submit(run_into, future, work)
        work()
    finally:
        for future in futures:
            if not future.cancel():
                future.result()


def for_each_slice(work: Callable[[slice], object], total: int, size: int, n_threads: int) -> None:
    """Call `work` on consecutive slices of `range(total)`, each of at most `size`."""
    starts = iter(range(0, total, size))
    lock, failed = threading.Lock(), threading.Event()
    listener = slice_listener.get()

    def drain() -> None:
        _failure.set(failed)
        slice_listener.set(None)
        while not failed.is_set():
            with lock:
                start = next(starts, None)
            if start is None:
                return
            if listener and size < total:
                listener(start / total)
            try:
                work(slice(start, min(start + size, total)))
            except _AbandonedError:
                return
            except BaseException:
                failed.set()
                raise

    try:
        run_together(lambda: copy_context().run(drain), min(n_threads, -(-total // size)))
    finally:
        failed.set()  # Ctrl-C may come while this thread only waits for the others.


def raise_if_abandoned() -> None:
    """Call this often in a long slice, so that it ends soon after Ctrl-C or another's error."""
    if (failed := _failure.get()) and failed.is_set():
        raise _AbandonedError
