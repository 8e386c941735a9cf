"""A vector of 16 float32 lanes for Numba, and raw pointers to load it from.

Numba's automatic vectoriser cannot keep values in registers across loops. LLVM maps this type
onto whatever the processor has: one AVX-512 register, two AVX2 or four NEON.

Arithmetic operators work on vectors, and a number may stand for a vector anywhere. Lanewise
operations and `store` also take parts (see PART). A `memory` argument is a C-contiguous array or
a pointer, indexed flat and never bounds-checked.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from nadekit._kernels.core.compiling import HAS_AVX512, llvm_intrinsic
from nadekit._typing import Float32

LANES = 16
# A loop that needs many vectors at once works on parts of this many lanes, one register each.
PART = LANES if HAS_AVX512 else LANES // 2

Vector: TypeAlias = Any
Pointer: TypeAlias = Any

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_INT, LANES)


def padded(size: int, multiple: int = LANES) -> int:
    return -(-size // multiple) * multiple


def aligned_zeros(*shape: int) -> Float32:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + LANES, np.float32)
    start = -spare.__array_interface__["data"][0] % 64 // 4
    return spare[start : start + size].reshape(shape)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__(name=f"nadekit.Vector{width}")
        self.width = width


def _floats(kind: _VectorType) -> Any:
    return ir.VectorType(ir.FloatType(), kind.width)


def _common(*kinds: Any) -> Any:
    """The type of the vectors among some arguments, if they have one."""
    return next((kind for kind in kinds if isinstance(kind, _VectorType)), None)


_VECTOR, _PART = _VectorType(LANES), _VectorType(PART)
register_model(_VectorType)(lambda manager, it: models.PrimitiveModel(manager, it, _floats(it)))


def _shuffle(builder: Any, left: Any, right: Any, picks: Sequence[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(_INT, len(picks))(list(picks)))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, like: Any = _VECTOR) -> Any:
    if kind == like:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_floats(like)(ir.Undefined), number, _INT(0))
    return _shuffle(builder, first, first, [0] * like.width)


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    floats = vectors[0].type
    kind, name = ir.FunctionType(floats, [floats] * len(vectors)), f"llvm.{name}.v{floats.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), vectors)


def _generator(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs, like = zip(values, signature.args, strict=True), signature.return_type
        return emit(builder, *(_as_vector(context, builder, *pair, like) for pair in pairs))

    return generate


def _lanewise(arity: int, emit: Callable[..., Any], of_numbers: Any = _VECTOR) -> Any:
    """An intrinsic from `emit(builder, *vectors)`, which returns an LLVM vector."""

    def typed(*kinds: Any) -> Any:
        return (_common(*kinds) or of_numbers)(*kinds), _generator(emit)

    # Numba reads an intrinsic's arity from its Python signature.
    typers: list[Callable[..., Any]] = [
        lambda context, a: typed(a),
        lambda context, a, b: typed(a, b),
        lambda context, a, b, c: typed(a, b, c),
        lambda context, a, b, c, d: typed(a, b, c, d),
    ]
    return intrinsic(typers[arity - 1])


def _select(comparison: str) -> Callable[..., Any]:
    return lambda code, a, b, yes, no: code.select(code.fcmp_ordered(comparison, a, b), yes, no)


def _scale_by_power_of_two(builder: Any, value: Any, biased: Any) -> Any:
    exponent = builder.shl(builder.bitcast(biased, _INTS), ir.Constant(_INTS, [23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTS), exponent), _FLOATS)


def _exponent_of(builder: Any, value: Any) -> Any:
    bits = builder.lshr(builder.bitcast(value, _INTS), ir.Constant(_INTS, [23] * LANES))
    return builder.sitofp(builder.sub(bits, ir.Constant(_INTS, [127] * LANES)), _FLOATS)


def _fold(builder: Any, left: Any, right: Any, picks: Sequence[int], gap: int) -> Any:
    partners = [pick + gap for pick in picks]
    return builder.fadd(*(_shuffle(builder, left, right, each) for each in (picks, partners)))


def _fold_four(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    halves = [*range(8), *range(16, 24)]
    quarters = [8 * (lane // 4) + lane % 4 for lane in range(LANES)]
    ab, cd = _fold(builder, a, b, halves, 8), _fold(builder, c, d, halves, 8)
    return _fold(builder, ab, cd, quarters, 4)


def _fold_sixteen(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    # These folds stay within 128-bit groups, where shuffles are cheap; one transpose ends them.
    pairs = [group + pick for group in (0, 4, 8, 12) for pick in (0, 1, 16, 17)]
    singles = [group + pick for group in (0, 4, 8, 12) for pick in (0, 2, 16, 18)]
    ab, cd = _fold(builder, a, b, pairs, 2), _fold(builder, c, d, pairs, 2)
    totals = _fold(builder, ab, cd, singles, 1)
    return _shuffle(builder, totals, totals, [4 * (lane % 4) + lane // 4 for lane in range(LANES)])


splat = _lanewise(1, lambda code, a: a)
splat_part = _lanewise(1, lambda code, a: a, _PART)
# The same value, but kept in a register: LLVM would load a constant again on each use.
pinned = _lanewise(1, lambda code, a: _call(code, "arithmetic.fence", a))
sqrt = _lanewise(1, lambda code, a: _call(code, "sqrt", a))
absolute = _lanewise(1, lambda code, a: _call(code, "fabs", a))
fma = _lanewise(3, lambda code, a, b, c: _call(code, "fmuladd", a, b, c))  # a * b + c
# A NaN in the second argument comes through.
maximum = _lanewise(2, lambda code, a, b: _select(">")(code, a, b, a, b))
minimum = _lanewise(2, lambda code, a, b: _select("<")(code, a, b, a, b))
where_less = _lanewise(4, _select("<"))  # (a, b, yes, no)
where_equal = _lanewise(4, _select("=="))
# (value, n + ROUNDER) gives value * 2**n, by adding n to the exponent's bits.
scale_by_power_of_two = _lanewise(2, _scale_by_power_of_two)
ROUNDER = 1.5 * 2**23
exponent_of = _lanewise(1, _exponent_of)  # floor(log2(value)), for a positive value
# fold_sixteen of four fold_fours holds, in lane i, the total of the i-th of the 16 vectors.
fold_four = _lanewise(4, _fold_four)
fold_sixteen = _lanewise(4, _fold_sixteen)


def _overload_operator(operations: Sequence[Callable[..., Any]], instruction: str) -> None:
    generate = _generator(lambda builder, a, b: getattr(builder, instruction)(a, b))
    for operation in operations:
        type_callable(operation)(lambda context: lambda a, b: _common(a, b))
        for pair in ((_VectorType,) * 2, (_VectorType, types.Number), (types.Number, _VectorType)):
            lower_builtin(operation, *pair)(generate)


_overload_operator((operator.add, operator.iadd), "fadd")
_overload_operator((operator.sub, operator.isub), "fsub")
_overload_operator((operator.mul, operator.imul), "fmul")
_overload_operator((operator.truediv, operator.itruediv), "fdiv")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The address of `memory[index]`, which are an intrinsic's first two arguments."""
    memory, kind = values[0], signature.args[0]
    if isinstance(kind, types.Array):
        memory = context.make_array(kind)(context, builder, memory).data
    return builder.gep(memory, [context.cast(builder, values[1], signature.args[1], types.intp)])


def _holds_floats(memory: Any) -> bool:
    return bool(memory.dtype == types.float32 and getattr(memory, "layout", "C") == "C")


def _pointer(context: Any, memory: Any, index: Any) -> Any:
    return types.CPointer(memory.dtype)(memory, index), _address


def _loader(kind: _VectorType) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        return builder.load(builder.bitcast(address, _floats(kind).as_pointer()), align=4)

    def load(context: Any, memory: Any, index: Any) -> Any:
        return (kind(memory, index), generate) if _holds_floats(memory) else None

    return intrinsic(load)


def _store(context: Any, memory: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        vector = _as_vector(context, builder, values[2], value, _common(value) or _VECTOR)
        builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)
        return context.get_dummy_value()

    return (types.none(memory, index, value), generate) if _holds_floats(memory) else None


def _total(builder: Any, vector: Any) -> Any:
    for gap in (8, 4, 2, 1):
        vector = _fold(builder, vector, vector, range(LANES), gap)
    return builder.extract_element(vector, _INT(0))


def _where_bits(context: Any, bits: Any, yes: Any, no: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = context.cast(builder, values[0], bits, types.uint16)
        choices = (_as_vector(context, builder, *it) for it in ((values[1], yes), (values[2], no)))
        return builder.select(builder.bitcast(word, ir.VectorType(ir.IntType(1), LANES)), *choices)

    return _VECTOR(bits, yes, no), generate


where_bits = intrinsic(_where_bits)  # (bits, yes, no): lane i follows bit i of an integer
pointer = intrinsic(_pointer)  # (memory, index): a pointer to that element
load = _loader(_VECTOR)  # (memory, index): the 16 floats from there
store = intrinsic(_store)  # (memory, index, vector)
load_part = _loader(_PART)
total = llvm_intrinsic(types.float32(_VECTOR), _total)  # (vector): the sum of its lanes
# (part): a whole vector, padded with zeros
widened = llvm_intrinsic(
    _VECTOR(_PART), lambda code, a: _shuffle(code, a, a.type(None), range(LANES))
)
# (pointer): the same memory, as float64
as_doubles = llvm_intrinsic(
    types.CPointer(types.float64)(types.CPointer(types.float32)),
    lambda code, address: code.bitcast(address, ir.DoubleType().as_pointer()),
)
