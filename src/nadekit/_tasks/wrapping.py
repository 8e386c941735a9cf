"""What the imputer and the outlier detector share: the density model inside them."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from nadekit._checks import generator
from nadekit._errors import InputError
from nadekit._estimators.autoregressive import AutoregressiveModel
from nadekit._tasks.base import NADETask, thawed
from nadekit._typing import Seed, TableLike


class DensityTask(NADETask):
    """A pipeline step that puts questions to a NADE or an ensemble."""

    random_state: Seed

    def _fitted_nade(self, X: TableLike, default: Any, **settings: Any) -> Any:
        """The model inside a frozen `nade`; or a copy of `nade` or `default`, fitted to X."""
        given = thawed(self.nade)
        if given is not None and not (
            isinstance(given, AutoregressiveModel) and "missing" in given.get_params()
        ):
            raise InputError(
                f"nade must be a NADE or a NADEEnsemble, frozen or not: not {given!r}."
            )
        if self._is_frozen:
            check_is_fitted(given)
            return given
        model = clone(default if given is None else given)
        seed = model.random_state if self.random_state is None else self.random_state
        # A whole number, so that the fit's random choices can be made again.
        seed = seed if isinstance(seed, int | np.integer) else int(generator(seed).integers(2**32))
        return model.set_params(random_state=seed, **settings).fit(X)
