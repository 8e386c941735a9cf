"""A mixture of independent Bernoulli columns, fitted by expectation-maximisation."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from nadekit._baselines import base
from nadekit._checks import check_number, checked_arrays
from nadekit._estimators.epochs import TOLERANCE, EpochModel
from nadekit._rows import Rows
from nadekit._training.parameters import check_size
from nadekit._training.progress import progress_bar
from nadekit._typing import Array, Float32, Float64

_BATCH_SIZE = 1024
_FLOOR = 1e-10  # Keeps a probability's logarithm finite.
_NEGLIGIBLE = -50.0  # Exponentials of less than this would lead to slow denormals.


@dataclass(kw_only=True, eq=False, repr=False)
class BernoulliMixture(EpochModel):
    """A mixture whose components each draw the binary columns independently.

    Scores are exact, in nats, and so are samples.

    Parameters
    ----------
    n_components : int, default=64
    smoothing : float, default=1.0
        The pseudo-count of each component, whose prior mean is the training frequencies.
    max_epochs : int, default=500
        The most iterations of EM.
    patience, validation_fraction, random_state, n_jobs, verbose : as for `BengioNet`
        There is no learning rate to cut, so training ends when `patience` first runs out.

    Attributes
    ----------
    weights_ : array of shape (n_components,)
    means_ : array of shape (n_components, n_columns)
        The probability of a 1.
    n_parameters_, history_, score_is_exact_ : as for `NADE`
    """

    n_components: int = 64
    smoothing: float = 1.0

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("n_components", self.n_components, 1, whole=True)
        check_number("smoothing", self.smoothing, 0, above=True)

    def _fit_rows(self, train: Rows, valid: Rows, rng: np.random.Generator) -> None:
        count = int(self.n_components)
        self.n_parameters_ = count * (train.n_columns + 1) - 1
        check_size(self.n_parameters_, "Use fewer components.")
        prior = base.smoothed_frequencies(train)
        # Each component starts at the training frequencies, moved a little towards a random row.
        centres = train.bits(rng.choice(len(train), count, replace=count > len(train)))
        shift = rng.uniform(0.05, 0.25, (count, 1))
        mixture = _Mixture(np.full(count, 1 / count), shift * centres + (1 - shift) * prior)

        best, stalled, started = math.inf, 0, time.perf_counter()
        with progress_bar(bool(self.verbose), len(train)) as show:
            for epoch in range(1, self.max_epochs + 1):
                mixture, train_loss = mixture.em_step(train, prior, self.smoothing)
                loss = -float(np.average(mixture.score(valid), weights=valid.weights))
                stalled = 0 if loss * (1 + TOLERANCE) < best else stalled + 1
                if loss < best or self.patience is None:
                    best, self.weights_, self.means_ = loss, mixture.weights, mixture.means
                losses = {"train_nll": train_loss, "validation_nll": loss}
                seconds = time.perf_counter() - started
                self.history_.append({"epoch": epoch, **losses, "seconds": seconds})
                show(epoch, len(train), best)
                if stalled == self.patience:
                    break

    def _score_rows(self, rows: Rows) -> Float64:
        return _Mixture(self.weights_, self.means_, np.float64).score(rows)

    def _sample_rows(self, n: int, rng: np.random.Generator) -> Rows:
        components = rng.choice(len(self.weights_), n, p=self.weights_)
        bits = np.empty((n, self.means_.shape[1]), np.uint8)
        for part in base.batches(n, _BATCH_SIZE):
            means = self.means_[components[part]]
            bits[part] = rng.random(means.shape) < means
        return Rows.of(bits)

    def _export(self) -> dict[str, Any]:
        return super()._export() | {"weights": self.weights_, "means": self.means_}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        count = len(state["weights"])
        shapes = {"weights": (count,), "means": (count, self.n_features_in_)}
        self.weights_, self.means_ = checked_arrays(state, shapes, np.float64).values()


class _Mixture:
    """Parameters, with the logits that turn the E step into one matrix product."""

    def __init__(self, weights: Float64, means: Float64, dtype: type = np.float32) -> None:
        self.weights, self.means = weights, np.clip(means, _FLOOR, 1 - _FLOOR)
        log_zero = np.log1p(-self.means)
        self._logits: Array = (np.log(self.means) - log_zero).astype(dtype)
        self._offsets: Array = (np.log(weights) + log_zero.sum(axis=1)).astype(dtype)

    def score(self, rows: Rows) -> Float64:
        return base.map_batches(lambda bits: self._posterior(bits)[0], rows, len(self.weights))

    def em_step(self, rows: Rows, prior: Float64, smoothing: float) -> tuple["_Mixture", float]:
        """One iteration of EM, and the training loss before it."""
        sizes, ones, loss = np.zeros(len(self.weights)), np.zeros(self.means.shape), 0.0
        for part in base.batches(len(rows), _BATCH_SIZE):
            bits, weights = rows.bits(part), rows.weights[part]
            log_p, posterior, totals = self._posterior(bits)
            scale = (weights / totals).astype(np.float32)
            sizes += scale @ posterior
            ones += posterior.T @ (bits * scale[:, None])
            loss -= float(weights @ log_p) / len(rows)
        sizes += smoothing
        return _Mixture(sizes / sizes.sum(), (ones + smoothing * prior) / sizes[:, None]), loss

    def _posterior(self, bits: Float32) -> tuple[Array, Array, Array]:
        """Each row's log probability, its unnormalised posterior over components, and that sum."""
        posterior = bits @ self._logits.T
        posterior += self._offsets
        top = posterior.max(axis=1)
        posterior -= top[:, None]
        np.exp(np.maximum(posterior, _NEGLIGIBLE, out=posterior), out=posterior)
        totals = posterior.sum(axis=1)
        return top + np.log(totals), posterior, totals
