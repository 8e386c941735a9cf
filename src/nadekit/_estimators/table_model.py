"""What NADE and its ensemble share: any table goes in, and hidden features come out."""

from typing import cast

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from nadekit._checks import check_choice, check_number
from nadekit._estimators.autoregressive import AutoregressiveModel
from nadekit._networks.base import KernelNetwork
from nadekit._schema.kinds import Kinds
from nadekit._schema.schema import ColumnRules
from nadekit._typing import Float64, TableLike


class TableModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, AutoregressiveModel):  # type: ignore[misc]
    validation_fraction: float
    kinds: Kinds
    missing: str
    numbers: str

    def transform(self, X: TableLike) -> Float64:
        """The hidden features g(c + Wx) of whole rows. An unobserved cell adds nothing.

        Returns
        -------
        array of shape (n_rows, n_hidden); for an ensemble, each member's in turn
        """
        rows, mixture = self._encode(X), self._model.mixture
        features = np.empty((len(rows), self._n_features_out))

        def work(part: slice) -> None:
            cells, start = rows.take(part), 0
            for network in self._networks:
                order, stop = mixture.orders[mixture.places(network)[0]], start + network.n_features
                features[part, start:stop], start = network.features(order, *cells), stop

        mixture.in_slices(work, len(rows), self._n_threads, 1 / len(mixture.components))
        return features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def _networks(self) -> list[KernelNetwork]:
        return cast(list[KernelNetwork], self._model.mixture.networks)

    @property
    def _n_features_out(self) -> int:
        return sum(network.n_features for network in self._networks)

    def _check_settings(self) -> None:
        check_number("validation_fraction", self.validation_fraction, 0, 0.9)
        check_choice("missing", self.missing, "value", "unobserved")
        check_choice("numbers", self.numbers, "auto", "grid", "mixture")

    @property
    def _column_rules(self) -> ColumnRules:
        return ColumnRules(
            self.kinds, self.missing, "grid" if self.numbers == "auto" else self.numbers
        )
