"""The protocol of the reweighting studies: pretraining, and choices on validation rows."""

import functools
import math
from collections.abc import Callable, Sequence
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
from nadekit._studies.papers.wang_arms import Arm, Variant, best_on_validation
from nadekit._studies.papers.wang_published import NADE_SETTINGS, SIZES
from nadekit._studies.workspace import Workspace
from nadekit._tasks.classifier.perceptron import Examples, Layer, Perceptron, Trainer
from nadekit._tasks.classifier.pretraining import first_layer
from nadekit._tasks.features import ReweightedFeatures
from nadekit._tasks.reweighting import Reweighting, mean_unit_weights

# Where the hidden layer comes from. With "none", features are raw inputs and layers are random.
NONE, FROM_RBM, FROM_NADE = "none", "RBM", "NADE"


class Classifier(NamedTuple):
    """A network's name or a model of scikit-learn, and the one setting that every arm tunes."""

    model: Any
    setting: str
    values: Sequence[Any]


_ADAM_RATES = (0.001, 0.003, 0.01, 0.03)
ON_FEATURES = Classifier("network on features", "learning_rate", _ADAM_RATES)
FINE_TUNED = Classifier("fine-tuned network", "learning_rate", _ADAM_RATES)

_N_SEEDS = 5
_SPLITS = ("train", "valid", "test")
_SGD_RATES = (0.05, 0.005, 0.0005)  # The grid of Larochelle and Murray (2011).
# The rate is scaled with it. On ocr_letters, the NLL is within 0.02 of a batch size of 1.
_SGD_BATCH = 16
_LARGE_W, _BATCH_FOR_LARGE_W = 1e6, 64  # A step then costs more than its rows do.
_MOST_EPOCHS, _MOST_NETWORK_EPOCHS = 10_000, 1000
_LEAST_GAIN = 1e-4  # In nats. Where the classes are separable, the loss would fall for ever.
_PRETRAINING_WORK = 1e12  # The cap on epochs, times rows, times the weights in W.
_FEW_EPOCHS, _TRIAL_EPOCHS = 100, 2  # Under so low a cap, each SGD rate gets only a short trial.
# Above this many rows times weights of the network on features, the first seed makes the choices,
# the slowest of those rates is not tried, and there is one RBM.
_SEARCH_WORK = 2e8


class Protocol:
    """The arms of one data set, each run once for each seed.

    `max_rows` caps the rows of each split that a classifier gets. Unless `capped`, SGD takes one
    row a step, and large sets are treated as small ones are.
    """

    def __init__(
        self,
        work: Workspace,
        data: Bunch,
        *,
        capped: bool = True,
        max_rows: Sequence[int | None] = (None, None, None),
    ) -> None:
        if data.name not in SIZES or data.train_y is None:
            raise InputError(
                f"this study needs labelled copies of {', '.join(SIZES)}, not {data.name}."
            )
        self.work, self.data, self._capped = work, data, capped
        self.seeds = range(2 if work.quick else _N_SEEDS)
        self.n_hidden, self._n_classifier_units = SIZES[data.name]
        self._is_large = capped and len(data.train) * math.prod(SIZES[data.name]) > _SEARCH_WORK
        self._choosing = self.seeds[:1] if self._is_large else self.seeds
        n_weights = data.train.shape[1] * self.n_hidden
        affordable = _PRETRAINING_WORK / (len(data.train) * n_weights) if capped else math.inf
        self._n_epochs = math.ceil(min(affordable, _MOST_EPOCHS))
        self._batch = (_BATCH_FOR_LARGE_W if n_weights > _LARGE_W else _SGD_BATCH) if capped else 1
        self._cut: set[str] = set()  # The runs of networks that early stopping did not end.
        self._rows, self._labels = {}, {}
        for split, limit in zip(_SPLITS, max_rows, strict=True):
            kept = np.sort(np.random.default_rng(0).permutation(len(data[split]))[:limit])
            self._rows[split], self._labels[split] = data[split][kept], data[f"{split}_y"][kept]
        # Caches that are freed with this object.
        self.pretrained = functools.cache(self._pretrained)
        self._inputs = functools.cache(lambda it: sparse.csr_array(self._rows[it]).astype("f4"))
        self._reweighter = functools.cache(self._new_reweighter)

    def tuned(self, classifier: Classifier, variant: Variant, source: str = FROM_NADE) -> Arm:
        """The arm at the value of the classifier's setting that validates best."""
        arms = [
            self.arm(classifier, variant, value, source, self._choosing)
            for value in classifier.values
        ]
        value = best_on_validation(arms).value
        return self.arm(classifier, variant, value, source, self._seeds_of(source))

    def grid(self, classifier: Classifier, variants: Sequence[Variant]) -> list[Arm]:
        """Each variant's arm on the seeds that choose, with the plain NADE's classifier."""
        value = self.tuned(classifier, {}).value
        return [self.arm(classifier, it, value, seeds=self._choosing) for it in variants]

    def best(self, classifier: Classifier, variants: Sequence[Variant]) -> Arm:
        """The variant of `grid` that validates best, with its classifier then tuned for it."""
        return self.tuned(classifier, best_on_validation(self.grid(classifier, variants)).variant)

    def arm(
        self,
        classifier: Classifier,
        variant: Variant,
        value: Any,
        source: str = FROM_NADE,
        seeds: Sequence[int] = (),
    ) -> Arm:
        """One variant at one value of the classifier's setting. Each seed's run is cached."""
        sizes = [len(self._rows[split]) for split in _SPLITS]
        key = [self.data, self._capped, sizes, classifier[:2], variant, value, source]
        runs = []
        for seed in seeds or self.seeds:
            run = functools.partial(self._run, classifier, variant, value, source, seed)
            runs.append(self.work.cached([*key, seed], run))
            if runs[-1]["is_cut"]:
                self._cut.add(repr([*key[3:], seed]))
        error, loss = (float(np.mean([it[name] for it in runs])) for name in ("error", "loss"))
        return Arm(variant, value, error, loss, np.array([it["wrong"] for it in runs]))

    def features(self, source: str, variant: Variant, seed: int, split: str) -> Any:
        if source == NONE:
            return self._inputs(split)
        if settings := _reweighting_in(variant):
            features = self._reweighter(seed, variant.get("scheme", "hidden"), split)
            return features(settings).astype(np.float32)
        layer = self._layer(source, variant, seed)
        return Perceptron(layer._asdict(), relu=False).hidden(self._inputs(split))

    def caps(self, *sources: str) -> str:
        """The caps that limited the runs so far, or these sources' pretraining, in words."""
        found = [
            f"{len(rows):,} {split} rows"
            for split, rows in self._rows.items()
            if len(rows) < len(self.data[split])
        ]
        if self._is_large:
            found.append("settings chosen on one seed")
            if self.data.name not in NADE_SETTINGS:
                found.append(f"SGD rate {_SGD_RATES[-1]} not tried")
            if FROM_RBM in sources:
                found.append("one RBM")
        if self._n_epochs < _FEW_EPOCHS:
            found.append(f"SGD rate chosen after {_TRIAL_EPOCHS} epochs")
        if self._batch > _SGD_BATCH:
            found.append(f"{self._batch} rows a step")
        if self._cut:
            found.append(f"{len(self._cut)} networks cut at {_MOST_NETWORK_EPOCHS:,} epochs")
        for source in sources:
            models = [self.pretrained(source, seed) for seed in self._seeds_of(source)]
            if count := sum(it.history_[-1]["epoch"] >= it.max_epochs for it in models):
                n_epochs = models[0].max_epochs
                found.append(f"{count} of {len(models)} {source}s cut at {n_epochs:,} epochs")
        return "; ".join(found) or "none"

    def _seeds_of(self, source: str) -> Sequence[int]:
        return self._choosing if source == FROM_RBM else self.seeds

    def _run(
        self, classifier: Classifier, variant: Variant, value: Any, source: str, seed: int
    ) -> dict[str, Any]:
        """The validation error and loss, the wrong test rows, and whether a cap ended training."""

        def examples(split: str) -> Examples:
            if classifier == FINE_TUNED:
                return Examples.of(self._inputs(split), self._labels[split])
            return Examples.of(self.features(source, variant, seed, split), self._labels[split])

        train, valid, test = map(examples, _SPLITS)
        if isinstance(name := classifier.model, str):
            # The same first weights and batches in every arm, so that the differences are paired.
            rng = np.random.default_rng([seed, 1])
            if classifier == FINE_TUNED:
                start = self._layer(source, variant, seed)
            else:
                start = Layer.random(train.inputs.shape[1], self._n_classifier_units, rng)
            n_epochs = 2 if self.work.quick else _MOST_NETWORK_EPOCHS
            trainer = Trainer(
                relu=False,
                learning_rate=value,
                max_epochs=n_epochs,
                patience=5,
                least_gain=_LEAST_GAIN,
            )
            n_classes = 1 + max(int(labels.max()) for labels in self._labels.values())
            network, history = trainer.train(start, n_classes, train, valid, rng)
            (error, loss), is_cut = network.assess(valid), len(history) == _MOST_NETWORK_EPOCHS
            predicted = network.log_probabilities(test.inputs).argmax(axis=1)
        else:
            model, name = clone(classifier.model), type(classifier.model).__name__
            model.set_params(random_state=seed, **{classifier.setting: value})
            predicted = model.fit(train.inputs, train.classes).predict(test.inputs)
            error = loss = 1 - float(model.score(valid.inputs, valid.classes))
            is_cut = False
        self.work.say(
            f"{self.data.name}: {name} from {source} {dict(variant)}, {classifier.setting} "
            f"{value}, seed {seed}, has a validation error of {error:.2%}"
        )
        return {"error": error, "loss": loss, "wrong": predicted != test.classes, "is_cut": is_cut}

    def _layer(self, source: str, variant: Variant, seed: int) -> Layer:
        if source == NONE:
            rng = np.random.default_rng([seed, 2])
            return Layer.random(self.data.train.shape[1], self.n_hidden, rng)
        model = self.pretrained(source, seed)
        layer = first_layer(model)[1]
        if settings := _reweighting_in(variant):
            rows = internal.encode_rows(model, self._rows["train"])
            return layer.scaled(mean_unit_weights(model, rows, Reweighting(**settings)))
        return layer.scaled(variant.get("gain", 1))

    def _new_reweighter(self, seed: int, scheme: str, split: str) -> Callable[..., Any]:
        frozen, rows = FrozenEstimator(self.pretrained(FROM_NADE, seed)), self._rows[split]
        return ReweightedFeatures(frozen, scheme=scheme).fit(rows)._features_of(rows)  # noqa: SLF001

    def _pretrained(self, source: str, seed: int) -> Any:
        if source == FROM_RBM:  # It stops early by the pseudo-likelihood.
            model: Any = RBM(n_gibbs_steps=1, persistent=False, **self._pretraining(seed))
        elif published := NADE_SETTINGS.get(self.data.name):
            model = self._nade(seed, **published)
        else:
            rates = _SGD_RATES[:-1] if self._is_large else _SGD_RATES
            model = self._nade(seed, min(rates, key=self._validation_nll))
        return self.work.fit(model, self.data)[0]

    def _validation_nll(self, rate: float) -> float:
        model = self._nade(0, rate)
        if self._n_epochs < _FEW_EPOCHS:
            model.set_params(max_epochs=_TRIAL_EPOCHS)

        def compute() -> dict[str, float]:
            try:
                history = self.work.fit(model, self.data)[0].history_
            except DivergenceError:
                return {}
            nll = min(epoch["validation_nll"] for epoch in history)
            self.work.say(
                f"{self.data.name}: SGD at a rate of {rate} has a validation NLL of {nll:.2f}, "
                f"after {len(history)} epochs"
            )
            return {"nll": nll}

        return float(self.work.cached(["rate", model, self.data], compute).get("nll", math.inf))

    def _nade(self, seed: int, learning_rate: float, **others: Any) -> NADE:
        """The paper's NADE: plain SGD, sigmoid units, and one random order for all seeds."""
        order = np.random.default_rng(0).permutation(self.data.train.shape[1]).tolist()
        others |= {"batch_size": self._batch, "learning_rate": learning_rate * self._batch}
        return NADE(solver="sgd", order=order, **self._pretraining(seed), **others)

    def _pretraining(self, seed: int) -> dict[str, Any]:
        return {"n_hidden": self.n_hidden, "max_epochs": self._n_epochs, "random_state": seed}


def _reweighting_in(variant: Variant) -> dict[str, float]:
    return {name: value for name, value in variant.items() if name.startswith(("eps", "tau"))}
