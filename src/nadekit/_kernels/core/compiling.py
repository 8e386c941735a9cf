"""How kernels are compiled: lazily, without the GIL, and cached on disk.

No kernel uses `fastmath`, which would fold away the rounding trick in `activations`, or
`parallel`, whose threading layers abort after a fork or under concurrent calls (see `_threads`).
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, register_jitable

from nadekit._kernels.core.cache import cache_for

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba compiles a subroutine again for each new type of argument. A literal has a type of its
# own, and 1.0 would be float64, so kernels pass these.
ZERO, ONE = cast(int, np.int64(0)), cast(float, np.float32(1))
YES, NO = cast(bool, np.True_), cast(bool, np.False_)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    compiled._cache = cache_for(function)  # noqa: SLF001 (where cache=True puts its own)
    return cast(Function, compiled)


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


def llvm_intrinsic(signature: Any, emit: Callable[..., Any]) -> Any:
    """A function of at most one argument, whose LLVM code is `emit(builder, *arguments)`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return emit(builder, *values) or context.get_dummy_value()

    typed = signature, generate
    return intrinsic((lambda context, a: typed) if signature.args else (lambda context: typed))


# Called in a function whose own loops are not hot, it stops LLVM from unrolling and cloning
# them, which is most of the wait for a first fit.
compile_small = llvm_intrinsic(numba.void(), lambda code: code.function.attributes.add("optsize"))
