"""A small hyperparameter search for each model, on validation rows only.

Every search is greedy: a step changes some of the best settings so far, and the change stays if
it lowers the validation NLL.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from sklearn.utils import Bunch

from nadekit._loading import density_model
from nadekit._studies.trials import Trial

Settings = Mapping[str, Any]

# An RBM's search trains on about this many rows a trial. The best is then trained for longer.
_SEARCH_ROWS, _SEARCH_EPOCHS, _LONGER = 250_000, (3, 100), 4
_MAX_WEIGHTS_FOR_LONG_CHAINS = 20_000
_FEW_ROWS = 10_000  # Above this, stronger weight decay slows NADE's fit for almost no gain.


class Search:
    """`run` fits and measures an estimator. `fixed` overrides whatever a step would try."""

    def __init__(self, name: str, data: Bunch, run: Callable[[Any], Trial], **fixed: Any) -> None:
        self.name, self.n_rows = name, data.train.shape[0]
        self._run, self._fixed = run, fixed
        self.trials: list[Trial] = []
        self._settings: list[Settings] = []  # Of each trial.

    @property
    def best(self) -> Trial:
        return self.trials[self._best_index()]

    def tune(self) -> "Search":
        _SEARCHES[self.name](self)
        return self

    def try_all(self, changes: Iterable[Settings]) -> None:
        """Try each change to the best settings so far."""
        start = self._settings[self._best_index()] if self.trials else {}
        for change in changes:
            settings = {**start, **change, **self._fixed}
            if settings not in self._settings:
                self.trials.append(self._run(density_model(self.name)(**settings)))
                self._settings.append(settings)

    def try_while_better(self, changes: Iterable[Settings]) -> bool:
        """Try changes in turn until one fails to help. Return whether any helped."""
        start = self.best
        for change in changes:
            before = self.best
            self.try_all([change])
            if self.best is before:
                break
        return self.best is not start

    def _best_index(self) -> int:
        return min(range(len(self.trials)), key=lambda index: self.trials[index].valid_nll)


def _values(name: str, *values: Any) -> list[Settings]:
    return [{name: value} for value in values]


def _nade(search: Search) -> None:
    search.try_all([{}, {"direct": False}])
    if search.n_rows < _FEW_ROWS:
        search.try_all([{"weight_decay": 0.1}])


def _fvsbn(search: Search) -> None:
    lasso = [{"l1": l1, "l2": 0.01} for l1 in (0.01, 0.1, 0.5, 2.0, 5.0, 10.0)]
    ridge = [{"l1": 0.0, "l2": l2} for l2 in (0.3, 3.0, 30.0, 100.0)]
    search.try_all(lasso + ridge)


def _bengio_net(search: Search) -> None:
    search.try_all([{"prune": None, "l2": 0.03}, {"prune": 0.2, "l2": 0.03}])
    if not search.try_while_better(_values("l2", 0.1, 0.3, 1.0)):
        search.try_while_better(_values("l2", 0.01, 0.003))
    if not search.try_while_better(_values("n_hidden", 8)):
        search.try_while_better(_values("n_hidden", 2))


def _mixture(search: Search) -> None:
    search.try_all(_values("n_components", 8, 32, 128, 512))
    if search.best.settings.get("n_components") == 512:
        search.try_while_better(_values("n_components", 1024))
    if not search.try_while_better(_values("smoothing", 3.0, 10.0, 30.0)):
        search.try_while_better(_values("smoothing", 0.3, 0.1))


def _boltzmann(smaller: list[Settings], larger: list[Settings]) -> Callable[[Search], None]:
    """The search of an RBM, whose groups of hidden units can be made smaller or larger."""

    def search_with(search: Search) -> None:
        fewest, most = _SEARCH_EPOCHS
        epochs = min(max(math.ceil(_SEARCH_ROWS / search.n_rows), fewest), most)
        methods: list[Settings] = [
            {"persistent": True, "n_gibbs_steps": 5, "learning_rate": 0.005},
            {"persistent": False, "learning_rate": 0.02},
        ]
        search.try_all({**method, "max_epochs": epochs} for method in methods)
        if not search.try_while_better(larger):
            search.try_while_better(smaller)
        # Short Gibbs chains mix poorly between modes.
        if search.best.n_parameters <= _MAX_WEIGHTS_FOR_LONG_CHAINS:
            search.try_all([{"n_gibbs_steps": 25, "learning_rate": 0.02}])
        search.try_all([{"max_epochs": _LONGER * epochs}])

    return search_with


_SEARCHES = {
    "nade": _nade,
    "fvsbn": _fvsbn,
    "bengio-net": _bengio_net,
    "mixture": _mixture,
    "rbm": _boltzmann([], []),
    "multinomial-rbm": _boltzmann(
        [{"n_groups": 11, "group_size": 4}],
        [{"n_groups": 4, "group_size": 32}, {"n_groups": 3, "group_size": 128}],
    ),
    "rbforest": _boltzmann(
        [{"n_trees": 11, "n_levels": 2}],
        [{"n_trees": trees, "n_levels": levels} for trees, levels in ((4, 5), (4, 6), (3, 7))],
    ),
}
MODELS = tuple(_SEARCHES)
