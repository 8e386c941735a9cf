"""Where the classifier's hidden layer starts, as its `init` and `reweight` say."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from nadekit._baselines.rbm.estimators import RBM
from nadekit._checks import check_choice
from nadekit._errors import CellError, InputError, naming
from nadekit._estimators.nade import NADE
from nadekit._frames.table import Table
from nadekit._networks.shallow.layout import Architecture
from nadekit._rows import Rows
from nadekit._schema.kinds import Kinds
from nadekit._schema.schema import Schema
from nadekit._tasks import reweighting
from nadekit._tasks.base import thawed
from nadekit._tasks.classifier.inputs import Inputs
from nadekit._tasks.classifier.perceptron import Layer
from nadekit._tasks.classifier.pretraining import (
    budgeted_nade,
    budgeted_rbm,
    first_layer,
    fit_pretrainer,
)
from nadekit._tasks.classifier.stacking import stacked
from nadekit._tasks.reweighting import NO_REWEIGHTING, Reweighting
from nadekit._typing import Float64, TableLike

_KNOTS = 6


class Start(NamedTuple):
    """`layer` is that of the density `model`. Without a model, it is the width of a random one."""

    inputs: Inputs
    layer: Layer | int
    model: Any = None

    def reweighted(self, rows: Rows, choices: list[Reweighting]) -> dict[Reweighting, Layer | int]:
        """The layer as it is, and under each of the other choices: equations 20 to 22."""
        layers = {NO_REWEIGHTING: self.layer}
        for settings in choices[1:]:
            assert isinstance(self.layer, Layer)
            factors = reweighting.mean_unit_weights(self.model, rows, settings)
            layers[settings] = self.layer.scaled(factors)
        return layers


@dataclass(frozen=True)
class Starter:
    """The classifier's settings that decide its `Start`."""

    init: Any
    reweight: bool | Mapping[str, Any]
    n_hidden: int
    activation: str
    kinds: Kinds
    n_jobs: int | None
    verbose: int

    @classmethod
    def of(cls, classifier: Any) -> "Starter":
        return cls(*(getattr(classifier, it.name) for it in fields(cls)))

    def check(self, has_unlabelled: bool) -> None:
        source = thawed(self.init)
        if not isinstance(source, NADE | RBM):
            check_choice("init, if it is no NADE or RBM,", source, "nade", "rbm", "random")
        elif self.kinds is not None:
            raise InputError("init is an estimator, with kinds of its own. Leave kinds out here.")
        if self.reweightings() and not (isinstance(source, NADE) or source == "nade"):
            raise InputError("reweight applies to a NADE. Use init='nade' or reweight=False.")
        if source == "rbm" and self.kinds is not None:
            raise InputError("an RBM takes binary columns only. Leave kinds out.")
        if has_unlabelled and (isinstance(self.init, FrozenEstimator) or source == "random"):
            raise InputError("this init is not pretrained here. Leave X_unlabeled out.")
        check_choice("activation", self.activation, "relu", "sigmoid")

    def reweightings(self) -> list[Reweighting]:
        """The candidates, with "no reweighting" first; or none, if there is no choice to make."""
        if isinstance(self.reweight, Mapping):
            return reweighting.with_no_reweighting(reweighting.expand_grid(self.reweight))
        check_choice("reweight, if it is no dict,", self.reweight, False, True)
        return reweighting.with_no_reweighting(reweighting.PAPER_SETTINGS) if self.reweight else []

    def start(
        self,
        X: TableLike,
        X_val: TableLike | None,
        X_unlabeled: TableLike | None,
        weights: Float64,
        rng: np.random.Generator,
    ) -> Start:
        table, n_labelled = Table(X), len(weights)
        if self.init == "random":
            schema = Schema.fit(table, self.kinds, "value", weights)
            architecture = Architecture(self.n_hidden, self.activation, n_knots=_KNOTS)
            return Start(Inputs(schema, architecture), self.n_hidden)
        if X_unlabeled is not None:
            with naming("X_unlabeled"):
                unlabelled = Table(X_unlabeled)
            X, weights = stacked(table, unlabelled), np.r_[weights, np.ones(unlabelled.n_rows)]
        try:
            model = self.pretrainer(int(np.count_nonzero(weights)), len(table.names), rng)
            model = fit_pretrainer(model, X, X_val, weights)
        except CellError as error:
            if error.row < n_labelled or error.argument == "X_val":
                raise
            place = (error.row - n_labelled, error.column)
            raise CellError(*place, error.problem, error.remedy, "X_unlabeled") from None
        return Start(*first_layer(model), model)

    def pretrainer(self, n_rows: int, n_columns: int, rng: np.random.Generator) -> Any:
        """The density model, which is not yet fitted unless it is frozen."""
        seed = int(rng.integers(2**32))
        if not isinstance(self.init, str):
            model = clone(self.init)
            is_unseeded = not isinstance(model, FrozenEstimator) and model.random_state is None
            return model.set_params(random_state=seed) if is_unseeded else model
        shared = {"random_state": seed, "n_jobs": self.n_jobs, "verbose": self.verbose}
        if self.init == "rbm":
            return budgeted_rbm(n_rows, n_columns, self.n_hidden).set_params(**shared)
        nade = budgeted_nade(n_rows, n_columns, self.n_hidden, one_order=bool(self.reweightings()))
        return nade.set_params(activation=self.activation, kinds=self.kinds, **shared)
