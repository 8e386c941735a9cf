"""The decorators that mark compiled functions. docs/develop/compiler.md has the language."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from nadekit._kernels.compiler.functions import Primitive, Subroutine
from nadekit._kernels.compiler.kernel import Kernel
from nadekit._kernels.compiler.target import HOST

Function = TypeVar("Function", bound=Callable[..., Any])

# 1.0 is a float64, for which a subroutine that takes a float32 would be compiled again.
ONE = cast(float, np.float32(1))
# Whether there are registers for 32 vectors. AVX2 and NEON have room for eight.
HAS_AVX512 = "+avx512f" in HOST.features


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return cast(Function, Kernel(function))


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, Subroutine(function, is_inlined=False))


def inlined(function: Function) -> Function:
    """A `subroutine` that is merged into its caller, so vectors stay in registers."""
    return cast(Function, Subroutine(function, is_inlined=True))


def primitive(write: Callable[..., Any]) -> Any:
    """A function for kernels, whose LLVM instructions `write(code, *arguments)` adds."""
    return Primitive(write)


# Called in a function whose own loops are not hot, it stops LLVM from unrolling and cloning
# them, which is most of the wait for a first fit.
compile_small = primitive(lambda code: code.attributes.add("optsize"))
