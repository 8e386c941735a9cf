"""A saved NADE or ensemble that only answers queries, and so needs no scikit-learn."""

from collections.abc import Mapping
from typing import Any

from nadekit._checks import check_number
from nadekit._estimators.queries import CellQueries
from nadekit._inference.features import count_features, hidden_features
from nadekit._inference.reference import Reference
from nadekit._model import FittedModel
from nadekit._schema.schema import Schema
from nadekit._typing import Float64, TableLike

_SHARED = "order validation_fraction kinds missing numbers random_state n_jobs verbose"
_OF_NADE = """n_hidden n_layers activation tied rescale direct prune prune_hidden n_orders
n_components solver learning_rate decrease_constant weight_decay l1 batch_size max_epochs
patience"""
# By class. Any other setting is from a newer release, and may change what the file means.
SETTINGS = {
    "NADE": {*_SHARED.split(), *_OF_NADE.split()},
    "NADEEnsemble": {*_SHARED.split(), "effort", "max_time"},
}


class StoredModel(CellQueries):
    """Made from the tree in a model file, it gives the same answers as the estimator there."""

    def __init__(self, tree: Mapping[str, Any]) -> None:
        state, self._class_name, self.n_jobs = (
            tree["state"],
            tree["class"],
            tree["settings"]["n_jobs"],
        )
        check_number("n_jobs", self.n_jobs, whole=True, also=(None,))
        self._schema = Schema.from_dict(state["schema"])
        self._model = FittedModel.from_dict(self._schema, state)
        summary = state.get("reference")
        self._reference = summary and Reference.from_dict(self._model, summary)
        self.n_features_in_ = len(self._schema.columns)
        self.kinds = {column.name: column.kind for column in self._schema.columns}

    @staticmethod
    def supports(tree: Mapping[str, Any]) -> bool:
        return tree["class"] in SETTINGS and tree["settings"].keys() <= SETTINGS[tree["class"]]

    def transform(self, X: TableLike) -> Float64:
        return hidden_features(self._model, self._encode(X), self._n_threads)

    def get_feature_names_out(self) -> list[str]:
        return [f"{self._name.lower()}{unit}" for unit in range(count_features(self._model))]

    @property
    def _name(self) -> str:
        return str(self._class_name)

    def _check_fitted(self) -> None:
        """It always is."""
