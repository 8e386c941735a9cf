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


def tuned(work: Workspace, name: str, data: Bunch, **fixed: Any) -> Search:
    """A model's finished search. Studies share its trials through the cache."""
    search = Search(name, data, functools.partial(work.trial, data=data), random_state=0, **fixed)
    return search.tune()


def run(work: Workspace) -> None:
    sets = work.datasets(datasets.names("nade"))
    searches = {data.name: {model: tuned(work, model, data) for model in _MODELS} for data in sets}
    summary: list[Row] = [
        {"model": model, **{name: _beside(name, it[model]) for name, it in searches.items()}}
        for model in _MODELS
    ]
    work.table("summary", "Test NLL in nats, with the published figure in brackets", summary)
    details = [
        {"data": name, **row, "published": BENCHMARKS.get(name, {}).get(str(row["model"]))}
        for name, models in searches.items()
        for row in comparison_rows(models)
    ]
    work.table("details", "Each model's best trial, paired with the best model", details)
    with work.figure("benchmarks", len(sets), size=(3.6, 2.6)) as axes:
        for ax, (name, models) in zip(axes, searches.items(), strict=True):
            plots.comparison(
                {model: search.best.test_scores for model, search in models.items()},
                published=BENCHMARKS.get(name),
                estimated=[model for model, search in models.items() if not search.best.is_exact],
                ax=ax,
            ).set_title(name)


def capacity(work: Workspace) -> None:
    """A tied NADE with an RBM's number of hidden units has exactly its number of parameters."""
    sets, rows, scores = work.datasets(datasets.names("nade")), list[Row](), []
    for data in sets:
        n_columns, drawn = data.train.shape[1], dict[str, Any]()
        for model in _SMALL_RBMS:
            rbm = tuned(work, model, data).best
            n_hidden = (rbm.n_parameters - n_columns) // (n_columns + 1)
            small = NADE(n_hidden=n_hidden, tied=True, direct=False, random_state=0)
            nade = work.trial(small, data)
            drawn |= {model: rbm.test_scores, f"nade, {n_hidden} units": nade.test_scores}
            rows.append(
                {
                    "data": data.name,
                    "model": model,
                    "hidden units": n_hidden,
                    "its parameters": rbm.n_parameters,
                    "NADE's parameters": nade.n_parameters,
                    "its NLL": rbm.nll_text,
                    "published": BENCHMARKS.get(data.name, {}).get(model),
                    "NADE's NLL": nade.test_nll,
                    "NADE minus it": with_margin(rbm.test_scores - nade.test_scores, signed=True),
                }
            )
        scores.append(drawn)
    work.table("capacity", "A tied NADE without direct weights, at each RBM's size", rows)
    with work.figure("capacity", len(sets), size=(3.6, 2.6)) as axes:
        for ax, data, drawn in zip(axes, sets, scores, strict=True):
            plots.comparison(drawn, ax=ax).set_title(data.name)


def _beside(name: str, search: Search) -> str:
    published = BENCHMARKS.get(name, {}).get(search.name)
    return search.best.nll_text + (f" ({published:.2f})" if published else "")
