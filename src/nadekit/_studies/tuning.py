"""A small search over each model's settings, judged on validation rows alone.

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

# An RBM's search trains on about this many rows a trial. Its winner then gets a longer run.
_SEARCH_ROWS, _SEARCH_EPOCHS, _LONGER = 250_000, (3, 100), 4
_MOST_WEIGHTS_FOR_LONG_CHAINS = 20_000
_FEW_ROWS = 10_000  # On more, a stronger decay slows NADE's fit and gains next to nothing.


class Search:
    """`run` fits and measures an estimator. `fixed` overrides whatever a step would try."""

    def __init__(self, name: str, data: Bunch, run: Callable[[Any], Trial], **fixed: Any) -> None:
        self.name, self.n_rows = name, data.train.shape[0]
        self._run, self._fixed = run, fixed
        self._tried: list[tuple[Settings, Trial]] = []

    @property
    def best(self) -> Trial:
        return self._leader()[1]

    @property
    def trials(self) -> list[Trial]:
        return [trial for _, trial in self._tried]

    def tune(self) -> "Search":
        _SEARCHES[self.name](self)
        return self

    def each(self, changes: Iterable[Settings]) -> None:
        """Try every change."""
        start = self._leader()[0] if self._tried else {}
        for change in changes:
            settings = {**start, **change, **self._fixed}
            if all(settings != tried for tried, _ in self._tried):
                self._tried.append((settings, self._run(density_model(self.name)(**settings))))

    def climb(self, changes: Iterable[Settings]) -> bool:
        """Try changes in turn until one fails to help. Return whether any helped."""
        start = self.best
        for change in changes:
            before = self.best
            self.each([change])
            if self.best is before:
                break
        return self.best is not start

    def _leader(self) -> tuple[Settings, Trial]:
        return min(self._tried, key=lambda pair: pair[1].valid_nll)


def _values(name: str, *values: Any) -> list[Settings]:
    return [{name: value} for value in values]


def _nade(search: Search) -> None:
    search.each([{}, {"direct": False}])
    if search.n_rows < _FEW_ROWS:
        search.each([{"weight_decay": 0.1}])


def _fvsbn(search: Search) -> None:
    search.each(
        [
            *({"l1": l1, "l2": 0.01} for l1 in (0.01, 0.1, 0.5, 2.0, 5.0, 10.0)),
            *({"l1": 0.0, "l2": l2} for l2 in (0.3, 3.0, 30.0, 100.0)),
        ]
    )


def _bengio_net(search: Search) -> None:
    search.each([{"prune": None, "l2": 0.03}, {"prune": 0.2, "l2": 0.03}])
    if not search.climb(_values("l2", 0.1, 0.3, 1.0)):
        search.climb(_values("l2", 0.01, 0.003))
    if not search.climb(_values("n_hidden", 8)):
        search.climb(_values("n_hidden", 2))


def _mixture(search: Search) -> None:
    search.each(_values("n_components", 8, 32, 128, 512))
    if search.best.settings.get("n_components") == 512:
        search.climb(_values("n_components", 1024))
    if not search.climb(_values("smoothing", 3.0, 10.0, 30.0)):
        search.climb(_values("smoothing", 0.3, 0.1))


def _boltzmann(smaller: list[Settings], larger: list[Settings]) -> Callable[[Search], None]:
    """The search of an RBM, whose groups of hidden units can be made smaller or larger."""

    def search_with(search: Search) -> None:
        fewest, most = _SEARCH_EPOCHS
        epochs = min(max(math.ceil(_SEARCH_ROWS / search.n_rows), fewest), most)
        methods: list[Settings] = [
            {"persistent": True, "n_gibbs_steps": 5, "learning_rate": 0.005},
            {"persistent": False, "learning_rate": 0.02},
        ]
        search.each({**method, "max_epochs": epochs} for method in methods)
        if not search.climb(larger):
            search.climb(smaller)
        # Short chains seldom cross between modes, and so misjudge the modes' weights.
        if search.best.n_parameters <= _MOST_WEIGHTS_FOR_LONG_CHAINS:
            search.each([{"n_gibbs_steps": 25, "learning_rate": 0.02}])
        search.each([{"max_epochs": _LONGER * epochs}])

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
