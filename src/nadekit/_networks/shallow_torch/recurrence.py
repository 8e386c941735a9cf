"""`_kernels.reference` in PyTorch: differentiable, and with the same launches in any order.

`weights` are named and shaped as there. With context, c is (n, H) and b is (n, K).
An order of None is the natural one.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from nadekit._errors import InputError
from nadekit._kernels.core.layout import NO_INPUT, Layout
from nadekit._networks.shallow_torch import devices
from nadekit._networks.shallow_torch.groups import Bits, Labels, Selection, group_of, groups_of
from nadekit._networks.shallow_torch.precision import precisely
from nadekit._rows import UNOBSERVED
from nadekit._typing import Array

Weights = Mapping[str, Tensor]


class Recurrence:
    """A layout's constants on one device. It holds no weights."""

    def __init__(self, net: Layout, device: torch.device) -> None:
        if net.parents.size:
            raise InputError("prune_hidden does not run in PyTorch or on a GPU. Leave it out.")
        self.net, self.device = net, device
        self.n_columns, self.n_numeric = len(net.columns), int(net.columns["is_numeric"].sum())
        self.groups = groups = groups_of(net, device)
        is_binary = all(isinstance(group, Bits) for group in groups)
        self.is_fused = (
            is_binary and net.n_hidden > 0 and not net.n_further and devices.runs_triton(device)
        )
        if self.is_fused:
            shape = (*groups[0].input_rows.shape, net.n_hidden)
            self.is_fused = devices.compiles(_try_fused, device, shape, net.relu, net.rescale)

        self.is_tied = bool((net.output_row < net.n_inputs).any())
        below = 1 if self.is_tied else 1 + net.n_inputs  # c is no output's row.
        rows = np.where(net.output_row < net.n_inputs, net.output_row, net.output_row - below)
        self.output_rows = Selection(rows, device)
        self.ungroup = Selection(np.argsort(np.concatenate([it.indices for it in groups])), device)

        # For the direct weights: the groups' inputs as rows of U, and who owns each row and output.
        rows = np.concatenate([group.input_rows.ravel() for group in groups])
        owners = np.concatenate([it.indices.repeat(it.input_rows.shape[1]) for it in groups])
        places = np.argsort(rows)[np.count_nonzero(rows == NO_INPUT) :]
        self.input_places = Selection(places, device)
        self.sources = torch.tensor(owners[places], device=device)
        targets = np.arange(self.n_columns).repeat(net.columns["n_outputs"])
        self.targets = torch.tensor(targets, device=device)

    def order(self, order: Array) -> Tensor | None:
        if np.array_equal(order, np.arange(self.n_columns)):
            return None
        return torch.tensor(order, dtype=torch.int64, device=self.device)

    def log_prob(
        self,
        weights: Weights,
        orders: Sequence[Tensor | None],
        codes: Tensor,
        values: Tensor,
        skipped: Tensor | None = None,
    ) -> Tensor:
        """Each row's log p under the equal mixture of `orders`, in float64.

        `codes` is (n, D) and `values` (n, N). An unobserved cell is skipped. A column that
        `skipped` (D,) marks is an input, but its own term is left out.
        """
        codes, values = codes.T.contiguous(), values.T
        cells = [group.columns(codes) for group in self.groups]
        # Half precision would make an exact likelihood a rough one.
        with torch.autocast(self.device.type, enabled=False):
            inputs = [
                group.inputs(own, values, weights["W"].dtype)
                for group, own in zip(self.groups, cells, strict=True)
            ]
            if skipped is not None:
                codes = codes.masked_fill(skipped[:, None], UNOBSERVED)
                cells = [group.columns(codes) for group in self.groups]
            joint = []
            for order in orders:
                logits = self._logits(weights, order, inputs)
                terms = [
                    group.log_p(z, own, values)
                    .masked_fill(own == UNOBSERVED, 0)
                    .sum(0, dtype=torch.float64)
                    for group, z, own in zip(self.groups, logits, cells, strict=True)
                ]
                joint.append(sum(terms[1:], terms[0]))
        if len(joint) == 1:
            return joint[0]
        return torch.stack(joint).logsumexp(0) - math.log(len(joint))

    @torch.no_grad()
    def draw(
        self, weights: Weights, order: Array, support: Tensor, n: int
    ) -> tuple[Tensor, Tensor]:
        """The codes (n, D) and values (n, N) of new rows. `support` is indexed as `input_row`."""
        W, V = weights["W"], self._output_weights(weights)
        codes = torch.empty((self.n_columns, n), dtype=torch.int16, device=self.device)
        values = torch.full((self.n_numeric, n), math.nan, dtype=torch.float64, device=self.device)
        a, bias = weights["c"].expand(n, -1), weights["b"].expand(n, -1).T
        with torch.autocast(self.device.type, enabled=False):
            for position, index in enumerate(order):
                column = self._single_columns[index]
                h = self._activate(a * weights["alpha"][position] if self.net.rescale else a)
                h = _further(h[None], weights, slice(index, index + 1))[0]
                z = precisely(torch.matmul, column.outputs(V), h.T) + column.outputs(bias)
                codes[index] = column.draw(z, support, values)[0]
                x = column.inputs(codes[index, None], values, W.dtype)[0]
                a = precisely(torch.addmm, a, x.T, column.rows(W)[0])
                if "U" in weights:
                    bias = precisely(torch.addmm, bias, column.rows(weights["U"])[0].T, x)
        return codes.T, values.T

    @property
    def floats_of_a_row(self) -> int:
        """Roughly the working memory that scoring takes."""
        widths = sum(it.rows.index.numel() + it.outputs.index.numel() for it in self.groups)
        n_states = 1 if self.is_fused else self.n_columns * (1 + self.net.n_further)
        return 8 * (widths + self.net.n_hidden * n_states + 6 * len(self.net.bins))

    @cached_property
    def _single_columns(self) -> list[Labels]:
        return [group_of(self.net, np.array([it]), self.device) for it in range(self.n_columns)]

    def _activate(self, a: Tensor) -> Tensor:
        return a.relu() if self.net.relu else a.sigmoid()

    def _output_weights(self, weights: Weights) -> Tensor:
        V = weights["V"]
        return self.output_rows(torch.cat([weights["W"], V]) if self.is_tied else V)

    def _logits(self, weights: Weights, order: Tensor | None, inputs: list[Tensor]) -> list[Tensor]:
        """Each group's outputs, as (G, outputs, n)."""
        groups, n = self.groups, inputs[0].shape[-1]
        W, V, alpha = weights["W"], self._output_weights(weights), weights.get("alpha")
        start, bias = weights["c"].expand(n, -1), torch.atleast_2d(weights["b"]).T
        positions = None
        if order is not None:
            every = torch.arange(self.n_columns, device=self.device)
            positions = torch.empty_like(order).index_copy_(0, order, every)

        if "U" in weights:
            sources, targets = (
                it if positions is None else positions[it] for it in (self.sources, self.targets)
            )
            x = self.input_places(_joined([it.flatten(0, 1) for it in inputs]))
            bias = precisely(torch.addmm, bias, (weights["U"] * (sources[:, None] < targets)).T, x)

        if self.is_fused and W.dtype == torch.float32:
            from nadekit._networks.shallow_torch.fused import hidden_logits

            x, W, V = (_taken(it, order) for it in (inputs[0], groups[0].rows(W), V))
            z = hidden_logits(x, W, V, start, alpha, relu=self.net.relu)
            return [(_taken(z, positions) + bias)[:, None]]

        steps = [
            precisely(torch.matmul, x.mT, group.rows(W))
            for group, x in zip(groups, inputs, strict=True)
        ]
        steps_in_order = _taken(self.ungroup(_joined(steps)), order)
        a = torch.cat([start[None], steps_in_order[:-1]]).cumsum(0)
        h = _taken(self._activate(a if alpha is None else a * alpha[:, None, None]), positions)
        h = _further(h, weights, slice(None))
        return [
            precisely(torch.baddbmm, it.outputs(bias), it.outputs(V), it.columns(h).mT)
            for it in groups
        ]


def _further(h: Tensor, weights: Weights, columns: slice) -> Tensor:
    """The last layer's activations, from the first's for these columns, as (columns, n, H)."""
    for M, p in zip(weights.get("M", ()), weights.get("p", ()), strict=True):
        h = h + (precisely(torch.matmul, h, M) + p[columns, None]).relu()
    return h


def _try_fused(
    device: torch.device, shape: tuple[int, int, int], relu: bool, rescale: bool
) -> None:
    """Run both Triton kernels on a few rows, for a W of this shape."""
    from nadekit._networks.shallow_torch.fused import hidden_logits

    (D, R, H), zeros = shape, partial(torch.zeros, dtype=torch.float32, device=device)
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        V, alpha = zeros(D, H, requires_grad=True), zeros(D) if rescale else None
        z = hidden_logits(zeros(D, R, 16), zeros(shape), V, zeros(16, H), alpha, relu=relu)
        z.sum().backward()


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _taken(tensor: Tensor, places: Tensor | None) -> Tensor:
    return tensor if places is None else tensor.index_select(0, places)
