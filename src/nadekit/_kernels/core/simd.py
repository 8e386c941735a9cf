"""A vector of 16 float32 lanes for kernels, and raw pointers to load it from.

An automatic vectoriser cannot keep values in registers across loops. LLVM maps this type onto
whatever the processor has: one AVX-512 register, two AVX2 or four NEON.

Arithmetic operators work on vectors, and a number may stand for a vector anywhere. Lanewise
operations and `store` also take parts (see PART). A `memory` argument is a C-contiguous array or
a pointer, indexed flat and never bounds-checked.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from nadekit._kernels.compiler import memory
from nadekit._kernels.compiler.code import Code
from nadekit._kernels.compiler.values import (
    BOOL,
    FLOAT32,
    INT,
    UNSIGNED,
    CompileError,
    Number,
    PointerType,
    Value,
    type_of,
    vector_type,
)
from nadekit._kernels.core.compiling import HAS_AVX512, primitive
from nadekit._typing import Float32

LANES = 16
# A loop that needs many vectors at once works on parts of this many lanes, one register each.
PART = LANES if HAS_AVX512 else LANES // 2

Vector: TypeAlias = Any
Pointer: TypeAlias = Any

_VECTOR, _PART = vector_type(LANES), vector_type(PART)
_INTS, _FLAGS = Number(f"<{LANES} x i32>", 0), Number(f"<{LANES} x i1>", 0)
_SHORT = Number(f"i{LANES}", 0)


def padded(size: int, multiple: int = LANES) -> int:
    return -(-size // multiple) * multiple


def aligned_zeros(*shape: int) -> Float32:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + LANES, np.float32)
    start = -spare.__array_interface__["data"][0] % 64 // 4
    return spare[start : start + size].reshape(shape)


def _vectors(code: Code, values: Sequence[Any], of_numbers: Number = _VECTOR) -> list[Value]:
    """The values as vectors of one type: that of any vector among them."""
    kind = next((it for it in map(type_of, values) if getattr(it, "lanes", 0)), of_numbers)
    return [code.convert(value, kind) for value in values]


def _lanewise(write: Callable[..., Value], of_numbers: Number = _VECTOR) -> Any:
    """A primitive from `write(code, *vectors)`."""
    return primitive(lambda code, *values: write(code, *_vectors(code, values, of_numbers)))


def _intrinsic(name: str, code: Code, *vectors: Value) -> Value:
    kind = vectors[0].type
    return code.call(kind, f"llvm.{name}.v{kind.lanes}f32", *vectors)


def _select(comparison: str, code: Code, a: Value, b: Value, yes: Value, no: Value) -> Value:
    flags = code.emit(Number(f"<{a.type.lanes} x i1>", 0), f"fcmp {comparison} {a}, {b.name}")
    return code.emit(a.type, f"select {flags}, {yes}, {no}")


def _bits_as(kind: Any, code: Code, value: Value) -> Value:
    return code.emit(kind, f"bitcast {value} to {kind.llvm}")


def _scale_by_power_of_two(code: Code, value: Value, biased: Value) -> Value:
    exponent = code.emit(_INTS, f"shl {_bits_as(_INTS, code, biased)}, splat (i32 23)")
    added = code.emit(_INTS, f"add {_bits_as(_INTS, code, value)}, {exponent.name}")
    return _bits_as(_VECTOR, code, added)


def _exponent_of(code: Code, value: Value) -> Value:
    bits = code.emit(_INTS, f"lshr {_bits_as(_INTS, code, value)}, splat (i32 23)")
    exponent = code.emit(_INTS, f"sub {bits}, splat (i32 127)")
    return code.emit(_VECTOR, f"sitofp {exponent} to {_VECTOR.llvm}")


def _fold(code: Code, left: Value, right: Value, picks: Sequence[int], gap: int) -> Value:
    partners = [pick + gap for pick in picks]
    first, second = (code.shuffle(_VECTOR, left, right, each) for each in (picks, partners))
    return code.emit(_VECTOR, f"fadd {first}, {second.name}")


def _fold_four(code: Code, a: Value, b: Value, c: Value, d: Value) -> Value:
    halves = [*range(8), *range(16, 24)]
    quarters = [8 * (lane // 4) + lane % 4 for lane in range(LANES)]
    return _fold(code, _fold(code, a, b, halves, 8), _fold(code, c, d, halves, 8), quarters, 4)


def _fold_sixteen(code: Code, a: Value, b: Value, c: Value, d: Value) -> Value:
    # These folds stay within 128-bit groups, where shuffles are cheap; one transpose ends them.
    pairs = [group + pick for group in (0, 4, 8, 12) for pick in (0, 1, 16, 17)]
    singles = [group + pick for group in (0, 4, 8, 12) for pick in (0, 2, 16, 18)]
    totals = _fold(code, _fold(code, a, b, pairs, 2), _fold(code, c, d, pairs, 2), singles, 1)
    return code.shuffle(_VECTOR, totals, totals, [4 * (at % 4) + at // 4 for at in range(LANES)])


def _total(code: Code, vector: Value) -> Value:
    for gap in (8, 4, 2, 1):
        vector = _fold(code, vector, vector, range(LANES), gap)
    return code.emit(FLOAT32, f"extractelement {vector}, i32 0")


def _where_bits(code: Code, bits: Any, *choices: Any) -> Value:
    word = code.emit(_SHORT, f"trunc {code.convert(bits, INT)} to i16")
    yes, no = _vectors(code, choices)
    return code.emit(_VECTOR, f"select {_bits_as(_FLAGS, code, word)}, {yes}, {no}")


def _nonzero_bits(code: Code, vector: Value) -> Value:
    flags = code.emit(_FLAGS, f"fcmp une {vector}, zeroinitializer")
    return code.emit(UNSIGNED, f"zext {_bits_as(_SHORT, code, flags)} to i64")


def _lowest_bit(code: Code, bits: Value) -> Value:
    return code.call(INT, "llvm.cttz.i64", bits, code.convert(True, BOOL))


def _widened(code: Code, part: Value) -> Value:
    return code.shuffle(_VECTOR, part, code.convert(0.0, _PART), range(LANES))


def _floats_at(code: Code, source: Any, index: Any) -> Value:
    address = memory.pointer(code, source, index)
    if address.type.dtype != np.float32:
        raise CompileError(f"vectors lie in float32 memory, not {address.type.dtype}")
    return address


def _load(kind: Number, code: Code, source: Any, index: Any) -> Value:
    return code.emit(kind, f"load {kind.llvm}, {_floats_at(code, source, index)}, align 4")


def _store(code: Code, target: Any, index: Any, value: Any) -> None:
    code.do(f"store {_vectors(code, [value])[0]}, {_floats_at(code, target, index)}, align 4")


def _prefetch(code: Code, source: Any, index: Any) -> None:
    name = "llvm.prefetch.p0"  # Its options are: to read, into the nearest cache, as data.
    code.declarations[name] = f"declare void @{name}(ptr, i32, i32, i32)"
    code.do(f"call void @{name}({_floats_at(code, source, index)}, i32 0, i32 3, i32 1)")


def _viewed_as(dtype: str, code: Code, address: Value) -> Value:
    return Value(PointerType(np.dtype(dtype)), memory.pointer(code, address, 0).name)


splat = _lanewise(lambda code, a: a)
splat_part = _lanewise(lambda code, a: a, _PART)
# The same value, but kept in a register: LLVM would load a constant again on each use.
pinned = _lanewise(partial(_intrinsic, "arithmetic.fence"))
sqrt = _lanewise(partial(_intrinsic, "sqrt"))
absolute = _lanewise(partial(_intrinsic, "fabs"))
fma = _lanewise(partial(_intrinsic, "fmuladd"))  # (a, b, c): a * b + c
# A NaN in the second argument comes through.
maximum = _lanewise(lambda code, a, b: _select("ogt", code, a, b, a, b))
minimum = _lanewise(lambda code, a, b: _select("olt", code, a, b, a, b))
where_less = _lanewise(partial(_select, "olt"))  # (a, b, yes, no)
where_equal = _lanewise(partial(_select, "oeq"))
where_bits = primitive(_where_bits)  # (bits, yes, no): lane i follows bit i of an integer
nonzero_bits = _lanewise(_nonzero_bits)  # (vector): a uint64 whose bit i says if lane i is not 0
lowest_bit = primitive(_lowest_bit)  # (bits): the place of the lowest 1, which must exist
# (value, n + ROUNDER) gives value * 2**n, by adding n to the exponent's bits.
scale_by_power_of_two = _lanewise(_scale_by_power_of_two)
ROUNDER = 1.5 * 2**23
exponent_of = _lanewise(_exponent_of)  # floor(log2(value)), for a positive value
# fold_sixteen of four fold_fours holds, in lane i, the total of the i-th of the 16 vectors.
fold_four = _lanewise(_fold_four)
fold_sixteen = _lanewise(_fold_sixteen)
total = _lanewise(_total)  # (vector): the sum of its lanes
widened = _lanewise(_widened, _PART)  # (part): a whole vector, padded with zeros

pointer = primitive(memory.pointer)  # (memory, index): a pointer to that element
load = primitive(partial(_load, _VECTOR))  # (memory, index): the 16 floats from there
load_part = primitive(partial(_load, _PART))
store = primitive(_store)  # (memory, index, vector)
prefetch = primitive(_prefetch)  # (memory, index): start to load a cache line, valid or not
as_doubles = primitive(partial(_viewed_as, "f8"))  # (memory): the same bytes, as float64
as_integers = primitive(partial(_viewed_as, "i8"))
