"""A compiled function gives what Python gives, and what cannot be compiled is refused by line."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest

from nadekit import NADE
from nadekit._kernels import score
from nadekit._kernels.binary import sample as binary_sample
from nadekit._kernels.binary import score as binary_score
from nadekit._kernels.binary import train as binary_train
from nadekit._kernels.compiler.kernel import Kernel
from nadekit._kernels.compiler.target import Target, machine_code
from nadekit._kernels.compiler.values import CompileError
from nadekit._kernels.core.compiling import inlined, kernel, subroutine
from nadekit._kernels.general import deep, sample, train

WHOLE = (-9, -8, -1, 0, 1, 3, 8, 13)
REAL = (-2.5, -0.0, 0.3, 7.0, math.nan)
RECORD = np.dtype([("flag", "?"), ("small", "i2"), ("byte", "u1"), ("x", "f4"), ("y", "f8")])


class Pair(NamedTuple):
    first: int
    rest: tuple


def integers(a, b, out):
    out[0], out[1], out[2], out[3] = a + b, a - b, a * b, -a
    out[4], out[5], out[6], out[7] = a // 4, a % 4, a // -3, a % 3
    out[8], out[9], out[10], out[11] = a & b, a | b, a ^ ~b, (a << 3) + (a >> 1)
    out[12], out[13], out[14] = min(a, b, 2), max(a, b), (a > 0) + (b > 0)
    out[15], out[16], out[17] = a < b <= 3, a and b, (not b) or b > 1 or a
    out[18] = (a, b, 5)[a % 3]
    if b:
        out[19], out[20], out[21] = a // b, a % b, a / b


def reals(a, b, out):
    out[0], out[1], out[2], out[3] = a + b, a * b - 1, -a, a / 3
    out[4], out[5], out[6], out[7] = a < b, a >= b, a == b, a != b
    out[8], out[9], out[10] = min(a, b), max(a, b), 1 if a else 2
    out[11], out[12], out[13] = math.asinh(a), math.hypot(a, b), np.rint(a)
    out[14] = 0 if math.isnan(a) else int(a)


@inlined
def swapped(pair):
    return Pair(pair.rest[0], (pair.first, pair.rest[1]))


@subroutine
def first_multiple(a, b):
    for number in range(a, a + 5):
        if number % 4 == 0:
            return number, 0.5
    return b, 1


def control(a, b, out):
    total, last = 0, -1
    for last in range(a, b):
        if last == 2:
            continue
        for step in range(5, last, -2):
            total += step / 4  # An integer at first, and then a float.
            if total > 9:
                break
    out[0], out[1] = total, last
    pair = Pair(a, (b, 0))
    while pair.rest[1] < b:
        first, (second, count) = swapped(pair)
        pair = Pair(first, (second, count + 3))
    out[2], (out[3], out[4]) = pair
    out[5] = out[6] = first_multiple(a, b)[0]
    out[5] += first_multiple(a * 0 + 1, b)[1]


@pytest.mark.parametrize(
    ("function", "values"), [(integers, WHOLE), (reals, REAL), (control, WHOLE)]
)
def test_it_agrees_with_python(function, values):
    compiled = kernel(function)
    for a, b in itertools.product(values, repeat=2):
        found, expected = np.zeros((2, 22))
        compiled(a, b, found)
        function(a, b, expected)
        np.testing.assert_allclose(found, expected, rtol=1e-15, err_msg=f"{a}, {b}")


def memory(arguments, table, cube, out):
    records, (scale, flag) = arguments.first, arguments.rest
    for row in range(len(records)):
        own = records[row]
        out[row, 0], out[row, 1] = own["small"] + own["flag"], own["byte"]
        out[row, 2] = own["x"] * scale + own["y"] * flag
        table[row] = own["small"] < 0
        cube[row, 1, 2] -= cube.shape[2] + cube[row, 0, 1]
    return len(cube)


def test_it_reads_and_writes_arrays_as_numpy_does():
    records = np.array([(True, -300, 255, 0.5, 1e-9), (False, 7, 1, -2, 3)], RECORD)
    results = []
    for function in (memory, kernel(memory)):
        arrays = np.zeros(2, bool), np.arange(24, dtype="i2").reshape(2, 3, 4), np.zeros((2, 3))
        assert function(Pair(records, (np.float32(0.25), True)), *arrays) == 2
        results.append(arrays)
    np.testing.assert_equal(*results)


@kernel
def precision(x, bits, out):
    out[0], out[1], out[2] = x * x, x * 0.1, x * 3
    out[3], out[4] = bits >> np.uint64(60), np.uint32(bits)


def test_a_float32_is_widened_by_any_other_number():
    x, out = np.float32(1.1), np.zeros(5)
    precision(x, np.uint64(2**64 - 2), out)
    assert out.tolist() == [float(x * x), float(x) * 0.1, float(x) * 3, 15, 2**32 - 2]


def unassigned(out):
    if out[0]:
        x = 1
    out[0] = x


def allocates(out):
    out[0] = np.zeros(3)[0]


def slices(out):
    out[0] = out[1:]


def two_axes(out):
    out[0, 0] = 1


def float_index(out):
    out[out[0]] = 1


def mixed_signs(out):
    out[0] = max(np.uint32(out[1]), -1)


def with_a_base(out):
    out[0] = math.log(out[1], 2)


@pytest.mark.parametrize(
    ("function", "line", "message"),
    [
        (unassigned, 3, "x must be assigned"),
        (allocates, 1, "cannot call np.zeros"),
        (slices, 1, "cannot use `1:`"),
        (two_axes, 1, "does not have 2 axes"),
        (float_index, 1, "cannot index"),
        (mixed_signs, 1, "do not mix"),
        (with_a_base, 1, "cannot give log 2 arguments"),
    ],
)
def test_a_refusal_names_the_line(function, line, message):
    with pytest.raises(CompileError, match=message) as caught:
        kernel(function)(np.zeros(3))
    assert caught.value.__notes__[0].endswith(f".py:{function.__code__.co_firstlineno + line}")


def test_an_array_with_gaps_is_refused():
    with pytest.raises(ValueError, match="C-contiguous"):
        kernel(reals)(1.0, 2.0, np.zeros(60)[::2])


def test_the_networks_kernels_compile_for_arm():
    rng = np.random.default_rng(0)
    numbers = rng.random((40, 2))
    for X, n_layers in ((numbers < 0.5, 1), (numbers, 1), (numbers, 2)):
        NADE(n_layers=n_layers, max_epochs=1).fit(X).sample()
    modules = (binary_train, binary_score, binary_sample, score, train, sample, deep)
    kernels = [it for module in modules for it in vars(module).values() if isinstance(it, Kernel)]
    assert len(kernels) >= len(modules)
    for each in kernels:
        text = each.llvm_text(next(iter(each.entries)))
        code = machine_code(text, Target("aarch64-unknown-linux-gnu", "generic", "+neon"))
        assert (code[:4], code[18]) == (b"\x7fELF", 183)  # ELF's number for AArch64.
