"""What NADE and its ensemble share: any table goes in, and hidden features come out."""

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from nadekit._checks import check_choice, check_number
from nadekit._estimators.autoregressive import AutoregressiveModel
from nadekit._inference.features import count_features, hidden_features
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
        rows = self._encode(X)
        return hidden_features(self._model, rows, self._n_threads)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return count_features(self._model)

    def _check_settings(self) -> None:
        check_number("validation_fraction", self.validation_fraction, 0, 0.9)
        check_choice("missing", self.missing, "value", "unobserved")
        check_choice("numbers", self.numbers, "auto", "grid", "mixture")

    @property
    def _column_rules(self) -> ColumnRules:
        return ColumnRules(
            self.kinds, self.missing, "grid" if self.numbers == "auto" else self.numbers
        )
