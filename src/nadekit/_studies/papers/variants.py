"""The changes to NADE that Bengio's discussion asks about: order, tying, pruning and alpha.

Unless direct weights are the subject they are off, so that the network is the paper's.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.utils import Bunch

from nadekit import datasets
from nadekit._estimators import internal
from nadekit._estimators.nade import NADE
from nadekit._fitting.pruning import dependent_pairs
from nadekit._intervals import mean_and_margin
from nadekit._loading import density_model
from nadekit._rows import Rows
from nadekit._studies.papers import real_tables
from nadekit._studies.papers.benchmarks import tuned
from nadekit._studies.papers.published import BENCHMARKS, ORDER_SPREAD
from nadekit._studies.tables import Row, with_margin
from nadekit._studies.trials import Trial, plot_trials
from nadekit._studies.workspace import Workspace
from nadekit._typing import Array, Float64

_N_SEEDS = {"random": 12, "natural": 4}
_MILD, _STRICT = 0.2, 0.05  # The ends of the range of p-values that Bengio and Bengio (2000) tried.
_VARIANTS: dict[str, bool | str] = {"plain": False, "alpha from 1": True, "alpha from 1/i": "1/i"}
_MARGIN = 0.05  # A unit this close to 0 or 1 counts as saturated.
_MAX_ROWS = 500
# A tied number has a knot for each Gaussian, and an untied one has six. So only the tying differs.
_GAUSSIANS = {"kinds": "real", "numbers": "mixture", "n_components": 6, "order": "natural"}
_PRUNED: dict[str, tuple[str, dict[str, bool]]] = {
    "NADE, pruned graph": ("nade", {"direct": False, "prune_hidden": True}),
    "NADE with direct weights, pruned graph": ("nade", {"direct": True, "prune_hidden": True}),
    "NADE with direct weights, only those pruned": ("nade", {"direct": True}),
    "2000 network, pruned": ("bengio-net", {}),
}


def orders(work: Workspace) -> None:
    sets, rows = work.datasets(tuple(ORDER_SPREAD)), list[Row]()
    with work.figure("orders", len(sets)) as axes:
        for ax, data in zip(axes, sets, strict=True):
            # A new order comes with a new seed, so the natural order shows what seeds alone do.
            shuffled, natural = (
                [
                    work.trial(NADE(order=order, direct=False, random_state=seed), data)
                    for seed in range(2 if work.quick else n_seeds)
                ]
                for order, n_seeds in _N_SEEDS.items()
            )
            nlls, natural_nlls = ([trial.test_nll for trial in it] for it in (shuffled, natural))
            spread = float(np.std(nlls, ddof=1))
            margin = float(np.mean([mean_and_margin(it.test_scores)[1] for it in shuffled]))
            published = ORDER_SPREAD.get(data.name)
            rows.append(
                {
                    "data": data.name,
                    "mean NLL": float(np.mean(nlls)),
                    "sd over orders": f"{spread:.3f}",
                    "published sd": published and f"{published:.3f}",
                    "test set's 95% margin": f"{margin:.3f}",
                    "margin / sd": f"{margin / spread:.1f}",
                    "natural order": float(np.mean(natural_nlls)),
                    "its sd over seeds": f"{np.std(natural_nlls, ddof=1):.3f}",
                }
            )
            trials = {f"order {k}": trial for k, trial in enumerate(shuffled, 1)}
            plot_trials(trials | {"natural": natural[0]}, ax).set_title(data.name)
    work.table("orders", "NADE in random orders, each with its own seed", rows)


def tying(work: Workspace) -> None:
    sets = work.datasets(datasets.names("nade"))
    forms: dict[str, dict[str, bool]] = {"untied": {}, "tied": {"tied": True}}
    variants = [
        {label: tuned(work, "nade", data, direct=False, **it).best for label, it in forms.items()}
        for data in sets
    ]
    report_variants(work, "tying", "Tied against untied weights", sets, variants)


def tying_numbers(work: Workspace) -> None:
    sets = work.datasets(real_tables.NAMES, real_tables.load)
    forms: dict[str, Any] = {"untied": False, "tied": "all"}
    for activation in ("sigmoid", "relu"):
        fixed = {**_GAUSSIANS, "activation": activation, "direct": False}
        variants = [
            {label: tuned(work, "nade", data, tied=it, **fixed).best for label, it in forms.items()}
            for data in sets
        ]
        title = f"Tied against untied Gaussians, with {activation} units"
        report_variants(work, activation, title, sets, variants)


def pruning(work: Workspace) -> None:
    sets, variants, links = work.datasets(("dna", "mushrooms")), [], list[Row]()
    for data in sets:
        trials = {
            "NADE": tuned(work, "nade", data, direct=False).best,
            "NADE with direct weights": tuned(work, "nade", data, direct=True).best,
            "2000 network": tuned(work, "bengio-net", data, prune=None).best,
        }
        for label, (model, fixed) in _PRUNED.items():
            mild = tuned(work, model, data, prune=_MILD, **fixed).best
            stricter = density_model(model)(**mild.settings | {"prune": _STRICT}, random_state=0)
            strict = work.trial(stricter, data)
            trials[label] = min(mild, strict, key=lambda trial: trial.valid_nll)
        variants.append(trials)
        links += [_links_kept(data, p_value) for p_value in (_MILD, _STRICT)]
    report_variants(work, "pruning", "Pruning by the pairwise dependency test", sets, variants)
    work.table("links", "The pairs of columns that the test keeps", links)


def _links_kept(data: Bunch, p_value: float) -> Row:
    kept = np.triu(dependent_pairs(Rows.of(data.train), p_value))
    return {
        "data": data.name,
        "p-value": p_value,
        "pairs": math.comb(len(kept), 2),
        "kept": int(kept.sum()),
        "columns with no parent": int((~kept.any(axis=0)).sum()),
    }


def report_variants(
    work: Workspace,
    name: str,
    title: str,
    sets: Sequence[Bunch],
    variants: Sequence[Mapping[str, Trial]],
) -> None:
    """A table and a figure of each set's variants, of which the first is the paper's NADE."""
    rows: list[Row] = []
    with work.figure(name, len(sets), size=(4.6, 2.4)) as axes:
        for ax, data, trials in zip(axes, sets, variants, strict=True):
            first, published = next(iter(trials)), BENCHMARKS.get(data.name, {}).get("nade")
            for label, trial in trials.items():
                gaps = trials[first].test_scores - trial.test_scores
                rows.append(
                    {
                        "data": data.name,
                        "model": label,
                        "test NLL": trial.test_nll,
                        "published": published if label == first else None,
                        "difference": None if label == first else with_margin(gaps, signed=True),
                        "parameters": trial.n_parameters,
                        "settings": trial.settings_text,
                    }
                )
            plot_trials(trials, ax, {first: published} if published else None).set_title(data.name)
    work.table(name, title, rows)


def saturation(work: Workspace) -> None:
    """Do the hidden units saturate along the order, and does Bengio's alpha_i help?"""
    sets = work.datasets(("adult", "dna", "mushrooms", "nips"))
    models = {
        label: NADE(activation="sigmoid", rescale=rescale, direct=False, random_state=0)
        for label, rescale in _VARIANTS.items()
    }
    variants = [{label: work.trial(it, data) for label, it in models.items()} for data in sets]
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
