"""The NADE paper's table of benchmarks, and whether capacity explains it."""

import functools
from typing import Any

from sklearn.utils import Bunch

from nadekit import datasets
from nadekit._baselines.rbm.estimators import RBM
from nadekit._estimators.nade import NADE
from nadekit._studies.comparison import comparison_rows
from nadekit._studies.papers.published import BENCHMARKS
from nadekit._studies.tables import Row, with_margin
from nadekit._studies.trials import plot_trials
from nadekit._studies.tuning import Search
from nadekit._studies.workspace import Workspace

_SMALL_RBMS = ("rbm", "multinomial-rbm", "rbforest")
_MODELS = ("mixture", *_SMALL_RBMS, "fvsbn", "nade")
_PAPERS_NADE = "nade, no direct weights"


def tuned(work: Workspace, name: str, data: Bunch, **fixed: Any) -> Search:
    """A model's finished search. Studies share its trials through the cache."""
    search = Search(name, data, functools.partial(work.trial, data=data), random_state=0, **fixed)
    return search.tune()


def run(work: Workspace) -> None:
    sets = work.datasets(datasets.names("nade"))
    searches = {data.name: {model: tuned(work, model, data) for model in _MODELS} for data in sets}
    for data in sets:
        searches[data.name][_PAPERS_NADE] = tuned(work, "nade", data, direct=False)
    summary: list[Row] = [
        {"model": model} | {name: _cell(name, model, it[model]) for name, it in searches.items()}
        for model in (*_MODELS, _PAPERS_NADE)
    ]
    work.table("summary", "Test NLL in nats, with the published figure in brackets", summary)
    details = [
        {"data": name, **row, "published": _published(name).get(str(row["model"]))}
        for name, models in searches.items()
        for row in comparison_rows(models)
    ]
    work.table("details", "Each model's best trial, paired with the best model", details)
    with work.figure("benchmarks", len(sets), size=(4.4, 2.6)) as axes:
        for ax, (name, models) in zip(axes, searches.items(), strict=True):
            best = {model: search.best for model, search in models.items()}
            plot_trials(best, ax, _published(name)).set_title(name)


def capacity(work: Workspace) -> None:
    """NADE with the parameters of the plain RBM, which has the fewest of the three.

    A tied NADE with the RBM's number of hidden units has exactly as many, and an untied one with
    half the units has fewer. Validation rows choose between the two.
    """
    sets, rows = work.datasets(datasets.names("nade")), list[Row]()
    n_hidden = RBM().n_hidden
    shapes = {True: n_hidden, False: n_hidden // 2}
    with work.figure("capacity", len(sets), size=(4.2, 2.4)) as axes:
        for ax, data in zip(axes, sets, strict=True):
            trials = {model: tuned(work, model, data).best for model in _SMALL_RBMS}
            rbm, best = trials["rbm"], min(trials.values(), key=lambda trial: trial.valid_nll)
            tied, untied = (
                work.trial(NADE(n_hidden=units, tied=is_tied, direct=False, random_state=0), data)
                for is_tied, units in shapes.items()
            )
            nade = min(tied, untied, key=lambda trial: trial.valid_nll)
            rows.append(
                {
                    "data": data.name,
                    "parameters": rbm.n_parameters,
                    "RBM": rbm.nll_text,
                    "published": BENCHMARKS.get(data.name, {}).get("rbm"),
                    "tied NADE": tied.test_nll,
                    "untied NADE": untied.test_nll,
                    "NADE minus RBM": with_margin(rbm.test_scores - nade.test_scores, signed=True),
                    "best small RBM": best.nll_text,
                    "its parameters": best.n_parameters,
                }
            )
            trials |= {"small nade, tied": tied, "small nade, untied": untied}
            plot_trials(trials, ax, BENCHMARKS.get(data.name)).set_title(data.name)
    work.table("capacity", "NADE without direct weights, at the RBM's size", rows)


def _published(name: str) -> dict[str, float]:
    """The paper's NADE has no direct weights, so its result is listed in that row."""
    figures = BENCHMARKS.get(name, {})
    return {_PAPERS_NADE if model == "nade" else model: nll for model, nll in figures.items()}


def _cell(name: str, model: str, search: Search) -> str:
    published = _published(name).get(model)
    return search.best.nll_text + (f" ({published:.2f})" if published else "")
