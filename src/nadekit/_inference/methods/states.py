"""Each column's outcomes as a finite list of states, so that a query can sum over them.

A label, a blank and a point mass are each a state. The other numbers are cut into intervals.
An interval's own probability is exact; later columns see its middle, which is the quadrature.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from nadekit._networks.mixture import Mixture
from nadekit._rows import UNOBSERVED
from nadekit._schema.columns import Column
from nadekit._schema.normalise import unwarp, warp
from nadekit._typing import Array, Float64, Indices

_FEWEST_INTERVALS, _MOST_INTERVALS = 64, 2048
_MOST_COLUMNS_TO_PROBE, _N_PROBES, _NUDGE = 200, 64, 1e-3
_BEYOND_BOUNDS = np.array([0.05, 0.2, 0.6, 2.0])  # Further edges, in u.
_LAST_ANGLE = 250.0  # Its sinh is 1e108.


@dataclass(frozen=True, eq=False)
class States:
    """The states of all columns, end to end. A column's numbers rise, and its blank is last."""

    column: Indices
    code: Array
    slot: Indices  # The column's place in `values`, or -1.
    value: Float64  # NaN for a label or a blank.
    half_width: Float64  # In u, for an interval.
    low: Float64  # A whole number owns a half on each side; a real's point mass has no width.
    high: Float64
    in_support: Array  # Whether `sample` may give it.
    is_blank: Array

    @classmethod
    def of(cls, mixture: Mixture, support: Array) -> "States":
        network, sharpness, parts = mixture.chains[0].network, _sharpness(mixture, support), []
        for index, column in enumerate(network.columns):
            record = network.layout.columns[index]
            seen = support[record["first_code"] :][: column.n_discrete + 1] | column.is_bit
            own = (
                _number_states(column, seen, sharpness[index])
                if column.is_numeric
                else _label_states(column, seen)
            )
            code, slot = own["code"], record["slot"] if column.is_numeric else -1
            own |= {"column": np.full(len(code), index), "slot": np.full(len(code), slot)}
            parts.append(own | {"is_blank": code == column.blank_code})
        return cls(*(np.concatenate([part[it.name] for part in parts]) for it in fields(cls)))

    def where(self, chosen: Array | slice) -> "States":
        return States(*(getattr(self, it.name)[chosen] for it in fields(self)))

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.column)

    @cached_property
    def starts(self) -> Indices:
        return np.asarray(self.sizes.cumsum() - self.sizes)

    @cached_property
    def is_spread(self) -> Array:
        return self.high > self.low

    @cached_property
    def widths(self) -> Float64:
        """For one column, what turns each mass into a density. An endless interval has most of
        its mass near its one edge, so it counts as no wider than the next."""
        widths = np.where(self.is_spread, self.high - self.low, 1)
        spread = np.flatnonzero(self.is_spread)
        if len(spread) > 2:
            widths[spread[[0, -1]]] = widths[spread[[1, -2]]]
        return widths

    def of_column(self, index: int) -> "States":
        return self.where(slice(self.starts[index], self.starts[index] + self.sizes[index]))

    def count_joint(self, unknown: Array) -> Float64:
        """How many joint states each row's `unknown` cells have, up to 1e18."""
        log_count = np.einsum("nd,d->n", unknown, np.log(self.sizes))
        return np.exp(np.minimum(log_count, 41)).round()  # type: ignore[no-any-return]

    def put(self, codes: Array, values: Float64, rows: Indices, chosen: Indices) -> None:
        """Set a cell of each of `rows` to a state. `values` must have room for half-widths."""
        codes[rows, self.column[chosen]] = self.code[chosen]
        if values.shape[1]:
            numeric = self.slot[chosen] >= 0
            rows, chosen = rows[numeric], chosen[numeric]
            values[rows, self.slot[chosen]] = self.value[chosen]
            values[rows, self.slot[chosen] + values.shape[1] // 2] = self.half_width[chosen]

    def enumerate(self, unknown: Array) -> tuple[Indices, Indices, Indices]:
        """Every joint state of each row's `unknown` cells.

        Returns each joint state's row; then, for each cell of a joint state, that joint state
        and the cell's own.
        """
        counts = self.count_joint(unknown).astype(np.int64)
        owner = np.arange(len(counts)).repeat(counts)
        rest = np.arange(len(owner)) - (counts.cumsum() - counts)[owner]
        columns, n_cells = np.nonzero(unknown)[1], unknown.sum(axis=1)
        firsts = n_cells.cumsum() - n_cells
        joints, chosen = [owner[:0]], [owner[:0]]
        for rank in range(n_cells.max(initial=0)):  # The digits of a mixed-radix number.
            joint = np.flatnonzero(n_cells[owner] > rank)
            column = columns[firsts[owner[joint]] + rank]
            rest[joint], digit = np.divmod(rest[joint], self.sizes[column])
            joints.append(joint)
            chosen.append(self.starts[column] + digit)
        return owner, np.concatenate(joints), np.concatenate(chosen)

    def holding(self, codes: Array, x: Float64 | None) -> Indices:
        """Among the states of one column, those that hold these cells."""
        is_spread, spread = self.is_spread, np.flatnonzero(self.is_spread)
        by_code = np.full(max(self.code.max(), codes.max(initial=0)) + 1, -1)
        by_code[self.code[~is_spread]] = np.flatnonzero(~is_spread)
        if x is None or not len(spread):
            return by_code[codes].clip(min=0)
        around = spread[np.searchsorted(self.high[spread], x).clip(max=len(spread) - 1)]
        return np.where(by_code[codes] < 0, around, by_code[codes])

    @cached_property
    def edges(self) -> tuple[Float64, Indices, Indices]:
        """One column's distinct edges, and each state's two. A blank has the same one twice."""
        edges, places = np.unique(np.nan_to_num([self.low, self.high]), return_inverse=True)
        return edges, places[0], places[1]


def with_half_widths(values: Float64) -> Float64:
    return np.concatenate([values, np.zeros_like(values)], axis=1)


def hide(codes: Array, values: Float64, index: int, slot: int) -> None:
    """Make one column unobserved."""
    codes[:, index] = UNOBSERVED
    if slot >= 0:
        values[:, slot] = np.nan


def leave_intervals(
    columns: list[Column], codes: Array, values: Float64, uniforms: Float64
) -> None:
    """Turn each cell that stands for an interval into a number within it."""
    numeric = [pair for pair in enumerate(columns) if pair[1].is_numeric]
    for slot, (index, column) in enumerate(numeric):
        is_interval = codes[..., index] > column.n_discrete
        x, half_width = values[..., slot], values[..., slot + len(numeric)]
        u = warp(column.shape, x) + half_width * (2 * uniforms[..., slot] - 1)
        x[is_interval] = column.nearest_value(unwarp(column.shape, u[is_interval]))
        codes[..., index][is_interval] = column.n_discrete


def _sharpness(mixture: Mixture, support: Array) -> Float64:
    """For each numeric column, how steeply later columns' log probabilities follow its u.

    An end date, say, pins its start date down, and then the start needs narrow intervals.
    """
    sharpness = np.zeros(len(mixture.columns))
    numeric = [index for index, column in enumerate(mixture.columns) if column.is_numeric]
    if not 0 < len(numeric) <= _MOST_COLUMNS_TO_PROBE:
        return sharpness
    codes, values = mixture.sample(_N_PROBES, np.random.default_rng(0), support, 1).take()
    for chain in mixture.chains:
        terms = chain.score(codes, values, itemise=True)
        for slot, index in enumerate(numeric):
            shape, nudged = mixture.columns[index].shape, values.copy()
            nudged[:, slot] = unwarp(shape, warp(shape, values[:, slot]) + _NUDGE)
            changes = np.delete(chain.score(codes, nudged, itemise=True) - terms, index, axis=1)
            slope = np.quantile(np.abs(changes.sum(axis=1)), 0.8) / _NUDGE
            sharpness[index] = max(sharpness[index], slope)
    return sharpness


def _label_states(column: Column, seen: Array) -> dict[str, Array]:
    nothing = np.full(column.n_discrete, np.nan)
    numbers = dict.fromkeys(("value", "half_width", "low", "high"), nothing)
    return numbers | {"code": np.arange(column.n_discrete), "in_support": seen[:-1]}


def _number_states(column: Column, seen: Array, sharpness: float) -> dict[str, Array]:
    points, plain = np.array(column.labels, float), column.n_discrete
    # Beyond this, float64 has no halves to put between whole numbers.
    is_stepped = column.is_counted and max(column.shape["high"], -column.shape["low"]) < 2**51
    edges, least, most = _edges(column, points, sharpness, fine=seen[plain], stepped=is_stepped)
    low, high, u = edges[:-1], edges[1:], warp(column.shape, edges)
    value, half_width = unwarp(column.shape, (u[:-1] + u[1:]) / 2), np.diff(u) / 2
    code = np.where(half_width > 0, plain + 1, plain)  # Too narrow for u: taken by its density.
    if is_stepped:
        value = np.where(single := high - low == 1, low + 0.5, value)
        code = np.where(single, column.number_codes(value), code)
        points = points[:0]
    inside = (low >= least) & (high <= most) & seen[np.minimum(code, plain)]

    extra = np.append(points, [np.nan] * column.has_blank)
    extra_code = np.append(np.arange(len(points)), [column.blank_code] * column.has_blank)
    extra_code = extra_code.astype(np.int64)
    states = {
        "code": np.append(code, extra_code),
        "value": np.append(value, extra),
        "half_width": np.append(half_width, np.zeros(len(extra))),
        "low": np.append(low, extra),
        "high": np.append(high, extra),
        "in_support": np.append(inside, seen[extra_code]),
    }
    rising = np.lexsort((states["high"], states["low"]))
    return {name: array[rising] for name, array in states.items()}


def _edges(
    column: Column, points: Float64, sharpness: float, *, fine: bool, stepped: bool
) -> tuple[Float64, float, float]:
    """The intervals' edges, and the two between which training had its numbers."""
    shape = column.shape
    bounds = np.array([shape["low"], shape["high"]]) + np.array([-0.5, 0.5]) * stepped
    u = warp(shape, bounds)
    if u[0] == u[1]:
        u += np.array([-1, 1]) * shape["floor"]
        bounds = unwarp(shape, u)
    # Even in asinh u: finest in the bulk of the data, yet they reach any outlier.
    first, last = np.arcsinh(u)
    wanted = np.clip((last - first) * sharpness, _FEWEST_INTERVALS, _MOST_INTERVALS)
    n_intervals = 2 ** int(np.ceil(np.log2(wanted))) if fine else 1
    inner = np.sinh(np.linspace(first, last, n_intervals + 1))[1:-1]
    ends = (np.array([-_LAST_ANGLE, _LAST_ANGLE]) - shape["centre"]) / shape["spread"]
    beyond = _BEYOND_BOUNDS if fine else _BEYOND_BOUNDS[:0]
    edges = unwarp(shape, np.concatenate([inner, u[0] - beyond, u[1] + beyond, ends]))
    if stepped:
        is_short = bounds[1] - bounds[0] <= 2 * n_intervals  # Then each number gets a state.
        every = np.arange(bounds[0], bounds[1] if is_short else bounds[0])
        edges, points = np.floor(edges) + 0.5, np.concatenate([points - 0.5, points + 0.5, every])
    return np.unique(np.concatenate([edges, bounds, points])), bounds[0], bounds[1]
