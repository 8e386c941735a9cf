"""Wang and Wu's (2018) reweighting, applied to a fitted NADE, which it never changes."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nadekit._checks import check_number
from nadekit._errors import InputError, Setting
from nadekit._estimators import internal
from nadekit._estimators.nade import NADE
from nadekit._kernels.hidden import hidden_summary
from nadekit._kernels.reweight import reweight_bits, reweight_units
from nadekit._networks.shallow.network import ShallowNetwork
from nadekit._rows import UNOBSERVED, Rows
from nadekit._threads import for_each_slice, thread_count
from nadekit._typing import Array, Float64


class Reweighting(NamedTuple):
    """The four settings of equation 14. The defaults are the paper's best for features."""

    eps_upper: float = 0.6
    eps_lower: float = 1.4
    tau_upper: float = 0.67
    tau_lower: float = 0.33

    def as_settings(self) -> dict[str, float]:
        """As the estimators report it: "no reweighting" is empty."""
        return {} if self == NO_REWEIGHTING else self._asdict()


NO_REWEIGHTING = Reweighting(1.0, 1.0)
# The paper's best for features, its best for initialisation, and a milder one from its Table 6.
PAPER_SETTINGS = (Reweighting(), Reweighting(0.3, 1.7), Reweighting(0.8, 1.2, 0.73, 0.27))
_BIT_SCHEMES = "the schemes 'input' and 'exact'"


def expand_grid(grid: Mapping[str, Any]) -> list[Reweighting]:
    """Every combination of the settings, each of which is a number or a list of them."""
    for name in grid.keys() - set(Reweighting._fields):
        raise InputError(f"{name!r} is no setting. Use {', '.join(Reweighting._fields)}.")
    choices = []
    for name, given in (Reweighting()._asdict() | dict(grid)).items():
        values = list(given) if np.ndim(given) else [given]
        if not values:
            raise InputError(f"{name} is an empty list. Give at least one number.")
        for value in values:
            if name.startswith("eps"):
                check_number(name, value, 1e-6, 1e6)
            else:
                check_number(name, value, 0, 1)
        choices.append(list(map(float, values)))
    combinations = [Reweighting(*values) for values in itertools.product(*choices)]
    if not (usable := [it for it in combinations if it.tau_lower <= it.tau_upper]):
        raise InputError("tau_lower is above tau_upper. Swap them.")
    return usable


def with_no_reweighting(candidates: Any) -> list[Reweighting]:
    """The candidates, with "no reweighting" first so that it wins a tie."""
    return [NO_REWEIGHTING, *(it for it in candidates if it[:2] != NO_REWEIGHTING[:2])]


def only_order(nade: NADE, *, needs_bits: bool = False) -> tuple[ShallowNetwork, Array]:
    """The network and its one order. A NADE that cannot be reweighted is an error."""
    model, network = internal.model_of(nade), internal.network_of(nade)
    if model.any_order:
        problem = "reweighting follows one order, and this NADE was trained in any order."
        raise InputError(problem, " Fit it with ", Setting("order", "natural"), ".")
    if not network.n_features:
        raise InputError("this NADE has no hidden units to reweight. Fit it with more.")
    if network.layout.parents.size:
        raise InputError("reweighting needs an unpruned hidden layer. Fit without prune_hidden.")
    if needs_bits and not _is_binary(nade):
        raise InputError(
            f"{_BIT_SCHEMES} need a NADE of complete binary data. Use scheme='hidden'."
        )
    return network, model.mixture.components[0].order


def reweighted_features(
    nade: NADE, rows: Rows, settings: Mapping[str, float], cells: Float64 | None = None
) -> Float64:
    """The features of Algorithm 1 or, if `settings` has tau, those of equations 8 to 12.

    The latter use the log conditionals `cells`, or by default the chain rule's.
    """
    tau = settings.get("tau")
    network, order = only_order(nade, needs_bits=tau is not None)
    net, parameters = network.layout, network.parameters
    by_unit = Reweighting(**settings) if settings and tau is None else NO_REWEIGHTING
    features = np.empty((len(rows), network.n_features))
    uses_bit_kernel = _is_binary(nade) and not net.rescale

    def work(part: slice) -> None:
        codes, values = rows.take(part)
        if tau is not None:
            if codes.min() == UNOBSERVED:
                raise InputError(f"{_BIT_SCHEMES} take no blanks. Use scheme='hidden'.")
            if cells is None:
                log_p = network.log_prob(order, codes, values, itemise=True)
            else:
                log_p = cells[part]
            reweight_bits(net, parameters, order, codes, log_p, (tau,), features[part])
        elif uses_bit_kernel:
            reweight_bits(net, parameters, order, codes, None, by_unit, features[part])
        else:
            summary = hidden_summary(net, parameters, order, codes, values, mean=True)
            reweight_units(summary, by_unit, net.relu, features[part])

    internal.model_of(nade).mixture.in_slices(work, len(rows), thread_count(nade.n_jobs))
    return features


def mean_unit_weights(nade: NADE, rows: Rows, settings: Reweighting) -> Float64:
    """Equation 20: each hidden unit's weight, averaged over the rows."""
    network, order = only_order(nade)
    net, sums = network.layout, {}

    def work(part: slice) -> None:
        summary = hidden_summary(net, network.parameters, order, *rows.take(part), mean=True)
        unused = np.empty((part.stop - part.start, network.n_features))
        sums[part.start] = rows.weights[part] @ reweight_units(summary, settings, net.relu, unused)

    # Slices of one size, so that the order of the additions does not depend on the threads.
    for_each_slice(work, len(rows), 256, thread_count(nade.n_jobs))
    return np.asarray(sum(sums[start] for start in sorted(sums)) / rows.weights.sum())


def _is_binary(nade: NADE) -> bool:
    sees_zeros = internal.network_of(nade).architecture.sees_zeros
    return internal.schema_of(nade).is_binary and not sees_zeros
