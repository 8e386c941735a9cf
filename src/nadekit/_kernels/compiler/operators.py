"""Python's operators, each named as its class in `ast` is. Constants are computed at once."""

import operator
from typing import Any

from nadekit._kernels.compiler.code import Code
from nadekit._kernels.compiler.values import (
    BOOL,
    FLOAT64,
    INT,
    INTEGERS,
    UNSIGNED,
    CompileError,
    Number,
    Value,
    assemble,
    common_type,
    leaves,
    type_of,
)

# In Python, then the instruction for signed integers, unsigned ones and floats.
_ARITHMETIC: dict[str, tuple[Any, ...]] = {
    "Add": (operator.add, "add nsw", "add", "fadd"),
    "Sub": (operator.sub, "sub nsw", "sub", "fsub"),
    "Mult": (operator.mul, "mul nsw", "mul", "fmul"),
    "Div": (operator.truediv, None, None, "fdiv"),
    "FloorDiv": (operator.floordiv, "sdiv", "udiv", None),
    "Mod": (operator.mod, "srem", "urem", None),
    "Pow": (operator.pow, None, None, None),
    "LShift": (operator.lshift, "shl", "shl", None),
    "RShift": (operator.rshift, "ashr", "lshr", None),
    "BitAnd": (operator.and_, "and", "and", None),
    "BitOr": (operator.or_, "or", "or", None),
    "BitXor": (operator.xor, "xor", "xor", None),
}
_COMPARISONS: dict[str, tuple[Any, ...]] = {
    "Eq": (operator.eq, "icmp eq", "icmp eq", "fcmp oeq"),
    "NotEq": (operator.ne, "icmp ne", "icmp ne", "fcmp une"),
    "Lt": (operator.lt, "icmp slt", "icmp ult", "fcmp olt"),
    "LtE": (operator.le, "icmp sle", "icmp ule", "fcmp ole"),
    "Gt": (operator.gt, "icmp sgt", "icmp ugt", "fcmp ogt"),
    "GtE": (operator.ge, "icmp sge", "icmp uge", "fcmp oge"),
}


def is_constant(*values: Any) -> bool:
    """Whether they are plain Python numbers. NumPy's have other rules for their result's type."""
    return all(type(value) in (bool, int, float) for value in values)


def arithmetic(code: Code, name: str, left: Any, right: Any) -> Any:
    if name not in _ARITHMETIC:
        raise CompileError(f"kernels have no operator {name}")
    if is_constant(left, right):
        return _ARITHMETIC[name][0](left, right)
    kind = common_type(type_of(left), type_of(right))
    if name == "Div" and kind in INTEGERS:
        kind = FLOAT64
    elif kind == BOOL and not name.startswith("Bit"):
        kind = INT
    is_division = name in ("FloorDiv", "Mod") and kind == INT
    if is_division and type(right) is int and right > 0 and right.bit_count() == 1:
        if name == "Mod":
            return arithmetic(code, "BitAnd", left, right - 1)
        return arithmetic(code, "RShift", left, right.bit_length() - 1)
    result = _apply(code, _ARITHMETIC[name], kind, kind, left, right)
    if not is_division:
        return result
    # LLVM rounds a quotient toward zero, and Python rounds it down.
    rest = _apply(code, _ARITHMETIC["Mod"], kind, kind, left, right)
    signs_differ = compare(code, "Lt", arithmetic(code, "BitXor", rest, right), 0)
    is_high = arithmetic(code, "BitAnd", compare(code, "NotEq", rest, 0), signs_differ)
    lowered = arithmetic(code, "Add", result, right if name == "Mod" else -1)
    return select(code, is_high, lowered, result)


def compare(code: Code, name: str, left: Any, right: Any) -> Any:
    if name not in _COMPARISONS:
        raise CompileError(f"kernels have no comparison {name}")
    if is_constant(left, right):
        return _COMPARISONS[name][0](left, right)
    kind = common_type(type_of(left), type_of(right))
    if getattr(kind, "lanes", 0):
        raise CompileError("vectors are compared by where_less and where_equal")
    return _apply(code, _COMPARISONS[name], kind, BOOL, left, right)


def unary(code: Code, name: str, value: Any) -> Any:
    if name == "Not":
        return (
            not value
            if is_constant(value)
            else compare(code, "Eq", code.convert(value, BOOL), False)
        )
    if name == "Invert":
        return arithmetic(code, "BitXor", value, -1)
    if name != "USub":
        raise CompileError(f"kernels have no operator {name}")
    if not isinstance(value, Value):
        return -value
    if value.type in INTEGERS:
        return arithmetic(code, "Sub", 0, value)
    return code.emit(value.type, f"fneg {value}")


def select(code: Code, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no`, without a branch."""
    if is_constant(condition):
        return yes if condition else no
    kind = common_type(type_of(yes), type_of(no))
    pairs = zip(leaves(code.convert(yes, kind)), leaves(code.convert(no, kind)), strict=True)
    return assemble(
        kind, (code.emit(a.type, f"select {condition}, {a}, {b}").name for a, b in pairs)
    )


def _apply(
    code: Code, row: tuple[Any, ...], kind: Any, result: Any, left: Any, right: Any
) -> Value:
    instruction = row[1 if kind == INT else 2 if kind in (BOOL, UNSIGNED) else 3]
    if instruction is None or not isinstance(kind, Number):
        raise CompileError(f"kernels have no {row[0].__name__} of {kind}")
    left, right = code.convert(left, kind), code.convert(right, kind)
    return code.emit(result, f"{instruction} {left}, {right.name}")
