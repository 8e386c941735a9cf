"""NADE against a 500-unit RBM, scored by AIS, on MNIST."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from nadekit import plots
from nadekit._baselines.fvsbn import FVSBN
from nadekit._baselines.rbm.estimators import RBM
from nadekit._errors import EstimateWarning
from nadekit._estimators.nade import NADE
from nadekit._studies.papers.published import BINARIZED_MNIST
from nadekit._studies.tables import Row, with_margin
from nadekit._studies.workspace import Workspace

_N_SAMPLES = 48


def estimators(quick: bool) -> dict[str, Any]:
    n_hidden = 40 if quick else 500
    rbm = RBM(
        n_hidden=n_hidden,
        n_gibbs_steps=3,
        solver="sgd",
        learning_rate=0.2,
        batch_size=128,
        max_epochs=45,
        patience=2,
        n_temperatures=20 if quick else 10_000,
        random_state=0,
    )
    return {
        "nade": NADE(n_hidden=n_hidden, direct=False, random_state=0),
        "rbm": rbm,
        "fvsbn": FVSBN(learning_rate=0.005, batch_size=128, patience=2, random_state=0),
    }


def run(work: Workspace) -> None:
    models = estimators(work.quick)
    for data in work.datasets(("mnist",)):
        results = {name: _evaluate(work, model, data) for name, model in models.items()}
        published = BINARIZED_MNIST if data.name.endswith("mnist") else {}
        rows: list[Row] = []
        for name, result in results.items():
            gaps = results["nade"]["scores"] - result["scores"]
            rows.append(
                {
                    "model": name,
                    "score": "exact" if result["is_exact"] else "AIS estimate",
                    "validation NLL": result["valid_nll"],
                    "test NLL": with_margin(-result["scores"]),
                    "minus NADE's": None if name == "nade" else with_margin(gaps, signed=True),
                    "published": published.get(name),
                    "fit CPU seconds": result["seconds"],
                }
            )
        work.table(data.name, f"Test NLL on {data.name}", rows)
        value, low, high = results["rbm"]["log_z"]
        converted = work.fit(models["rbm"], data)[0].to_nade()
        work.note(
            f"The RBM's log Z is {value:.2f}, with a 95% interval of {low:.2f} to {high:.2f} that "
            f"the margins above leave out. A tied NADE given the RBM's weights, and no training, "
            f"has a test NLL of {-converted.score(data.test):.2f}."
        )
        samples = {name: result["samples"] for name, result in results.items()}
        _draw(work, data, {"data": data.test[:_N_SAMPLES]} | samples)


def _evaluate(work: Workspace, estimator: Any, data: Bunch) -> dict[str, Any]:
    """A model's scores and samples. Both are cached, since an RBM needs AIS for each."""

    def compute() -> dict[str, Any]:
        work.say(f"{data.name}: fitting {type(estimator).__name__}")
        model, seconds = work.fit(estimator, data)
        with warnings.catch_warnings(action="ignore", category=EstimateWarning):  # See "is_exact".
            return {
                "valid_nll": -model.score(data.valid),
                "scores": model.score_samples(data.test),
                "samples": np.asarray(model.sample(_N_SAMPLES, random_state=0)),
                "is_exact": model.score_is_exact_,
                "log_z": model.log_partition() if isinstance(model, RBM) else None,
                "seconds": seconds,
            }

    return work.cached(["outcome", estimator, data], compute)


def image_shape(data: Bunch) -> tuple[int, int]:
    """The height and width of its images, taken to be as nearly square as they can be."""
    size = data.test.shape[1]
    width = next(side for side in range(math.isqrt(size), 0, -1) if size % side == 0)
    return size // width, width


def _draw(work: Workspace, data: Bunch, samples: dict[str, Any]) -> None:
    with work.figure(f"{data.name}-samples", len(samples), size=(2.4, 3.3)) as axes:
        for ax, (name, rows) in zip(axes, samples.items(), strict=True):
            plots.image_grid(rows, shape=image_shape(data), n_across=6, ax=ax).set_title(name)
