"""The types and values of a kernel while it is being translated.

An expression gives a `Value`, a tuple of expressions' results, or a plain Python constant.
A kernel's arguments lie in one block of 64-bit words: a number takes one, an array takes its
address and then its shape, and a tuple takes those of its items.
"""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np


class CompileError(TypeError):
    """A kernel uses something that the compiler does not have."""


@dataclass(frozen=True)
class Number:
    """Arithmetic gives the operand type of higher `rank`."""

    llvm: str
    rank: int
    lanes: int = 0
    n_words = 1


BOOL, INT, UNSIGNED = Number("i1", 0), Number("i64", 1), Number("i64", 2)
FLOAT32, FLOAT64 = Number("float", 3), Number("double", 4)
INTEGERS = (BOOL, INT, UNSIGNED)
NUMBER_OF_KIND = {"b": BOOL, "i": INT, "u": INT, "u8": UNSIGNED, "f4": FLOAT32, "f8": FLOAT64}


def vector_type(lanes: int) -> Number:
    return Number(f"<{lanes} x float>", 5, lanes)


@dataclass(frozen=True)
class PointerType:
    dtype: np.dtype[Any]
    llvm = "ptr"


@dataclass(frozen=True)
class RecordType:
    """An element of a structured array, held by its address."""

    dtype: np.dtype[Any]
    llvm = "ptr"


@dataclass(frozen=True)
class ArrayType:
    """An array among the arguments, held by the address of its words."""

    dtype: np.dtype[Any]
    ndim: int
    llvm = "ptr"

    @property
    def n_words(self) -> int:
        return 1 + self.ndim


@dataclass(frozen=True)
class TupleType:
    """One among the arguments `is_stored`, and held by the address of its words."""

    kind: type
    items: tuple[Any, ...]
    is_stored: bool = False
    llvm = "ptr"

    @property
    def n_words(self) -> int:
        return sum(item.n_words for item in self.items)


@dataclass(frozen=True)
class Value:
    type: Any
    name: str  # An LLVM register or constant.

    def __str__(self) -> str:
        return f"{self.type.llvm} {self.name}"


def number_type(dtype: np.dtype[Any]) -> Number:
    """The type that an element has once it is loaded. Short integers become 64 bits wide."""
    found = NUMBER_OF_KIND.get(f"{dtype.kind}{dtype.itemsize}", NUMBER_OF_KIND.get(dtype.kind))
    if found is None or not dtype.isnative:
        raise CompileError(f"kernels have no numbers of the type {dtype}")
    return found


def type_of(value: Any) -> Any:
    if isinstance(value, Value):
        return value.type
    if isinstance(value, tuple):
        return TupleType(type(value), tuple(map(type_of, value)))
    if isinstance(value, int | float | np.number | np.bool_):
        return number_type(np.asarray(value).dtype)
    raise CompileError(f"{value!r} is not a value that a kernel can hold")


def constant(number: Any, kind: Number) -> Value:
    if kind in INTEGERS:
        return Value(kind, str(int(bool(number) if kind == BOOL else number)))
    exact = float(number if kind == FLOAT64 else np.float32(number))
    text = "0x" + struct.pack(">d", exact).hex()  # LLVM spells a float32 as a float64 too.
    return Value(kind, f"splat (float {text})" if kind.lanes else text)


def common_type(*types: Any) -> Any:
    """The narrowest type that holds them all. An integer and a float32 need a float64."""
    first = types[0]
    if all(it == first for it in types):
        return first
    if {INT, UNSIGNED} <= set(types):
        raise CompileError("signed and unsigned integers do not mix. Cast one with np.uint64")
    if all(isinstance(it, Number) for it in types) and len({it.lanes for it in types} - {0}) < 2:
        widest = max(types, key=lambda it: it.rank)
        return FLOAT64 if widest == FLOAT32 and {INT, UNSIGNED} & set(types) else widest
    if all(map(is_local_tuple, types)) and len({(it.kind, len(it.items)) for it in types}) == 1:
        columns = zip(*(it.items for it in types), strict=True)
        return TupleType(first.kind, tuple(common_type(*column) for column in columns))
    raise CompileError(f"no one type holds {' and '.join(map(str, dict.fromkeys(types)))}")


def is_local_tuple(kind: Any) -> bool:
    return isinstance(kind, TupleType) and not kind.is_stored


def make_tuple(kind: Any, items: Iterable[Any]) -> Any:
    return tuple(items) if kind is tuple else kind(*items)


def leaves(value: Any) -> list[Any]:
    """What nested tuples hold, in order."""
    return [leaf for it in value for leaf in leaves(it)] if isinstance(value, tuple) else [value]


def assemble(kind: Any, names: Iterator[str]) -> Any:
    """A value of this type, whose leaves take the next names."""
    if is_local_tuple(kind):
        return make_tuple(kind.kind, [assemble(item, names) for item in kind.items])
    return Value(kind, next(names))
