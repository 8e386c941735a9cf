"""Training and scoring through PyTorch, on the same flat parameters as the CPU's kernels."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nadekit._kernels.core.update import GRADIENT, PARAMETERS
from nadekit._networks.mixture import Mixture, ordered_networks
from nadekit._networks.objective import Likelihood
from nadekit._networks.shallow.network import ShallowNetwork
from nadekit._networks.shallow_torch.optimizer import DeviceOptimizer
from nadekit._networks.shallow_torch.recurrence import Recurrence, Weights
from nadekit._networks.shallow_torch.replay import Replayed
from nadekit._networks.shallow_torch.rows import DeviceRows, send
from nadekit._rows import Rows
from nadekit._training.optimizer import Optimizer
from nadekit._typing import Array, Float32, Float64, Indices

_FLOATS_OF_A_SLICE = 1 << 28


def score_mixture(device: torch.device, mixture: Mixture, rows: Rows) -> Float64:
    """log p of each row, under one network in all of its orders."""
    (network,) = mixture.networks
    assert isinstance(network, ShallowNetwork)
    weights = {name: torch.tensor(it, device=device) for name, it in network.weights().items()}
    recurrence, take = Recurrence(network.layout, device), partial(send, rows, device=device)
    return _score(recurrence, weights, mixture.orders, take, len(rows)) + mixture.all_within(rows)


class FlatWeights:
    """Where each named array lies in a network's flat vector."""

    def __init__(self, network: ShallowNetwork, device: torch.device) -> None:
        every: Array = np.arange(len(network.parameters))
        places = np.concatenate([it.ravel().astype(int) for it in network.weights(every).values()])
        self.places, self.shapes = torch.tensor(places, device=device), network.shapes

    def gather(self, flat: Tensor) -> dict[str, Tensor]:
        parts = flat.index_select(0, self.places).split([*map(math.prod, self.shapes.values())])
        views = zip(self.shapes.items(), parts, strict=True)
        return {name: part.view(shape) for (name, shape), part in views}

    def scatter(self, parts: list[Tensor], flat: Tensor) -> None:
        flat.index_copy_(0, self.places, torch.cat([part.flatten() for part in parts]))


class DeviceLikelihood(Likelihood):
    """The same batches in the same orders as on the CPU, so the fits differ only by rounding."""

    network: ShallowNetwork

    def __init__(self, device: torch.device, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.device = device
        with torch.inference_mode(False):
            self.recurrence = Recurrence(self.network.layout, device)
            self.flat = FlatWeights(self.network, device)
        self.sent: dict[str, DeviceRows] = {}
        self.made_for: tuple[Any, ...] = (None,) * 3

    @torch.inference_mode(False)
    def hold(self, optimizer: Optimizer) -> Optimizer:
        if isinstance(optimizer, DeviceOptimizer) and optimizer.device == self.device:
            return optimizer
        return DeviceOptimizer(optimizer, self.device)

    @torch.inference_mode(False)
    def train_steps(self, rows: Indices, batch_size: int, optimizer: Optimizer) -> float:
        assert isinstance(optimizer, DeviceOptimizer)
        size = min(batch_size, max(self.n_rows, len(rows)))
        n_batches = -(-len(rows) // size)
        # A short last batch is filled with rows of no weight, so that every step has one shape.
        codes, values = self._on_device("train", self.train).take(np.resize(rows, n_batches * size))
        weights, shares = self.train.weights[rows], np.zeros((n_batches, size))
        shares.flat[: len(rows)] = weights / size
        shares[-1] *= size / (len(rows) - (n_batches - 1) * size)
        columns = [
            codes.unflatten(0, (n_batches, size)),
            values.unflatten(0, (n_batches, size)),
            torch.tensor(-shares, device=self.device),
            optimizer.device_plan(n_batches),
        ]
        if self.shuffler is not None:
            orders = self.batch_orders(n_batches)
            columns.append(torch.tensor(orders, dtype=torch.int64, device=self.device))
            if self.emphasis == "last positions":
                skipped = orders.argsort(axis=1) < self.first_positions(n_batches)[:, None]
                columns.append(torch.tensor(skipped, device=self.device))

        step, log_p = self._step(optimizer, size), torch.empty_like(columns[2])
        for out, *batch in zip(log_p, *columns, strict=True):
            out.copy_(step(*batch))
        return self.loss(rows, log_p.cpu().numpy().ravel()[: len(rows)], size)

    def validation_loss(self, parameters: Float32) -> float:
        weights = self.flat.gather(torch.tensor(parameters, device=self.device))
        take = self._on_device("valid", self.valid).take
        scores = _score(self.recurrence, weights, self.orders, take, len(self.valid))
        scores += Mixture(ordered_networks(self.network, self.orders)).all_within(self.valid)
        return -float((scores * self.valid.weights).mean())

    def _on_device(self, role: str, rows: Rows) -> DeviceRows:
        if role not in self.sent or self.sent[role].rows is not rows:
            self.sent[role] = DeviceRows(rows, self.device)
        return self.sent[role]

    def _step(self, optimizer: DeviceOptimizer, size: int) -> Replayed:
        state, (last_optimizer, last_segments, last_size) = optimizer.device_state(), self.made_for
        is_same = last_optimizer is optimizer and last_segments is optimizer.segments
        if is_same and last_size == size:
            return self.replayed
        flat, recurrence, update = self.flat, self.recurrence, optimizer.updater()
        fixed = recurrence.order(self.orders[0])

        def step(
            codes: Tensor,
            values: Tensor,
            pull: Tensor,
            plan: Tensor,
            order: Tensor | None = fixed,
            skipped: Tensor | None = None,
        ) -> Tensor:
            weights = flat.gather(state[PARAMETERS])
            leaves = [it.requires_grad_() for it in weights.values()]
            with torch.enable_grad():
                log_p = recurrence.log_prob(weights, [order], codes, values, skipped)
            flat.scatter(torch.autograd.grad(log_p, leaves, pull), state[GRADIENT])
            update(plan)
            return log_p.detach()

        self.replayed: Replayed = Replayed(step)
        self.made_for = (optimizer, optimizer.segments, size)
        return self.replayed


def _score(
    recurrence: Recurrence,
    weights: Weights,
    orders: Array,
    take: Callable[[slice], tuple[Tensor, Tensor]],
    n_rows: int,
) -> Float64:
    size = max(_FLOATS_OF_A_SLICE // recurrence.floats_of_a_row // 64 * 64, 1)
    on_device = [recurrence.order(order) for order in orders]
    scores = [
        recurrence.log_prob(weights, on_device, *take(slice(start, start + size)))
        for start in range(0, n_rows, size)
    ]
    return np.asarray(torch.cat(scores).cpu().numpy())
