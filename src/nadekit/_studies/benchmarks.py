"""The NADE paper's table of benchmarks, and whether capacity explains it."""

import functools
from typing import Any

from sklearn.utils import Bunch

from nadekit import datasets, plots
from nadekit._models.nade import NADE
from nadekit._studies.comparison import comparison_rows
from nadekit._studies.published import BENCHMARKS
from nadekit._studies.tables import Row, with_margin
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
        {"model": model, **{name: _beside(name, model, it[model]) for name, it in searches.items()}}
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
            plots.comparison(
                {model: search.best.test_scores for model, search in models.items()},
                published=_published(name),
                estimated=[model for model, search in models.items() if not search.best.is_exact],
                ax=ax,
            ).set_title(name)


def capacity(work: Workspace) -> None:
    """A tied NADE with an RBM's number of hidden units has exactly its number of parameters.

    An untied one with half the units has no more. Validation rows choose between the two.
    """
    sets, rows, scores = work.datasets(datasets.names("nade")), list[Row](), []
    for data in sets:
        n_columns, drawn = data.train.shape[1], dict[str, Any]()
        for model in _SMALL_RBMS:
            rbm = tuned(work, model, data).best
            n_hidden = (rbm.n_parameters - n_columns) // (n_columns + 1)
            tied, untied = (
                work.trial(NADE(direct=False, random_state=0, **shape), data)
                for shape in ({"n_hidden": n_hidden, "tied": True}, {"n_hidden": n_hidden // 2})
            )
            nade = min(tied, untied, key=lambda trial: trial.valid_nll)
            drawn |= {model: rbm.test_scores, f"nade at {model}'s size": nade.test_scores}
            rows.append(
                {
                    "data": data.name,
                    "model": model,
                    "its parameters": rbm.n_parameters,
                    "its NLL": rbm.nll_text,
                    "published": BENCHMARKS.get(data.name, {}).get(model),
                    "tied NADE": tied.test_nll,
                    "untied NADE, half the units": untied.test_nll,
                    "chosen": "tied" if nade is tied else "untied",
                    "chosen minus it": with_margin(rbm.test_scores - nade.test_scores, signed=True),
                }
            )
        scores.append(drawn)
    work.table("capacity", "NADE without direct weights, at each RBM's size", rows)
    with work.figure("capacity", len(sets), size=(4.6, 2.6)) as axes:
        for ax, data, drawn in zip(axes, sets, scores, strict=True):
            plots.comparison(drawn, ax=ax).set_title(data.name)


def _published(name: str) -> dict[str, float]:
    """The paper's NADE has no direct weights, so its figure goes beside that row."""
    figures = BENCHMARKS.get(name, {})
    return {_PAPERS_NADE if model == "nade" else model: nll for model, nll in figures.items()}


def _beside(name: str, model: str, search: Search) -> str:
    published = _published(name).get(model)
    return search.best.nll_text + (f" ({published:.2f})" if published else "")
