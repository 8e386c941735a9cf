"""What a kernel may call: built-in functions, primitives, and other compiled functions."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nadekit._kernels.compiler.code import Code
from nadekit._kernels.compiler.memory import attribute, item
from nadekit._kernels.compiler.operators import compare, select
from nadekit._kernels.compiler.values import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT,
    UNSIGNED,
    CompileError,
    Number,
    TupleType,
    Value,
    type_of,
)


@dataclass(frozen=True, eq=False)
class Primitive:
    """`write(code, *arguments)` adds its instructions, and returns its result."""

    write: Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Subroutine:
    """A Python function that is translated once for each set of argument types."""

    function: Callable[..., Any]
    is_inlined: bool

    def __call__(self, *arguments: Any) -> Any:
        """Python may call one that uses no primitive, such as one that gives a buffer's size."""
        return self.function(*arguments)


def _length(code: Code, value: Any) -> Any:
    kind = type_of(value)
    if isinstance(kind, TupleType):
        return len(kind.items)
    return item(code, attribute(code, value, "shape"), 0)


def _extreme(comparison: str, code: Code, best: Any, *others: Any) -> Any:
    for other in others:
        best = select(code, compare(code, comparison, other, best), other, best)
    return best


def _cast(kind: Number, code: Code, value: Any) -> Any:
    return code.convert(value, kind)


def _cast_to_32_bits(kind: Number, code: Code, value: Any) -> Value:
    low = code.emit(kind, f"trunc {code.convert(value, kind)} to i32")
    return code.emit(kind, f"{'sext' if kind == INT else 'zext'} i32 {low.name} to i64")


def _as_float(code: Code, value: Any) -> Any:
    """A float32 stays one, so that `float(x)` can serve type checkers at no cost."""
    return value if type_of(value) == FLOAT32 else code.convert(value, FLOAT64)


def _c_function(name: str, code: Code, *values: Any) -> Value:
    if len(values) != 1 + (name == "hypot"):
        raise CompileError(f"kernels cannot give {name} {len(values)} arguments")
    kind = FLOAT32 if all(type_of(it) == FLOAT32 for it in values) else FLOAT64
    return code.call(
        kind, name + "f" * (kind == FLOAT32), *(code.convert(it, kind) for it in values)
    )


_CASTS = {bool: BOOL, int: INT, np.int64: INT, np.uint64: UNSIGNED, np.float32: FLOAT32}
_C_FUNCTIONS = (math.asinh, math.cos, math.exp, math.hypot, math.log, math.sinh, math.sqrt, np.rint)

BUILT_IN: dict[Any, Callable[..., Any]] = {
    len: _length,
    min: functools.partial(_extreme, "Lt"),
    max: functools.partial(_extreme, "Gt"),
    float: _as_float,
    np.int32: functools.partial(_cast_to_32_bits, INT),
    np.uint32: functools.partial(_cast_to_32_bits, UNSIGNED),
    math.isnan: lambda code, x: compare(code, "NotEq", x, x),
    **{cast: functools.partial(_cast, kind) for cast, kind in _CASTS.items()},
    **{it: functools.partial(_c_function, it.__name__) for it in _C_FUNCTIONS},
}
