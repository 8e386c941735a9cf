"""How kernels are compiled: lazily, without the GIL, and cached on disk.

No kernel uses `fastmath`, which would fold away the rounding trick in `activations`, or
`parallel`, whose threading layers abort after a fork or under concurrent calls (see `threads`).
"""

import functools
import hashlib
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba compiles a subroutine again for each new type of argument. A literal has a type of its
# own, and 1.0 would be float64, so kernels pass these.
ZERO, ONE = cast(int, np.int64(0)), cast(float, np.float32(1))
YES, NO = cast(bool, np.True_), cast(bool, np.False_)

_KERNEL_IMPORT = re.compile(r"^from (nadekit\._kernels\.[\w.]+) import", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    # Numba's cache notices a change to the function's own file only, so the name carries the rest.
    function.__qualname__ += "_" + _source_digest(function.__module__)
    compiled = functools.partial(
        numba.njit, function, nogil=True, error_model="numpy", no_cfunc_wrapper=True
    )
    try:
        return cast(Function, compiled(cache=True))
    except RuntimeError:  # Neither the install nor the user's cache folder is writable.
        return cast(Function, compiled())


def subroutine(function: Function, *, inline: bool = False) -> Function:
    """Compile a function that only kernels call. It must not allocate."""
    options = {"error_model": "numpy", "_nrt": False, "forceinline": inline}
    return cast(Function, register_jitable(**options)(function))


def inlined(function: Function) -> Function:
    """A `subroutine` that is always merged into its caller, so vectors stay in registers."""
    return subroutine(function, inline=True)


def _target_features() -> str:
    """The processor features that kernels are compiled for, such as "+avx2,-avx512f"."""
    chosen = numba.config.CPU_FEATURES
    return str(get_host_cpu_features() if chosen is None else chosen)


# Whether there are registers for 32 vectors. AVX2 and NEON have room for eight.
HAS_AVX512 = "+avx512f" in _target_features()


def _compile_small(context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return numba.types.none(), generate


# Called in a function whose own loops are not hot, it stops LLVM from unrolling and cloning
# them, which is most of the wait for a first fit.
compile_small = intrinsic(_compile_small)


@functools.cache
def _source_digest(module: str) -> str:
    path = Path(__file__).parents[1].joinpath(*module.split(".")[2:]).with_suffix(".py")
    source = path.read_text(encoding="utf-8")
    imported = "".join(_source_digest(name) for name in _KERNEL_IMPORT.findall(source))
    return hashlib.sha256((source + imported).encode()).hexdigest()[:8]


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once a process. Numba sends no event for a cache hit."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("nadekit."):
            self.said = True
            logging.getLogger("nadekit").warning(
                "nadekit is compiling its kernels for this processor; later runs reuse them."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
