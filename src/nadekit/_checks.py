"""Checks of settings, seeds, row weights and stored arrays."""

import math
import numbers
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from nadekit._errors import InputError
from nadekit._typing import Array, Float64, Seed


def check_choice(name: str, value: Any, *choices: object) -> None:
    if not (isinstance(value, str | int | np.generic | None) and value in choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_number(
    name: str,
    value: Any,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    whole: bool = False,
    above: bool = False,
    also: tuple[str | None, ...] = (),
) -> None:
    """`value` must be in `also`, or from `low` (or `above` it) to `high`."""
    if isinstance(value, str | None) and value in also:
        return
    kind = numbers.Integral if whole else numbers.Real
    if isinstance(value, kind) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and low <= number <= high and not (above and number == low):
            return
    wanted = "a whole number" if whole else "a number"
    if low > -math.inf:
        wanted += f" above {low:g}" if above else f" of at least {low:g}"
    if high < math.inf:
        wanted += f" and at most {high:g}"
    raise InputError(f"{name} must be {' or '.join([wanted, *map(repr, also)])}, not {value!r}.")


def is_sparse(data: object) -> bool:
    """Whether it is a matrix of SciPy's. That is slow to import, and the caller would have."""
    return bool(getattr(sys.modules.get("scipy.sparse"), "issparse", lambda it: False)(data))


def generator(random_state: Seed) -> np.random.Generator:
    """A generator for one call. NumPy's global state is neither read nor changed."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1, size=4))
    if not isinstance(random_state, np.random.Generator):
        check_number("random_state", random_state, 0, whole=True, also=(None,))
    return np.random.default_rng(random_state)


def checked_weights(weights: Any, n_rows: int, name: str = "sample_weight") -> Float64:
    """The user's row weights, scaled so that those above zero have a mean of 1."""
    if weights is None:
        return np.ones(n_rows)
    try:
        checked = np.array(weights, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}.") from error
    if checked.shape != (n_rows,):
        raise InputError(
            f"{name} has shape {checked.shape}. Give one for each of the {n_rows} rows."
        )
    if (faulty := ~np.isfinite(checked) | (checked < 0)).any():
        row = int(faulty.argmax())
        raise InputError(
            f"{name} is {checked[row]} in row {row}. Weights must be finite and not negative."
        )
    if not checked.any():
        raise InputError(f"{name} is zero in every row. At least one weight must be above zero.")
    checked /= checked.max()
    return checked / checked[checked > 0].mean()  # type: ignore[no-any-return]


def checked_arrays(
    stored: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]], dtype: type
) -> dict[str, Array]:
    """Validate arrays from a model file, since kernels index them without bounds checks."""
    for name, shape in shapes.items():
        if np.shape(stored[name]) != shape or not np.isfinite(stored[name]).all():
            raise ValueError(f"{name} must be finite and of shape {shape}")
    return {name: np.ascontiguousarray(stored[name], dtype) for name in shapes}
