"""The protocol of the reweighting studies: cost caps, pretraining and validated choices."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Bunch

from nadekit._baselines.rbm.estimators import RBM
from nadekit._errors import DivergenceError, InputError
from nadekit._estimators import internal
from nadekit._estimators.nade import NADE
from nadekit._intervals import mean_and_margin
from nadekit._studies.papers.wang_published import NADE_SETTINGS, SIZES
from nadekit._studies.workspace import Workspace
from nadekit._tasks.classifier.perceptron import Examples, Layer, Perceptron, Trainer
from nadekit._tasks.classifier.pretraining import first_layer
from nadekit._tasks.features import ReweightedFeatures
from nadekit._tasks.reweighting import PAPER_SETTINGS, Reweighting, mean_unit_weights
from nadekit._typing import Array

# A change to a hidden layer: nothing, a `gain` on all of it, or a reweighting. For the
# classifiers of scikit-learn, `classifier` holds changes to their settings.
Variant = Mapping[str, Any]
Predictor = Callable[[str], Array]

# Where the hidden layer comes from. With "none", features are raw inputs and layers are random.
NONE, FROM_RBM, PAPER, DEFAULTS = "none", "RBM", "SGD", "defaults"
# The classifier that is trained on it, unless that is one of scikit-learn's.
ON_FEATURES, FINE_TUNED = "network on features", "fine-tuned network"

PLAIN: list[Variant] = [{}]
GAINS: list[Variant] = [{}, {"gain": 0.25}, {"gain": 0.5}, {"gain": 2.0}]
REWEIGHTINGS: list[Variant] = [{}, *(settings._asdict() for settings in PAPER_SETTINGS)]

_SPLITS = ("train", "valid", "test")
_SGD_RATES = (0.05, 0.005, 0.0005)  # The grid of Larochelle and Murray (2011).
# Plain SGD converges slowly, so its cap on rows is multiplied by the first number. Where the paper
# gives its settings, no rate is searched for, and both caps are multiplied by the second instead.
_SGD_FACTOR, _PUBLISHED_FACTOR = 2, 12


@dataclass(frozen=True)
class Caps:
    """Limits on the cost of the studies. They are the same for every arm of a comparison."""

    n_hidden: float = 400
    pretraining_rows: float = 300_000  # Rows times epochs ...
    pretraining_work: float = 2e10  # ... and that, times the number of weights in W.
    # The rate is scaled with it. On ocr_letters, the NLL is within 0.02 of a batch size of 1.
    sgd_batch: int = 16
    network_rows: float = 200_000
    choose_once: bool = True  # Whether the first seed chooses the settings for all.


CAPPED = Caps()
UNCAPPED = Caps(math.inf, math.inf, math.inf, 1, math.inf, choose_once=False)


class Arm(NamedTuple):
    """`mistakes` is (n_seeds, n_test_rows). `chosen` is the first seed's variant."""

    mistakes: Array
    chosen: Variant

    @property
    def percent(self) -> float:
        return 100 * float(self.mistakes.mean())

    def minus(self, other: "Arm") -> str:
        """The paired difference in points, with a 95% margin over both seeds and test rows."""
        gaps = 100 * (self.mistakes.astype(float) - other.mistakes)
        by_seed = mean_and_margin(gaps.mean(axis=1))[1] if len(gaps) > 1 else 0
        margin = math.hypot(by_seed, mean_and_margin(gaps.mean(axis=0))[1])
        return f"{gaps.mean():+.2f} ± {margin:.2f}" if gaps.any() else "0"


class Protocol:
    """The arms of one data set. `max_rows` caps the rows of each split that a classifier gets."""

    def __init__(
        self,
        work: Workspace,
        data: Bunch,
        caps: Caps,
        *,
        n_seeds: int = 3,
        max_rows: Sequence[int | None] = (None, None, None),
    ) -> None:
        if data.name not in SIZES or data.train_y is None:
            raise InputError(
                f"this study needs labelled copies of {', '.join(SIZES)}, not {data.name}."
            )
        self.work, self.data, self.caps, self._max_rows = work, data, caps, max_rows
        self.seeds = range(min(n_seeds, 2) if work.quick else n_seeds)
        sizes = [int(min(it, caps.n_hidden)) for it in SIZES[data.name]]
        self.n_hidden, self._n_classifier_units = sizes
        self._rows, self._labels = {}, {}
        for split, limit in zip(_SPLITS, max_rows, strict=True):
            kept = np.sort(np.random.default_rng(0).permutation(len(data[split]))[:limit])
            self._rows[split], self._labels[split] = data[split][kept], data[f"{split}_y"][kept]
        # Caches that are freed with this object.
        self.pretrained = functools.cache(self._pretrained)
        self._inputs = functools.cache(lambda it: sparse.csr_array(self._rows[it]).astype("f4"))
        self._reweighter = functools.lru_cache(len(_SPLITS))(self._new_reweighter)

    def arm(self, classifier: Any, source: str, variants: Sequence[Variant]) -> Arm:
        """For each seed, the test mistakes of the variant with the least validation error."""
        mistakes, chosen = [], list[Variant]()
        for seed in self.seeds:
            options = chosen[:1] if chosen and self.caps.choose_once else variants
            runs = [self._run(classifier, source, variant, seed) for variant in options]
            best = int(np.argmin([run("valid").mean() for run in runs]))
            chosen.append(options[best])
            mistakes.append(runs[best]("test"))
        arm = Arm(np.array(mistakes), chosen[0])
        name = classifier if isinstance(classifier, str) else type(classifier).__name__
        self.work.say(f"{self.data.name}: {name}, from {source}, with {dict(arm.chosen)}")
        return arm

    def features(self, source: str, variant: Variant, seed: int, split: str) -> Any:
        if source == NONE:
            return self._inputs(split) * np.float32(variant.get("gain", 1))
        if settings := _reweighting_in(variant):
            features = self._reweighter(source, seed, variant.get("scheme", "hidden"), split)
            return features(settings).astype(np.float32)
        layer = self._layer(source, variant, seed)
        return Perceptron(layer._asdict(), relu=False).hidden(self._inputs(split))

    def _run(
        self, classifier: Any, source: str, variant: Variant, seed: int
    ) -> Callable[[str], Array]:
        """A function from a split's name to its mistakes. It fits only on a cache miss."""
        predictor = functools.cache(lambda: self._fit(classifier, source, variant, seed))
        model = self._pretrainer(source, seed, _SGD_RATES[0]) if source != NONE else None
        key = [self.data, asdict(self.caps), self._max_rows, classifier, model, variant]

        def compute(split: str) -> dict[str, Array]:
            return {"wrong": predictor()(split) != self._labels[split]}

        return lambda split: self.work.cached([*key, seed, split], lambda: compute(split))["wrong"]

    def _fit(self, classifier: Any, source: str, variant: Variant, seed: int) -> Predictor:
        def inputs(split: str) -> Any:
            if classifier == FINE_TUNED:
                return self._inputs(split)
            return self.features(source, variant, seed, split)

        if not isinstance(classifier, str):
            model = clone(classifier).set_params(random_state=seed, **variant.get("classifier", {}))
            model.fit(inputs("train"), self._labels["train"])
            return lambda split: model.predict(inputs(split))

        train, valid = (Examples.of(inputs(it), self._labels[it]) for it in _SPLITS[:2])
        rng = np.random.default_rng([seed, 1])
        if classifier == FINE_TUNED:
            start = self._layer(source, variant, seed)
        else:
            start = Layer.random(train.inputs.shape[1], self._n_classifier_units, rng)
        epochs = self._epochs(self.caps.network_rows, len(train.classes))
        trainer = Trainer(relu=False, learning_rate=0.01, max_epochs=epochs, patience=3)
        n_classes = 1 + max(int(labels.max()) for labels in self._labels.values())
        network = trainer.train(start, n_classes, train, valid, rng)[0]
        return lambda split: network.log_probabilities(
            valid.inputs if split == "valid" else inputs(split)
        ).argmax(axis=1)

    def _layer(self, source: str, variant: Variant, seed: int) -> Layer:
        if source == NONE:
            rng = np.random.default_rng([seed, 2])
            layer = Layer.random(self.data.train.shape[1], self.n_hidden, rng)
        else:
            model = self.pretrained(source, seed)
            layer = first_layer(model)[1]
            if settings := _reweighting_in(variant):
                rows = internal.encode_rows(model, self._rows["train"])
                return layer.scaled(mean_unit_weights(model, rows, Reweighting(**settings)))
        return layer.scaled(variant.get("gain", 1))

    def _new_reweighter(self, source: str, seed: int, scheme: str, split: str) -> Any:
        frozen, rows = FrozenEstimator(self.pretrained(source, seed)), self._rows[split]
        return ReweightedFeatures(frozen, scheme=scheme).fit(rows)._features_of(rows)  # noqa: SLF001

    def _pretrained(self, source: str, seed: int) -> Any:
        is_searched = source == PAPER and self.data.name not in NADE_SETTINGS
        rate = min(_SGD_RATES, key=self._validation_nll) if is_searched else 0
        return self.work.fit(self._pretrainer(source, seed, rate), self.data)[0]

    def _validation_nll(self, rate: float) -> float:
        model = self._pretrainer(PAPER, 0, rate)

        def compute() -> dict[str, float]:
            try:
                history = self.work.fit(model, self.data)[0].history_
            except DivergenceError:
                return {}
            return {"nll": min(epoch["validation_nll"] for epoch in history)}

        return float(self.work.cached(["rate", model, self.data], compute).get("nll", math.inf))

    def _pretrainer(self, source: str, seed: int, rate: float) -> Any:
        caps, (n_rows, n_columns) = self.caps, self.data.train.shape
        rows_seen = caps.pretraining_rows
        work_limit = caps.pretraining_work / (n_columns * self.n_hidden)
        if source == PAPER and self.data.name in NADE_SETTINGS:
            rows_seen = _PUBLISHED_FACTOR * min(rows_seen, work_limit)
        else:
            rows_seen = min(rows_seen * (_SGD_FACTOR if source == PAPER else 1), work_limit)
        shared: dict[str, Any] = {"n_hidden": self.n_hidden, "random_state": seed}
        shared["max_epochs"] = self._epochs(rows_seen, n_rows)
        if source == FROM_RBM:
            shared |= {"n_gibbs_steps": 1, "persistent": False}
            return RBM(patience=None, learning_rate=0.005, **shared)
        if source == DEFAULTS:
            return NADE(**shared)
        shared |= {"learning_rate": rate} | NADE_SETTINGS.get(self.data.name, {})
        shared["learning_rate"] *= caps.sgd_batch
        order = np.random.default_rng(0).permutation(n_columns).tolist()
        shared |= {"solver": "sgd", "activation": "sigmoid", "direct": False, "patience": 10}
        return NADE(batch_size=caps.sgd_batch, order=order, **shared)

    def _epochs(self, rows_seen: float, n_rows: int) -> int:
        return 2 if self.work.quick else round(min(max(rows_seen / n_rows, 2), 500))


def _reweighting_in(variant: Variant) -> dict[str, float]:
    return {name: value for name, value in variant.items() if name.startswith(("eps", "tau"))}
