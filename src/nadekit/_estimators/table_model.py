"""What NADE and its ensemble share: any table goes in, and hidden features come out."""

import numpy as np
from scipy.special import expit
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from nadekit._checks import check_choice, check_number
from nadekit._estimators.autoregressive import AutoregressiveModel
from nadekit._kernels.hidden import hidden_summary
from nadekit._schema.kinds import Kinds
from nadekit._typing import Float64, TableLike


class TableModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, AutoregressiveModel):  # type: ignore[misc]
    validation_fraction: float
    kinds: Kinds
    missing: str

    def transform(self, X: TableLike) -> Float64:
        """The hidden features g(c + Wx) of whole rows. An unobserved cell adds nothing.

        Returns
        -------
        array of shape (n_rows, n_hidden); for an ensemble, each member's in turn
        """
        rows, mixture = self._encode(X), self._mixture
        features = np.empty((len(rows), self._n_features_out))

        def work(part: slice) -> None:
            cells, start = rows.take(part), 0
            for network in mixture.networks:
                net, order = network.layout, mixture.chains[mixture.places(network)[0]].order
                a = hidden_summary(net, network.parameters, order, *cells, mean=False)[0]
                h = np.maximum(a, 0) if net.relu else expit(a, dtype=float)
                features[part, start : (start := start + net.n_hidden)] = h

        mixture.in_slices(work, len(rows), self._n_threads, 1 / len(mixture.chains))
        return features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return sum(network.layout.n_hidden for network in self._mixture.networks)

    def _check_settings(self) -> None:
        check_number("validation_fraction", self.validation_fraction, 0, 0.9)
        check_choice("missing", self.missing, "value", "unobserved")

    @property
    def _column_rules(self) -> tuple[Kinds, str]:
        return self.kinds, self.missing
