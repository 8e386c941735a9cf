"""NADE's variants on the fixed binarisation of MNIST, and what NADE-k's steps gain."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Bunch

from nadekit import plots
from nadekit._estimators.conv import ConvNADE
from nadekit._estimators.internal import install, model_of
from nadekit._estimators.iterative import IterativeNADE
from nadekit._estimators.nade import NADE
from nadekit._fitting.orders import choose_orders
from nadekit._networks.mixture import Mixture, ordered_networks
from nadekit._studies.papers.large_rbm import image_shape
from nadekit._studies.papers.published import MNIST_FAMILY
from nadekit._studies.tables import Row, with_margin
from nadekit._studies.workspace import Workspace
from nadekit._typing import Array

_N_SAMPLES, _N_FILLED, _N_DRAWS = 24, 12, 2


class Entry(NamedTuple):
    """A row of the table. `n_orders` scores the same fit as a mixture of that many orders."""

    estimator: Any
    n_orders: int | None = None


def entries(shape: tuple[int, int], quick: bool) -> dict[str, Entry]:
    """The limits on epochs keep each model's training to about 20 minutes on one core."""
    shared: dict[str, Any] = {"batch_size": 512, "random_state": 0}
    deep = IterativeNADE(n_steps=1, n_layers=2, mask_input=True, max_epochs=120, **shared)
    return {
        "NADE": Entry(NADE(random_state=0)),
        "deep orderless NADE": Entry(deep),
        "its ensemble of orders": Entry(deep, 2 if quick else 16),
        "NADE-k": Entry(IterativeNADE(learning_rate=0.004, max_epochs=50, **shared)),
        "ConvNADE": Entry(ConvNADE(image_shape=shape, max_epochs=5, random_state=0)),
    }


def run(work: Workspace) -> None:
    for data in work.datasets(("binarized_mnist",)):
        shape, rows = image_shape(data), list[Row]()
        published = MNIST_FAMILY if data.name == "binarized_mnist" else {}
        samples = {"data": _spread(data.test, _N_SAMPLES)}
        for name, entry in entries(shape, work.quick).items():
            result = _evaluate(work, name, entry, data)
            nll, source = published.get(name, (None, None))
            measured = {"model": name, "test NLL": with_margin(-result["scores"])}
            rows.append(measured | {"published": nll, "published model": source} | result["cost"])
            if entry.n_orders is None:
                samples[name] = result["samples"]
        work.table(data.name, f"Exact test NLL on {data.name}", rows)
        with work.figure(f"{data.name}-samples", len(samples), across=5, size=(2, 3.1)) as axes:
            for ax, (name, images) in zip(axes, samples.items(), strict=True):
                plots.image_grid(images, shape=shape, n_across=4, ax=ax).set_title(name)
        _draw_fills(work, data)


def steps(work: Workspace) -> None:
    """Every k has the same weights' shapes, seed and order, so the scores pair row by row."""
    rows = list[Row]()
    for data in work.datasets(("ocr_letters",)):
        trials = {k: work.trial(IterativeNADE(n_steps=k, random_state=0), data) for k in (1, 5)}
        for k, trial in trials.items():
            gains = trial.test_scores - trials[1].test_scores
            rows.append(
                {
                    "data": data.name,
                    "k": k,
                    "parameters": trial.n_parameters,
                    "validation NLL": trial.valid_nll,
                    "test NLL": with_margin(-trial.test_scores),
                    "gain over k = 1": with_margin(gains, signed=True) if k > 1 else None,
                    "fit CPU seconds": round(trial.seconds),
                }
            )
    work.table("steps", "NADE-k with one step and with five, in one order", rows)


def _evaluate(work: Workspace, name: str, entry: Entry, data: Bunch) -> dict[str, Any]:
    def compute() -> dict[str, Any]:
        work.say(f"{data.name}: {name}")
        model, cpu_seconds = work.fit(entry.estimator, data)
        last = model.history_[-1]
        cost = {
            "parameters": model.n_parameters_,
            "epochs": int(last["epoch"]),
            "training minutes": last["seconds"] / 60,
            "CPU minutes": cpu_seconds / 60,
        }
        if entry.n_orders:
            _store_orders(model, entry.n_orders)
        samples = model.sample(_N_SAMPLES, random_state=0)
        return {"scores": model.score_samples(data.test), "samples": samples, "cost": cost}

    return work.cached(["family", entry, data], compute)


def _store_orders(estimator: Any, n_orders: int) -> None:
    """Give a fitted orderless model other orders. Its training does not depend on them."""
    model = model_of(estimator)
    orders = choose_orders("any", model.schema, n_orders, np.random.default_rng(0))
    mixture = Mixture(ordered_networks(model.mixture.networks[0], orders))
    install(estimator, replace(model, mixture=mixture), estimator.n_parameters_)


def _draw_fills(work: Workspace, data: Bunch) -> None:
    """Test images, the same with a region hidden, and draws of that region."""
    shape, images = image_shape(data), _spread(data.test, _N_FILLED)
    estimator = ConvNADE(image_shape=shape, order="any", max_epochs=1, random_state=0)
    holed = np.where(_regions(shape, len(images)), np.nan, images)

    def compute() -> dict[str, Any]:
        work.say(f"{data.name}: orderless ConvNADE")
        model = work.fit(estimator, data)[0]
        fills = model.impute(holed, n_draws=_N_DRAWS, random_state=0)
        return {"fills": np.concatenate(fills), "last": model.history_[-1]}

    result = work.cached(["fills", estimator, data], compute)
    work.note(
        f"An orderless ConvNADE, trained for {result['last']['seconds'] / 60:.1f} minutes, fills "
        f"in the grey regions below. Its validation NLL, estimated as a mean over all orders, is "
        f"{result['last']['validation_nll']:.1f}."
    )
    with work.figure(f"{data.name}-fills", size=(8, 2.8)) as (ax,):
        lines = np.concatenate([images, np.nan_to_num(holed, nan=0.5), result["fills"]])
        plots.image_grid(lines, shape=shape, n_across=len(images), ax=ax)


def _spread(images: Array, count: int) -> Array:
    """Images at even steps, since the test rows are sorted by digit."""
    return images[:: max(len(images) // count, 1)][:count]


def _regions(shape: tuple[int, int], count: int) -> Array:
    """Masks (count, pixels) of the top, the bottom, the left and the middle, in turn."""
    y, x = (np.indices(shape).reshape(2, -1) + 0.5) / np.array(shape)[:, None] - 0.5
    kinds = np.array([y < 0, y > 0, x < 0, np.maximum(abs(y), abs(x)) < 0.22])
    return np.asarray(kinds[np.arange(count) % len(kinds)])
