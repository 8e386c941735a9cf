"""The default classifier against two baselines, with all the labels and with few."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import chi2
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Bunch

from nadekit import datasets
from nadekit._errors import InputError
from nadekit._studies.papers.wang_published import ERRORS
from nadekit._studies.tables import Row, with_margin
from nadekit._studies.workspace import Workspace
from nadekit._tasks.classifier.estimator import NADEClassifier
from nadekit._tasks.classifier.pretraining import make_pretrainer
from nadekit._typing import Array

_LOGISTIC_C = (0.01, 0.1, 1.0, 10.0)
# Boosting gets at most this many rounds, this many cells times trees, and this many columns.
_MAX_ROUNDS, _BOOSTING_WORK, _MAX_BOOSTED_COLUMNS = 500, 4e10, 1000
_LABEL_COUNTS, _N_DRAWS = (100, 300, 1000), 3


def run(work: Workspace) -> None:
    rows, details = list[Row](), list[Row]()
    for data in _labelled_datasets(work, datasets.names("wang_wu")):
        model = _classifier(work, random_state=0)
        ours = _measure(work, data, model, _fit_with_validation)
        logistic = _measure(work, data, LogisticRegression(max_iter=200), _fit_best_logistic)
        narrow = _select_columns(data)
        booster = _boosting(work, data)
        boosted = _measure(work, narrow, booster, _fit_with_validation)
        published = [min(table[data.name]) for table in ERRORS.values() if data.name in table]
        rows.append(
            {
                "data": data.name,
                "NADEClassifier": with_margin(100.0 * ours["wrong"]),
                "paper's best": 100 * min(published) if published else None,
                "logistic regression": 100 * float(logistic["wrong"].mean()),
                "HistGradientBoosting": 100 * float(boosted["wrong"].mean()),
            }
        )
        details.append(
            {
                "data": data.name,
                "input dropout": ours["input_dropout_"],
                "generative share": ours["generative_share_"],
                "CPU seconds": round(ours["seconds"]),
                "boosting rounds": f"{boosted['n_iter_']} of {booster.max_iter}",
                "boosting CPU seconds": round(boosted["seconds"]),
            }
        )
    work.table("errors", "Test error (%), with a 95% margin over test rows", rows)
    work.table("details", "What validation chose, and what the fits cost", details)


def few_labels(work: Workspace) -> None:
    sets, rows = _labelled_datasets(work, ["dna", "ocr_letters"]), list[Row]()
    with work.figure("few-labels", len(sets), size=(3.4, 2.8)) as axes:
        for ax, data in zip(axes, sets, strict=True):
            curves = _curves(work, data)
            for label, curve in curves.items():
                ax.plot(_LABEL_COUNTS, curve.mean(axis=1), "o-", label=label)
            ax.set(title=data.name, xlabel="labelled rows", ylabel="test error (%)", xscale="log")
            for index, count in enumerate(_LABEL_COUNTS):
                errors = {label: curve[index] for label, curve in curves.items()}
                gain = with_margin(errors["pretrained"] - errors["random start"], signed=True)
                means = {label: float(each.mean()) for label, each in errors.items()}
                rows.append(
                    {"data": data.name, "labels": count, **means, "pretrained - random": gain}
                )
        axes[0].legend()
    work.table("few-labels", f"Test error (%), over {_N_DRAWS} draws of the labelled rows", rows)


def _curves(work: Workspace, data: Bunch) -> dict[str, Array]:
    """Each model's errors, as (label counts, draws). No model sees the validation labels."""
    # The labelled and unlabelled rows are the training split in every draw, so pretrain once.
    n_rows, n_columns = data.train.shape
    pretrainer = make_pretrainer(NADEClassifier(), n_rows, n_columns, np.random.default_rng(0))
    nade = FrozenEstimator(work.fit(pretrainer, data)[0])
    curves: dict[str, Array] = {}
    for index, count in enumerate(_LABEL_COUNTS):
        for draw in range(_N_DRAWS):
            chosen = np.random.default_rng(draw).permutation(len(data.train))[:count]
            few = Bunch(**data | {"train": data.train[chosen], "train_y": data.train_y[chosen]})
            few.fingerprint = [data.fingerprint, count, draw]
            for label, model in {
                "pretrained": _classifier(work, init=nade, random_state=draw),
                "random start": _classifier(work, init="random", random_state=draw),
                "logistic regression": LogisticRegression(max_iter=200),
            }.items():
                wrong = _measure(work, few, model, _fit_without_validation)["wrong"]
                curve = curves.setdefault(label, np.empty((len(_LABEL_COUNTS), _N_DRAWS)))
                curve[index, draw] = 100 * wrong.mean()
    return curves


def _labelled_datasets(work: Workspace, names: list[str]) -> list[Bunch]:
    sets = work.datasets(names)
    for data in sets:
        if data.train_y is None:
            raise InputError(f"{data.source} has no labels for {data.name}. Use another data set.")
    return sets


def _classifier(work: Workspace, **settings: Any) -> NADEClassifier:
    if work.quick:
        settings |= {"max_epochs": 2, "n_members": 1}
    return NADEClassifier(**settings)


def _select_columns(data: Bunch) -> Bunch:
    if data.train.shape[1] <= _MAX_BOOSTED_COLUMNS:
        return data
    scores = np.nan_to_num(chi2(sparse.csr_array(data.train).astype(np.float32), data.train_y)[0])
    kept = np.argsort(-scores, kind="stable")[:_MAX_BOOSTED_COLUMNS]
    splits = {split: data[split][:, kept] for split in ("train", "valid", "test")}
    return Bunch(**data | splits | {"fingerprint": [data.fingerprint, len(kept)]})


def _boosting(work: Workspace, data: Bunch) -> Any:
    n_classes = len(np.unique(data.train_y))
    affordable = _BOOSTING_WORK / (data.train.size * (n_classes if n_classes > 2 else 1))
    rounds = 2 if work.quick else int(np.clip(affordable, 20, _MAX_ROUNDS))
    # Fewer rounds need a higher learning rate. Two bins are enough for binary data.
    return HistGradientBoostingClassifier(
        learning_rate=float(np.clip(15 / rounds, 0.1, 0.3)),
        max_iter=rounds,
        l2_regularization=1.0,
        max_bins=2,
        early_stopping=True,
        random_state=0,
    )


def _measure(
    work: Workspace, data: Bunch, model: Any, fit: Callable[[Any, Bunch], Any]
) -> dict[str, Any]:
    def compute() -> dict[str, Any]:
        started = time.process_time()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = fit(model, data)
        seconds = time.process_time() - started
        work.say(
            f"{data.name}: {type(model).__name__} on {len(data.train):,} rows ({seconds:.1f} s)"
        )
        details = {it: getattr(fitted, it, None) for it in ("input_dropout_", "generative_share_")}
        details |= {"n_iter_": int(np.max(fitted.n_iter_)), "seconds": seconds}
        return {"wrong": fitted.predict(data.test) != data.test_y, **details}

    return work.cached(["classify", model, data], compute)


def _fit_without_validation(model: Any, data: Bunch) -> Any:
    return model.fit(data.train, data.train_y)


def _fit_with_validation(model: Any, data: Bunch) -> Any:
    known = np.isin(data.valid_y, data.train_y)
    return model.fit(data.train, data.train_y, X_val=data.valid[known], y_val=data.valid_y[known])


def _fit_best_logistic(model: Any, data: Bunch) -> Any:
    inputs = sparse.csr_array(data.train).astype(np.float32)
    fits = (
        LogisticRegression(**model.get_params() | {"C": it}).fit(inputs, data.train_y)
        for it in _LOGISTIC_C
    )
    return max(fits, key=lambda fitted: fitted.score(data.valid, data.valid_y))
