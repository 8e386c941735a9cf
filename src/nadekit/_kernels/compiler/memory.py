"""Reading and writing arrays, pointers and records, and reading a kernel's arguments."""

from typing import Any

import numpy as np

from nadekit._kernels.compiler.code import Code
from nadekit._kernels.compiler.operators import arithmetic, compare, select
from nadekit._kernels.compiler.values import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT,
    INTEGERS,
    ArrayType,
    CompileError,
    Number,
    PointerType,
    RecordType,
    TupleType,
    Value,
    make_tuple,
    number_type,
    type_of,
)


def items(code: Code, value: Any) -> Any:
    """A tuple's items, as a Python tuple."""
    kind = type_of(value)
    if not isinstance(kind, TupleType):
        raise CompileError(f"{kind} is not a tuple")
    return make_tuple(kind.kind, [item(code, value, at) for at in range(len(kind.items))])


def item(code: Code, value: Any, index: Any) -> Any:
    """`value[index]`, which is not bounds-checked, and does not count back from the end."""
    if isinstance(value, tuple) and not isinstance(index, Value):
        return value[index]
    kind = type_of(value)
    if not isinstance(kind, TupleType):
        return _load(code, element(code, value, index))
    if isinstance(index, Value):
        found, *others = items(code, value)
        for place, other in enumerate(others, 1):
            found = select(code, compare(code, "Eq", index, place), other, found)
        return found
    return _argument(code, value, sum(it.n_words for it in kind.items[:index]), kind.items[index])


def attribute(code: Code, value: Any, name: str) -> Any:
    kind = value.type if isinstance(value, Value) else None
    if kind is None:
        return getattr(value, name)
    if isinstance(kind, TupleType) and name in getattr(kind.kind, "_fields", ()):
        return item(code, value, kind.kind._fields.index(name))  # type: ignore[attr-defined]
    if isinstance(kind, ArrayType) and name == "shape":
        return tuple(_argument(code, value, 1 + axis, INT) for axis in range(kind.ndim))
    raise CompileError(f"{kind} has no attribute {name}")


def pointer(code: Code, memory: Any, index: Any) -> Value:
    """The address of an element of an array or a pointer, indexed flat."""
    kind = type_of(memory)
    if not isinstance(kind, ArrayType | PointerType) or type_of(index) not in INTEGERS:
        raise CompileError(f"cannot index {kind} by {type_of(index)}")
    result = PointerType(kind.dtype)
    start = _argument(code, memory, 0, result) if isinstance(kind, ArrayType) else memory
    offset = code.convert(index, INT)
    return code.emit(result, f"getelementptr [{kind.dtype.itemsize} x i8], {start}, {offset}")


def element(code: Code, memory: Any, index: Any) -> Value:
    """The address of `memory[index]`. An array needs an index for each axis."""
    kind = type_of(memory)
    if isinstance(kind, RecordType):
        assert kind.dtype.fields is not None
        dtype, offset, *_ = kind.dtype.fields[index]
        return code.emit(PointerType(dtype), f"getelementptr i8, {memory}, i64 {offset}")
    flat, *others = index if isinstance(index, tuple) else (index,)
    if 1 + len(others) != getattr(kind, "ndim", 1):
        raise CompileError(f"{kind} does not have {1 + len(others)} axes")
    for axis, own in enumerate(others, 1):
        rows = arithmetic(code, "Mult", flat, _argument(code, memory, 1 + axis, INT))
        flat = arithmetic(code, "Add", rows, own)
    return pointer(code, memory, flat)


def store(code: Code, address: Value, value: Any) -> None:
    dtype = address.type.dtype
    kind = number_type(dtype)
    value, stored = code.convert(value, kind), _stored_type(dtype)
    if stored != kind.llvm:
        cast = "zext" if kind == BOOL else "trunc"
        value = f"{stored} {code.emit(kind, f'{cast} {value} to {stored}').name}"
    code.do(f"store {value}, {address}")


def _load(code: Code, address: Value) -> Value:
    dtype = address.type.dtype
    if dtype.names:
        return Value(RecordType(dtype), address.name)
    kind, stored = number_type(dtype), _stored_type(dtype)
    loaded = code.emit(kind, f"load {stored}, {address}")
    if stored == kind.llvm:
        return loaded
    if kind == BOOL:
        return code.emit(BOOL, f"icmp ne i8 {loaded.name}, 0")
    return code.emit(
        kind, f"{'sext' if dtype.kind == 'i' else 'zext'} {stored} {loaded.name} to i64"
    )


def _stored_type(dtype: np.dtype[Any]) -> str:
    return number_type(dtype).llvm if dtype.kind == "f" else f"i{8 * dtype.itemsize}"


def _argument(code: Code, words: Value, offset: int, kind: Any) -> Any:
    """What lies `offset` words into the arguments. They never change, so loads may be moved."""
    address = code.emit(kind, f"getelementptr inbounds i64, {words}, i64 {offset}")
    if not isinstance(kind, Number | PointerType):
        return address
    stored = {BOOL: INT, FLOAT32: FLOAT64}.get(kind, kind)  # type: ignore[arg-type]
    word = code.emit(stored, f"load {stored.llvm}, ptr {address.name}, !invariant.load !{{}}")
    return code.convert(word, kind)
