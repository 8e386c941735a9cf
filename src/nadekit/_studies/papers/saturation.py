"""Do NADE's hidden units saturate along the order, and does Bengio's alpha_i help?"""

import numpy as np
from scipy.special import logit

from nadekit._estimators import internal
from nadekit._estimators.nade import NADE
from nadekit._studies.papers.variants import report_variants
from nadekit._studies.tables import Row
from nadekit._studies.workspace import Workspace
from nadekit._typing import Array, Float64

_VARIANTS: dict[str, bool | str] = {"plain": False, "alpha from 1": True, "alpha from 1/i": "1/i"}
_MARGIN = 0.05  # A unit this close to 0 or 1 counts as saturated.
_MAX_ROWS = 500


def run(work: Workspace) -> None:
    sets = work.datasets(("adult", "dna", "mushrooms", "nips"))
    models = {
        label: NADE(activation="sigmoid", rescale=rescale, direct=False, random_state=0)
        for label, rescale in _VARIANTS.items()
    }
    variants = [
        {label: work.trial(model, data) for label, model in models.items()} for data in sets
    ]
    report_variants(work, "likelihood", "Rescaling by alpha", sets, variants)

    rows: list[Row] = []
    with work.figure("saturation", len(sets), size=(3.6, 2.8)) as axes:
        for ax, data in zip(axes, sets, strict=True):
            for rank, (label, model) in enumerate(models.items()):
                fitted, seconds = work.fit(model, data)
                curve = saturated_share(fitted, data.test[:_MAX_ROWS])
                ax.plot(np.arange(1, len(curve) + 1), curve, label=label, zorder=3 - rank / 10)
                quarters = np.array_split(100 * curve, 4)
                shares = {f"quarter {k}": f"{it.mean():.1f}%" for k, it in enumerate(quarters, 1)}
                effort = {"epochs": len(fitted.history_), "fit CPU seconds": seconds}
                rows.append({"data": data.name, "model": label, **shares, **effort})
            ax.set(title=data.name, xlabel="position in the order", ylabel="share saturated")
            ax.legend()
    work.table("saturation", f"Hidden units within {_MARGIN} of 0 or 1, along the order", rows)


def saturated_share(model: NADE, rows: Array) -> Float64:
    """For each position of a natural-order model, the share of its units that are saturated."""
    weights = internal.network_of(model).weights()
    alphas = weights.get("alpha", np.ones(rows.shape[1]))
    a, shares = np.tile(weights["c"], (len(rows), 1)), np.empty(rows.shape[1])
    for i, alpha in enumerate(alphas):
        shares[i] = np.mean(np.abs(alpha * a) > logit(1 - _MARGIN))
        a += np.outer(rows[:, i], weights["W"][i])
    return shares
