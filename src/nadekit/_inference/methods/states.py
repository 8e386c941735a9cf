"""The states of a model's columns, and cells that stand for them."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from nadekit._heads.states import States
from nadekit._networks.mixture import Mixture
from nadekit._rows import UNOBSERVED, Variable, by_variable, numeric_variables
from nadekit._typing import Array, Float64

_MAX_COLUMNS_TO_PROBE, _N_PROBES, _NUDGE = 200, 64, 1e-3


def all_states(mixture: Mixture, support: Array) -> States:
    """The states of every column, end to end."""
    sharpness, seen = _sharpness(mixture, support), by_variable(mixture.variables, support)
    slots = {index: slot for slot, index in enumerate(numeric_variables(mixture.variables))}
    parts = []
    for index, head in enumerate(mixture.networks[0].heads):
        own = head.states(seen[index], sharpness[index])
        code, slot = own["code"], slots.get(index, -1)
        own |= {"column": np.full(len(code), index), "slot": np.full(len(code), slot)}
        parts.append(own | {"is_blank": code == head.variable.blank_code})
    return States(*(np.concatenate([part[it.name] for part in parts]) for it in fields(States)))


def with_half_widths(values: Float64) -> Float64:
    return np.concatenate([values, np.zeros_like(values)], axis=1)


def hide(codes: Array, values: Float64, index: int, slot: int) -> None:
    """Make one column unobserved."""
    codes[:, index] = UNOBSERVED
    if slot >= 0:
        values[:, slot] = np.nan


def leave_intervals(
    variables: Sequence[Variable], codes: Array, values: Float64, uniforms: Float64
) -> None:
    """Turn each cell that stands for an interval into a number within it."""
    numeric = numeric_variables(variables)
    for slot, (index, variable) in enumerate(numeric.items()):
        is_interval = codes[..., index] > variable.n_discrete
        x, half_width = values[..., slot], values[..., slot + len(numeric)]
        u = variable.normalisation.normalise(x) + half_width * (2 * uniforms[..., slot] - 1)
        x[is_interval] = variable.nearest_value(variable.normalisation.denormalise(u[is_interval]))
        codes[..., index][is_interval] = variable.n_discrete


def _sharpness(mixture: Mixture, support: Array) -> Float64:
    """For each numeric column, how fast later log probabilities change with its normalised value.

    An end date, say, nearly determines its start date, which then needs narrow intervals.
    """
    sharpness, numeric = np.zeros(len(mixture.variables)), numeric_variables(mixture.variables)
    if mixture.has_grid or not 0 < len(numeric) <= _MAX_COLUMNS_TO_PROBE:
        return sharpness
    codes, values = mixture.sample(_N_PROBES, np.random.default_rng(0), support, 1).take()
    for component in mixture.components:
        terms = component.score(codes, values, itemise=True)
        for slot, (index, variable) in enumerate(numeric.items()):
            scale, nudged = variable.normalisation, values.copy()
            nudged[:, slot] = scale.denormalise(scale.normalise(values[:, slot]) + _NUDGE)
            changes = np.delete(component.score(codes, nudged, itemise=True) - terms, index, axis=1)
            slope = np.quantile(np.abs(changes.sum(axis=1)), 0.8) / _NUDGE
            sharpness[index] = max(sharpness[index], slope)
    return sharpness
