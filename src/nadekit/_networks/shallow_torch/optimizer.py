"""The optimiser, with its state and its update on a device. Its schedule stays on the host."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.lib.recfunctions import structured_to_unstructured
from torch import Tensor

from nadekit._kernels.core import update
from nadekit._networks.shallow_torch import devices
from nadekit._training.optimizer import Optimizer
from nadekit._typing import Float32

_PENALTY = ["decay", "l1", "l2", "speed", "fade", "at_once"]
STEP = ["rate", "momentum_gain", "variance_gain", "forgetting", "l1_share", "averaging"]


class DeviceOptimizer(Optimizer):
    """Takes over from `optimizer`.

    The state moves only on demand, since a copy takes longer than several steps. Reading `state`
    fetches it, and `device_state` sends it back, with whatever was written to it in between.
    """

    _host: Float32
    _is_away: bool
    _result_is_away: bool

    def __init__(self, optimizer: Optimizer, device: torch.device) -> None:
        vars(self).update(_on_host(optimizer))
        self.state = vars(self).pop("state")
        self._on_device = torch.empty(self._host.shape, dtype=torch.float32, device=device)

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle must open without a GPU.
        plain = object.__new__(Optimizer)
        vars(plain).update(_on_host(self))
        return copy.copy, (plain,)

    @property
    def state(self) -> Float32:
        if self._is_away:
            torch.from_numpy(self._host).copy_(self._on_device)
            self._is_away = self._result_is_away = False
        return self._host

    @state.setter
    def state(self, state: Float32) -> None:
        self._host, self._is_away, self._result_is_away = state, False, False

    @property
    def result(self) -> Float32:
        result: Float32 = self._host[update.AVERAGE]
        if self._result_is_away:
            torch.from_numpy(result).copy_(self._on_device[update.AVERAGE])
            self._result_is_away = False
        return result

    @property
    def device(self) -> torch.device:
        return self._on_device.device

    def device_state(self) -> Tensor:
        """The state, to be changed in place. It is always the same tensor."""
        if not self._is_away:
            self._on_device.copy_(torch.from_numpy(self._host))
        self._is_away = self._result_is_away = True
        return self._on_device

    def device_plan(self, count: int) -> Tensor:
        """`plan`, with a column for each of STEP."""
        return torch.tensor(structured_to_unstructured(self.plan(count)[STEP]), device=self.device)

    def updater(self) -> Callable[[Tensor], None]:
        """What takes one row of `device_plan`, under the present segments and mask."""
        penalties, which = np.unique(self.segments[_PENALTY], return_inverse=True)
        # Each penalty comes twice, the second time for the parameters that the mask keeps.
        table = structured_to_unstructured(penalties).repeat(2, axis=0)
        table = np.column_stack([table, np.arange(len(table)) % 2]).astype(np.float32)
        kinds = np.zeros(self._host.shape[1], np.int16)
        for (start, stop), kind in zip(self.segments[["start", "stop"]], which, strict=True):
            kinds[start:stop] = 2 * kind
        kinds += self.mask != 0 if len(self.mask) else 1

        apply = plain_update
        if devices.runs_triton(self.device) and devices.compiles(
            _try_fused, self.device, self.adam
        ):
            from nadekit._networks.shallow_torch.fused_update import fused_update as apply
        tables = (torch.tensor(it, device=self.device) for it in (kinds, table.T.copy()))
        return partial(apply, self._on_device, *tables, adam=self.adam)


def _try_fused(device: torch.device, adam: bool) -> None:
    """Run the Triton update on a few zeros."""
    from nadekit._networks.shallow_torch.fused_update import fused_update

    zeros = partial(torch.zeros, dtype=torch.float32, device=device)
    state, kinds = zeros(update.AVERAGE + 1, 16), zeros(16, dtype=torch.int16)
    fused_update(state, kinds, zeros(len(_PENALTY) + 1, 2), zeros(len(STEP)), adam=adam)


def _on_host(optimizer: Optimizer) -> dict[str, Any]:
    own = ("_host", "_on_device", "_is_away", "_result_is_away")
    rest = {name: value for name, value in vars(optimizer).items() if name not in own}
    return rest | {"state": optimizer.state}


def plain_update(
    state: Tensor, kinds: Tensor, penalties: Tensor, step: Tensor, *, adam: bool
) -> None:
    """The step of `_kernels.update`. `kinds` gives each parameter's column of `penalties`."""
    decay, l1, l2, speed, fade, at_once, kept = penalties.index_select(1, kinds.int())
    rate, momentum_gain, variance_gain, forgetting, l1_share, averaging = step
    value, rate = state[update.PARAMETERS], rate * speed
    slope, stride = state[update.GRADIENT] + value * l2, rate
    if adam:
        momentum = state[update.MOMENTUM].lerp_(slope, 1 - update.MOMENTUM_DECAY)
        variance = state[update.VARIANCE].lerp_(slope * slope, forgetting)
        slope = momentum * momentum_gain
        stride = rate / (variance.sqrt() * variance_gain + update.EPSILON)
    value = value * (1 - rate * decay) - stride * slope
    reach = stride * l1 * torch.maximum(l1_share, at_once) / (1 + fade * value.abs())
    state[update.PARAMETERS] = (value - value.clamp(-reach, reach)) * kept
    state[update.GRADIENT].zero_()
    state[update.AVERAGE].lerp_(state[update.PARAMETERS], averaging)
