"""Rubin's rules, which combine the analyses of several imputed tables."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from nadekit._checks import check_number
from nadekit._errors import InputError
from nadekit._typing import Float64


class Pooled(NamedTuple):
    """Each entry is a float, or an array with a value for each quantity."""

    estimate: Any
    standard_error: Any
    interval: tuple[Any, Any]
    missing_information: Any


def pool(estimates: ArrayLike, variances: ArrayLike, *, level: float = 0.95) -> Pooled:
    """Combine one analysis of several imputed tables, by Rubin's rules.

    The variance is the mean of those within the tables, plus 1 + 1 / m times that between them.
    The interval is Student's, with Rubin's degrees of freedom, which assume a large table.

    Parameters
    ----------
    estimates : array of shape (m,) or (m, n_quantities)
        The estimates from each of m tables, such as those of `NADEImputer.fit_sample`.
    variances : array of the same shape
        Their squared standard errors, as if each table were complete.
    level : float in (0, 1)
        The interval's confidence level.

    Returns
    -------
    named tuple
        `estimate`, `standard_error`, `interval` as (low, high), and `missing_information`: the
        share of the information about the quantity that the blanks cost.

    Examples
    --------
    >>> from nadekit import pool
    >>> result = pool([1.0, 2.0, 3.0], [1.0, 1.0, 1.0])
    >>> result.estimate, round(result.standard_error, 3)
    (2.0, 1.528)
    """
    check_number("level", level, 0, 1, above=True)
    values, own = _numbers("estimates", estimates), _numbers("variances", variances)
    if values.shape != own.shape:
        raise InputError(
            f"estimates has the shape {values.shape}, and variances {own.shape}. Give one "
            "variance for each estimate: of a covariance matrix, its diagonal."
        )
    if values.ndim == 0 or len(values) < 2:
        raise InputError("pooling needs the estimates of at least 2 tables, one in each row.")
    if (own < 0).any():
        raise InputError(f"variances has {own.min():g}. Give the squares of the standard errors.")
    m, estimate = len(values), values.mean(axis=0)
    between = (1 + 1 / m) * values.var(axis=0, ddof=1)
    total = own.mean(axis=0) + between
    share = between / np.where(total > 0, total, 1)
    freedom = (m - 1) / np.maximum(share, 1e-6) ** 2
    margin = stats.t.ppf((1 + level) / 2, freedom) * np.sqrt(total)
    missing = share + (1 - share) * (share > 0) * 2 / (freedom + 3)
    found = (estimate, np.sqrt(total), estimate - margin, estimate + margin, missing)
    estimate, error, low, high, missing = map(float, found) if values.ndim == 1 else found
    return Pooled(estimate, error, (low, high), missing)


def _numbers(name: str, given: ArrayLike) -> Float64:
    try:
        values = np.asarray(given, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers, with as many for each table.") from None
    if not np.isfinite(values).all():
        table = np.argwhere(~np.isfinite(np.atleast_1d(values)))[0, 0]
        raise InputError(f"{name} is not finite for table {table}. Check that table's analysis.")
    return values
