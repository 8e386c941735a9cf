"""Columns of like shape, taken together: their inputs, their log p, and draws from them.

Rows come last in every tensor. A group of G columns reads `codes` (G, n) and the whole table's
`values` (N, n), as in `_kernels.core.layout`. Its columns are padded to the same R inputs
and the same outputs. Padding points at the first weight, and never has a value or a gradient.
"""

import math
from collections import defaultdict

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nadekit._kernels.core.layout import (
    BERNOULLI,
    GRID,
    GRID_COMPONENTS,
    INPUT_REACH,
    KNOT_GAIN,
    KNOT_REACH,
    MAX_LOG_SCALE,
    NO_INPUT,
    SOFTMAX,
    WHOLE,
    Layout,
)
from nadekit._rows import UNOBSERVED
from nadekit._typing import Array

_NO_CODE = UNOBSERVED - 1
_NEVER = -1e30  # The logit of what cannot be; infinity would turn gradients to NaN.
_MOST_REDRAWS = 64
_NARROW_LABELS = 64  # Up to this many outcomes, padding costs less than another group.


class Selection:
    """Places along the first axis. Where they are just a run, nothing is copied."""

    def __init__(self, places: Array, device: torch.device) -> None:
        self.shape = places.shape
        self.index = torch.tensor(places.ravel(), dtype=torch.int64, device=device)
        start = int(places.flat[0]) if places.size else 0
        is_run = np.array_equal(places.ravel(), start + np.arange(places.size))
        self.run = slice(start, start + places.size) if is_run else None

    def __call__(self, tensor: Tensor) -> Tensor:
        if self.run is None:
            tensor = tensor.index_select(0, self.index)
        elif self.run != slice(0, len(tensor)):
            tensor = tensor[self.run]
        return tensor.reshape(*self.shape, *tensor.shape[1:])


class Labels:
    """Softmax heads."""

    def __init__(self, net: Layout, indices: Array, device: torch.device) -> None:
        self.indices, self.records, self.device = indices, net.columns[indices], device
        codes = np.arange(self.records["n_discrete"].max())
        exists = codes < self.records["n_discrete"][:, None]
        places = np.where(exists, self.records["first_code"][:, None] + codes, 0)
        rows = np.where(exists, net.input_row[places], NO_INPUT)
        heard = (rows != NO_INPUT).any(axis=0)  # A fixed order gives a binary 0 no row.
        self.input_rows = np.hstack([rows[:, heard], self._more_rows()])

        self.columns, self.outcomes = Selection(indices, device), Selection(places, device)
        self.rows = Selection(self.input_rows.clip(min=0), device)
        self.outputs = Selection(self._outputs(np.where(exists, codes, 0)), device)
        self.absent = self._constant(~exists)
        self.input_codes = self._constant(np.where(exists, codes, _NO_CODE)[:, heard].astype("i2"))

    def inputs(self, codes: Tensor, values: Tensor, dtype: torch.dtype) -> Tensor:
        """What multiplies each of `rows`, as (G, R, n)."""
        return (codes[:, None] == self.input_codes).to(dtype)

    def log_p(self, z: Tensor, codes: Tensor, values: Tensor) -> Tensor:
        """(G, n), from the values `z` of `outputs`. It is arbitrary for an unobserved cell."""
        log_pi = z.masked_fill(self.absent, _NEVER).log_softmax(1)
        return log_pi.gather(1, codes.clamp(min=0).long()[:, None])[:, 0]

    def draw(self, z: Tensor, support: Tensor, values: Tensor) -> Tensor:
        """Codes for a group of one column. A number is written into `values`."""
        return _choose(z.masked_fill(~self.outcomes(support)[..., None], -math.inf))

    def _more_rows(self) -> Array:
        return np.zeros((len(self.indices), 0), int)

    def _outputs(self, discrete: Array) -> Array:
        return np.asarray(self.records["first_output"][:, None] + discrete)

    def _constant(self, array: Array) -> Tensor:
        """The same for every row."""
        return torch.tensor(array[..., None].copy(), device=self.device)


class Bits(Labels):
    """Bernoulli heads."""

    def log_p(self, z: Tensor, codes: Tensor, values: Tensor) -> Tensor:
        return functional.logsigmoid(z.squeeze(1) * (2 * codes - 1))

    def draw(self, z: Tensor, support: Tensor, values: Tensor) -> Tensor:
        return torch.bernoulli(z[:, 0].sigmoid())

    def _outputs(self, discrete: Array) -> Array:
        return self.records["first_output"][:, None]


class Numbers(Labels):
    """Point masses and a mixture of Gaussians, in float64."""

    def __init__(self, net: Layout, indices: Array, device: torch.device) -> None:
        super().__init__(net, indices, device)
        records = self.records
        self.slots = Selection(records["slot"], device)
        self.n_components, n_knots = int(records["n_components"][0]), int(records["n_knots"][0])
        self.shift, self.width, self.centre, self.spread, self.floor, self.low, self.high = (
            self._constant(records[name])
            for name in ("shift", "width", "centre", "spread", "floor", "low", "high")
        )
        self.n_discrete = self._constant(records["n_discrete"])
        self.is_whole = self._constant(records["head"] == WHOLE)
        self.knots = self._constant(np.arange(n_knots, dtype=float))
        self.points = self.outcomes(torch.tensor(net.point_value, device=device))

    def inputs(self, codes: Tensor, values: Tensor, dtype: torch.dtype) -> Tensor:
        x = self.slots(values)
        u = self._warp(x.nan_to_num()).clamp(-INPUT_REACH, INPUT_REACH)[:, None]
        place = (0.5 + u / (2 * KNOT_REACH)).clamp(0, 1) * (len(self.knots) - 1)
        hats = (1 - (place - self.knots).abs()).clamp(min=0)
        features = torch.cat([u, hats], 1).masked_fill(x.isnan()[:, None], 0)
        return torch.cat([super().inputs(codes, values, dtype), features.to(dtype)], 1)

    def log_p(self, z: Tensor, codes: Tensor, values: Tensor) -> Tensor:
        logits, mean, scale = self._parts(z)
        log_pi, number = logits.log_softmax(1), self.slots(values)
        point = log_pi.gather(1, codes.clamp(min=0).long()[:, None])
        point = point.masked_fill((codes == self.n_discrete)[:, None], _NEVER)
        # A whole number with a point mass has the components' mass as well.
        is_spread = (codes == self.n_discrete) | (self.is_whole & ~number.isnan())
        spread = log_pi[:, -self.n_components :] + self._log_mass(number.nan_to_num(), mean, scale)
        return torch.cat([point, spread.masked_fill(~is_spread[:, None], _NEVER)], 1).logsumexp(1)

    def draw(self, z: Tensor, support: Tensor, values: Tensor) -> Tensor:
        logits, mean, scale = self._parts(z)
        n_discrete = self.points.shape[1]
        logits[:, :n_discrete].masked_fill_(~self.outcomes(support)[..., None], -math.inf)
        points = functional.pad(self.points[0], (0, self.n_components), value=math.nan)
        choice, x = torch.zeros_like(mean[:, 0], dtype=torch.int64), torch.zeros_like(mean[:, 0])
        waiting = torch.ones_like(x, dtype=torch.bool)
        # A number out of bounds is drawn again, and in the end clipped.
        for _ in range(_MOST_REDRAWS):
            choice = torch.where(waiting, _choose(logits), choice)
            component = (choice - n_discrete).clamp(min=0)[:, None]
            u = (mean + scale * torch.randn_like(mean)).gather(1, component)[:, 0]
            drawn = self.shift + self.width * (u * self.spread + self.centre).sinh()
            x = torch.where(waiting, torch.where(self.is_whole, drawn.round(), drawn), x)
            waiting = (choice >= n_discrete) & ((x < self.low) | (x > self.high))
            if not waiting.any():
                break
        x = torch.where(choice < n_discrete, points[choice], x.clamp(self.low, self.high))
        values[self.slots.index] = x
        lands = (x == points[:, None]) & self.is_whole
        return torch.where(lands.any(0), lands.byte().argmax(0), choice.clamp(max=n_discrete))

    def _more_rows(self) -> Array:
        first = self.records["slope_row"][:, None]
        return np.asarray(first + np.arange(1 + self.records["n_knots"][0]))

    def _outputs(self, discrete: Array) -> Array:
        rest = self.records["n_discrete"][:, None] + np.arange(3 * self.records["n_components"][0])
        return super()._outputs(np.hstack([discrete, rest]))

    def _warp(self, x: Tensor) -> Tensor:
        return (((x - self.shift) / self.width).asinh() - self.centre) / self.spread

    def _parts(self, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits of the point masses and then of the components; the means; the scales."""
        sizes = [self.absent.shape[1], *[self.n_components] * 3]
        points, weights, mean, log_scale = z.double().split(sizes, 1)
        logits = torch.cat([points.masked_fill(self.absent, _NEVER), weights], 1)
        return logits, mean, self.floor[:, None] + log_scale.clamp(max=MAX_LOG_SCALE).exp()

    def _log_mass(self, x: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
        """Each component's log density at a real x, or its log mass within 1/2 of a whole one."""
        half = 0.5 * self.is_whole
        low, high = self._warp(x - half), self._warp(x + half)
        slope = 1 / (self.spread * torch.hypot(self.width, x - self.shift))
        size = torch.where(high - low > 1e-7, high - low, slope)[:, None] / scale
        t = (((low + high) / 2)[:, None] - mean) / scale
        density = size.log() - t * t / 2 - math.log(2 * math.pi) / 2
        if not (self.records["head"] == WHOLE).any():
            return density
        # A difference of tails would cancel in a narrow interval, where the density is as good.
        distance = t.abs()
        is_wide = self.is_whole[:, None] & (size * (distance + 1) > 1e-3)
        reach = (size / 2).masked_fill(~is_wide, 1)
        near, far = torch.special.log_ndtr(torch.stack([reach, -reach]) - distance)
        return torch.where(is_wide, near + (-(far - near).expm1()).log(), density)


class Bins(Labels):
    """Grid heads, in float64. `_kernels.heads.reference` has the formulas. It has one column."""

    def __init__(self, net: Layout, indices: Array, device: torch.device) -> None:
        (record,) = net.columns[indices]
        self.indices, self.device, self.floor = indices, device, float(record["floor"])
        self.sizes = [int(record[name]) for name in ("n_own", "n_knots", "n_weekdays", "n_hours")]
        n_own, n_knots, n_weekdays, n_hours = self.sizes
        bins = net.bins[record["first_bin"] :][: record["n_bins"]]
        self.n_bins, self.n_phases = len(bins), int(record["n_phases"])
        self.n_blanks = int(record["n_discrete"]) - self.n_bins * self.n_phases
        self.input_rows = record["slope_row"] - n_own + np.arange(1 + sum(self.sizes))[None]
        self.columns, self.rows = Selection(indices, device), Selection(self.input_rows, device)
        self.outputs = Selection(
            record["first_output"] + np.arange(record["n_outputs"])[None], device
        )
        first_codes = self.n_phases * np.arange(self.n_bins + self.n_blanks)
        self.outcomes = Selection(record["first_code"] + first_codes, device)

        hats = KNOT_GAIN * np.maximum(1 - np.abs(bins["place"][:, None] - np.arange(n_knots)), 0)
        own = bins["own"][:, None] == np.arange(n_own)
        self.basis = torch.tensor(np.hstack([own, hats]), dtype=torch.float64, device=device)
        self.scores, self.log_shares = (
            self._constant(bins[it].astype(float)) for it in ("score", "log_share")
        )
        # Each code's inputs, from UNOBSERVED on.
        phases, hours = np.tile(np.arange(self.n_phases), self.n_bins)[:, None], max(n_hours, 1)
        by_bin = np.hstack([own, bins["score"][:, None], hats]).repeat(self.n_phases, axis=0)
        table = np.hstack(
            [by_bin, phases // hours == np.arange(n_weekdays), phases % hours == np.arange(n_hours)]
        )
        table = np.pad(table, ((1, self.n_blanks), (0, 0)))
        table[len(table) - self.n_blanks :, n_own - 1] = 1
        self.table = torch.tensor(table, device=device)

    def inputs(self, codes: Tensor, values: Tensor, dtype: torch.dtype) -> Tensor:
        return self.table[codes.long() + 1].mT.to(dtype)

    def log_p(self, z: Tensor, codes: Tensor, values: Tensor) -> Tensor:
        logits, phases = self._parts(z)
        codes = codes.clamp(min=0).long()
        log_p = logits.log_softmax(0).gather(0, codes // self.n_phases)
        for own, factor in phases:
            term = own.log_softmax(0).gather(0, codes // factor % len(own))
            log_p = log_p + term * (codes < self.n_bins * self.n_phases)
        return log_p

    def draw(self, z: Tensor, support: Tensor, values: Tensor) -> Tensor:
        logits, phases = self._parts(z)
        bins = _choose(logits.masked_fill(~self.outcomes(support)[:, None], -math.inf)[None])
        phase = sum(_choose(own[None]) * factor for own, factor in phases)
        return bins * self.n_phases + phase * (bins < self.n_bins)

    def _parts(self, z: Tensor) -> tuple[Tensor, list[tuple[Tensor, int]]]:
        """The logits of the bins and any blank; those of each cycle, with its factor in a code."""
        n_own, n_knots, n_weekdays, n_hours = self.sizes
        sizes = [n_own + n_knots, n_weekdays, n_hours, *[GRID_COMPONENTS] * 3]
        linear, weekdays, hours, weight, mean, log_scale = z[0].double().split(sizes)
        scale = self.floor + log_scale.clamp(max=MAX_LOG_SCALE).exp()
        t = (self.scores[:, None] - mean) / scale
        logits = (
            (weight - scale.log() - t * t / 2).logsumexp(1) + self.basis @ linear + self.log_shares
        )
        phases = [
            (own, factor) for own, factor in ((weekdays, max(n_hours, 1)), (hours, 1)) if len(own)
        ]
        return torch.cat([logits, linear[n_own - self.n_blanks : n_own]]), phases


def group_of(net: Layout, indices: Array, device: torch.device) -> Labels:
    kinds = {BERNOULLI: Bits, SOFTMAX: Labels, GRID: Bins}
    return kinds.get(int(net.columns["head"][indices[0]]), Numbers)(net, indices, device)


def groups_of(net: Layout, device: torch.device) -> list[Labels]:
    """Few groups, since each costs its own launches; but none that is mostly wide padding."""
    members = defaultdict(list)
    for index, (head, width) in enumerate(net.columns[["head", "n_discrete"]].tolist()):
        size = max(width - 1, _NARROW_LABELS - 1).bit_length()
        key = {BERNOULLI: (head, size), SOFTMAX: (head, size), GRID: (head, index)}.get(head)
        members[key].append(index)
    return [group_of(net, np.array(indices), device) for indices in members.values()]


def _choose(logits: Tensor) -> Tensor:
    """From (1, choices, n) to a draw of (1, n)."""
    return torch.multinomial(logits[0].T.softmax(1), 1).T
