"""Operations on a tuple of four vectors: one row of a tile, or the same units of four rows."""

from nadekit._kernels.core.compiling import HAS_AVX512, inlined
from nadekit._kernels.core.simd import LANES, Pointer, Vector, fma, load, store

Pair = tuple[Vector, Vector]
Vector4 = tuple[Vector, Vector, Vector, Vector]
Offsets = tuple[int, int, int, int]

# The units for which four rows of weights and of their gradient fit in the registers.
STRIP = 2 * LANES if HAS_AVX512 else LANES


@inlined
def load_tile(memory: Pointer) -> Vector4:
    return load(memory, 0), load(memory, LANES), load(memory, 2 * LANES), load(memory, 3 * LANES)


@inlined
def store_four(memory: Pointer, step: int, four: Vector4) -> None:
    store(memory, 0, four[0])
    store(memory, step, four[1])
    store(memory, 2 * step, four[2])
    store(memory, 3 * step, four[3])


@inlined
def store_tile(memory: Pointer, tile: Vector4) -> None:
    store_four(memory, LANES, tile)


@inlined
def load_rows(memory: Pointer, at: Offsets) -> Vector4:
    return load(memory, at[0]), load(memory, at[1]), load(memory, at[2]), load(memory, at[3])


@inlined
def add_to(memory: Pointer, at: int, value: Vector) -> None:
    store(memory, at, load(memory, at) + value)


@inlined
def add_to_rows(memory: Pointer, at: Offsets, values: Vector4) -> None:
    add_to(memory, at[0], values[0])
    add_to(memory, at[1], values[1])
    add_to(memory, at[2], values[2])
    add_to(memory, at[3], values[3])


@inlined
def added(a: Vector4, b: Vector4) -> Vector4:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]


@inlined
def add_multiples(totals: Vector4, four: Vector4, factor: Vector) -> Vector4:
    first, second = fma(four[0], factor, totals[0]), fma(four[1], factor, totals[1])
    return first, second, fma(four[2], factor, totals[2]), fma(four[3], factor, totals[3])


@inlined
def add_products(total: Vector, a: Vector4, b: Vector4) -> Vector:
    return fma(a[3], b[3], fma(a[2], b[2], fma(a[1], b[1], fma(a[0], b[0], total))))
