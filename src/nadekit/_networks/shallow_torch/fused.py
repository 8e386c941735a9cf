"""Triton kernels for the hidden layer on binary data, which keep its states in registers.

    x  (D, R, n)   by position: 1 where a row adds that row of W. R is 2 if a 0 has a row too.
    W  (D, R, H),  V  (D, H),  alpha  (D,),  z  (D, n)

A program owns a tile of rows and hidden units, and walks it along the positions. The backward
pass walks back, subtracting W to recover each state, so nothing of size n x D x H is stored.

A batch has too few tiles to fill a GPU, so the positions are also cut into at most _MOST_SPANS
spans. A matrix product gives each span's first state, and autograd carries the gradient between
spans. No two programs add to the same number, so a result repeats bit for bit.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from nadekit._networks.shallow_torch.precision import precisely


class Tile(NamedTuple):
    rows: int
    units: int
    warps: int
    stages: int


_FORWARD, _BACKWARD = Tile(16, 64, 1, 3), Tile(32, 32, 1, 3)
_MOST_SPANS, _SHORTEST_SPAN = 16, 8
_STATES_TO_FILL_A_GPU = 1 << 22
# Copies of the gradient, each for its own share of the rows.
_MOST_COPIES = 16


def hidden_logits(
    x: Tensor, W: Tensor, V: Tensor, c: Tensor, alpha: Tensor | None, *, relu: bool
) -> Tensor:
    """V_i g(alpha_i a_i) for each position and row, from the first states c of shape (n, H)."""
    (n_columns, _, n), n_hidden = x.shape, V.shape[1]
    wanted = min(triton.cdiv(_STATES_TO_FILL_A_GPU, max(n * n_hidden, 1)), _MOST_SPANS)
    span = max(triton.cdiv(n_columns, wanted), _SHORTEST_SPAN)
    starts = c[None]
    if n_full := (n_columns - 1) // span:
        x_of, W_of = (
            it[: n_full * span].unflatten(0, (n_full, span)).flatten(1, 2) for it in (x, W)
        )
        starts = torch.cat([starts, precisely(torch.matmul, x_of.mT, W_of)]).cumsum(0)
    tensors = (it if it is None else it.contiguous() for it in (x, W, V, alpha, starts))
    return _Spans.apply(*tensors, span, relu)


class _Spans(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        W: Tensor,
        V: Tensor,
        alpha: Tensor | None,
        starts: Tensor,
        span: int,
        relu: bool,
    ) -> Tensor:
        (n_spans, n, n_hidden), tile = starts.shape, _FORWARD
        grid = (triton.cdiv(n, tile.rows), triton.cdiv(n_hidden, tile.units), n_spans)
        z, ends = V.new_empty((grid[1], len(x), n)), torch.empty_like(starts)
        ctx.sizes = (n, len(x), span, n_hidden, x.shape[1], relu)
        with torch.cuda.device_of(x):
            _forward[grid](
                x, W, V, alpha, starts, ends, z, *ctx.sizes, *_shape(tile), num_warps=tile.warps
            )
        ctx.save_for_backward(x, W, V, alpha, ends)
        return z.sum(0)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dz: Tensor) -> tuple[Tensor | None, ...]:
        x, W, V, alpha, ends = ctx.saved_tensors
        (n_spans, n, n_hidden), tile = ends.shape, _BACKWARD
        n_copies = min(triton.cdiv(n, tile.rows), _MOST_COPIES)
        grid = (n_copies, triton.cdiv(n_hidden, tile.units), n_spans)
        dW, dV = W.new_zeros((n_copies, *W.shape)), V.new_zeros((n_copies, *V.shape))
        dalpha = None if alpha is None else alpha.new_zeros((n_copies * grid[1], len(alpha)))
        dstarts = torch.empty_like(ends)
        with torch.cuda.device_of(x):
            _backward[grid](
                *(x, W, V, alpha, ends, dz.contiguous(), dW, dV, dalpha, dstarts),
                *ctx.sizes,
                *_shape(tile),
                num_warps=tile.warps,
            )
        dalpha = None if dalpha is None else dalpha.sum(0)
        return None, dW.sum(0), dV.sum(0), dalpha, dstarts, None, None


def _shape(tile: Tile) -> tuple[int, int, int]:
    return tile.rows, tile.units, tile.stages


@triton.jit
def _activate(s, RELU: tl.constexpr):
    if RELU:
        h = tl.maximum(s, 0.0)
    else:
        # Unlike a division, a reciprocal root is one instruction, with no check of its range.
        root = tl.rsqrt(1.0 + tl.exp2(s * -1.4426950408889634))
        h = root * root
    return h


@triton.jit
def _forward(
    x, W, V, alpha, starts, ends, z, n, D, span,
    H: tl.constexpr, R: tl.constexpr, RELU: tl.constexpr,
    ROWS: tl.constexpr, UNITS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    units = tl.program_id(1) * UNITS + tl.arange(0, UNITS)
    has_row, has_unit = rows < n, units < H
    part = tl.program_id(2).to(tl.int64)
    tile = (part * n + rows[:, None]) * H + units[None, :]
    in_tile = has_row[:, None] & has_unit[None, :]
    z += tl.program_id(1).to(tl.int64) * D * n

    a = tl.load(starts + tile, in_tile, 0.0)
    first = part * span
    for step in tl.range(0, tl.minimum(span, D - first).to(tl.int32), num_stages=STAGES):
        i = first + step
        s = a
        if alpha is not None:
            s = a * tl.load(alpha + i)
        v = tl.load(V + i * H + units, has_unit, 0.0)
        tl.store(z + i * n + rows, tl.sum(_activate(s, RELU) * v[None, :], 1), has_row)
        for r in tl.static_range(R):
            bit = tl.load(x + (i * R + r) * n + rows, has_row, 0.0)
            a += bit[:, None] * tl.load(W + (i * R + r) * H + units, has_unit, 0.0)[None, :]
    tl.store(ends + tile, a, in_tile)


@triton.jit
def _backward(
    x, W, V, alpha, ends, dz, dW, dV, dalpha, dstarts, n, D, span,
    H: tl.constexpr, R: tl.constexpr, RELU: tl.constexpr,
    ROWS: tl.constexpr, UNITS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    units = tl.program_id(1) * UNITS + tl.arange(0, UNITS)
    has_unit = units < H
    copy, part = tl.program_id(0).to(tl.int64), tl.program_id(2).to(tl.int64)
    dW += copy * D * R * H
    dV += copy * D * H
    length = tl.minimum(span, D - part * span).to(tl.int32)
    last = part * span + length - 1

    for first_row in range(tl.program_id(0) * ROWS, n, tl.num_programs(0) * ROWS):
        rows = first_row + tl.arange(0, ROWS)
        has_row = rows < n
        tile = (part * n + rows[:, None]) * H + units[None, :]
        in_tile = has_row[:, None] & has_unit[None, :]
        a = tl.load(ends + tile, in_tile, 0.0)
        da = tl.zeros((ROWS, UNITS), tl.float32)
        for step in tl.range(0, length, num_stages=STAGES):
            i = last - step
            # The sums are atomic only so that nothing waits to read them: each has one writer.
            for r in tl.static_range(R):
                at = (i * R + r) * H + units
                bit = tl.load(x + (i * R + r) * n + rows, has_row, 0.0)[:, None]
                tl.atomic_add(dW + at, tl.sum(bit * da, 0), has_unit, sem="relaxed")
                a -= bit * tl.load(W + at, has_unit, 0.0)[None, :]
            s = a
            if alpha is not None:
                scale = tl.load(alpha + i)
                s = a * scale
            h = _activate(s, RELU)
            pull = tl.load(dz + i * n + rows, has_row, 0.0)[:, None]
            pulled = pull * h
            tl.atomic_add(dV + i * H + units, tl.sum(pulled, 0), has_unit, sem="relaxed")
            slope = tl.where(s > 0, pull, 0.0) if RELU else pulled - pulled * h
            ds = slope * tl.load(V + i * H + units, has_unit, 0.0)[None, :]
            if alpha is not None:
                own = (copy * tl.num_programs(1) + tl.program_id(1)) * D
                tl.atomic_add(dalpha + own + i, tl.sum(ds * a), sem="relaxed")
                ds *= scale
            da += ds
        tl.store(dstarts + tile, da, in_tile)
