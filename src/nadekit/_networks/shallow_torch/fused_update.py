"""`optimizer.plain_update` as one Triton kernel."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from nadekit._kernels.core import update

_BLOCK = 1024


def fused_update(
    state: Tensor, kinds: Tensor, penalties: Tensor, step: Tensor, *, adam: bool
) -> None:
    rows = (update.PARAMETERS, update.GRADIENT, update.MOMENTUM, update.VARIANCE, update.AVERAGE)
    with torch.cuda.device_of(state):
        _update[(triton.cdiv(len(kinds), _BLOCK),)](
            *(state[row] for row in rows),
            *(kinds, penalties, step, len(kinds), penalties.shape[1]),
            *(adam, update.MOMENTUM_DECAY, update.EPSILON, _BLOCK),
        )


@triton.jit
def _update(
    parameters, gradient, momenta, variances, average, kinds, penalties, step, size, n_kinds,
    ADAM: tl.constexpr, DECAY: tl.constexpr, EPSILON: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < size
    own = penalties + tl.load(kinds + at, inside, 0)
    decay, l1, l2 = tl.load(own), tl.load(own + n_kinds), tl.load(own + 2 * n_kinds)
    speed, fade = tl.load(own + 3 * n_kinds), tl.load(own + 4 * n_kinds)
    at_once, kept = tl.load(own + 5 * n_kinds), tl.load(own + 6 * n_kinds)
    momentum_gain, variance_gain = tl.load(step + 1), tl.load(step + 2)
    forgetting, l1_share, averaging = tl.load(step + 3), tl.load(step + 4), tl.load(step + 5)

    rate = tl.load(step) * speed
    value = tl.load(parameters + at, inside, 0.0)
    slope, stride = tl.load(gradient + at, inside, 0.0) + value * l2, rate
    if ADAM:
        momentum = tl.load(momenta + at, inside, 0.0) * DECAY + slope * (1 - DECAY)
        variance = tl.load(variances + at, inside, 0.0) * (1 - forgetting)
        variance += slope * slope * forgetting
        tl.store(momenta + at, momentum, inside)
        tl.store(variances + at, variance, inside)
        slope = momentum * momentum_gain
        stride = rate / (tl.sqrt(variance) * variance_gain + EPSILON)
    value = value * (1 - rate * decay) - stride * slope
    reach = stride * l1 * tl.maximum(l1_share, at_once) / (1 + fade * tl.abs(value))
    value = (value - tl.minimum(reach, tl.maximum(-reach, value))) * kept
    tl.store(parameters + at, value, inside)
    tl.store(gradient + at, 0.0, inside)
    mean = tl.load(average + at, inside, 0.0) * (1 - averaging) + value * averaging
    tl.store(average + at, mean, inside)
