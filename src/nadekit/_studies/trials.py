"""Fit one density model to one data set, and record its scores."""

import functools
import time
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Bunch

from nadekit._errors import EstimateWarning
from nadekit._estimators.autograd import AutogradModel
from nadekit._typing import Float64


class Trial(NamedTuple):
    """Only `valid_nll` may be used to choose between trials. `seconds` is CPU time."""

    settings: dict[str, Any]
    valid_nll: float
    test_scores: Float64
    n_parameters: int
    seconds: float
    is_exact: bool

    @property
    def test_nll(self) -> float:
        return -float(self.test_scores.mean())

    @property
    def nll_text(self) -> str:
        return f"{self.test_nll:.2f}" + ("" if self.is_exact else " (AIS estimate)")

    @property
    def settings_text(self) -> str:
        """The settings that differ from the defaults."""
        return ", ".join(f"{name}={value!r}" for name, value in self.settings.items())


def describe(estimator: Any, trial: Trial) -> str:
    """One line of progress."""
    return (
        f"{type(estimator).__name__}({trial.settings_text}) has a validation NLL of "
        f"{'' if trial.is_exact else 'about '}{trial.valid_nll:.2f} ({trial.seconds:.1f} s)"
    )


def plot_trials(trials: Mapping[str, Trial], ax: Any, published: Any = None) -> Any:
    """Plot each trial's test NLL with its interval, and return the axes."""
    from nadekit import plots  # Matplotlib is slow to import, and `compare` may not need it.

    scores = {label: trial.test_scores for label, trial in trials.items()}
    estimated = [label for label, trial in trials.items() if not trial.is_exact]
    return plots.comparison(scores, published=published, estimated=estimated, ax=ax)


def timed_fit(model: Any, data: Bunch) -> float:
    """Fit, stopping early on the validation rows. Return the CPU seconds of all threads."""
    _compile_kernels(model.__class__)
    started = time.process_time()
    model.fit(data.train, X_val=data.valid)
    return time.process_time() - started


def measure(model: Any, seconds: float, data: Bunch) -> Trial:
    """Score a fitted model. `is_exact` takes the place of any `EstimateWarning`."""
    with warnings.catch_warnings(action="ignore", category=EstimateWarning):
        valid_nll, test_scores = -model.score(data.valid), model.score_samples(data.test)
    defaults = type(model)().get_params()
    settings = {
        name: value
        for name, value in model.get_params().items()
        if name != "random_state"
        and np.asarray(value).tolist() != np.asarray(defaults[name]).tolist()
    }
    exact = model.score_is_exact_
    return Trial(settings, valid_nll, test_scores, model.n_parameters_, seconds, exact)


@functools.cache
def _compile_kernels(model_class: Any) -> None:
    """Keep a first run's compilation out of the fit time."""
    if not issubclass(model_class, AutogradModel):
        model_class(max_epochs=1, random_state=0).fit(np.eye(3, dtype=np.uint8))
