"""The state and the schedule of Adam or plain SGD."""

from typing import Any

import numpy as np

from nadekit._kernels.core import update
from nadekit._kernels.core.simd import aligned_zeros
from nadekit._typing import Array, Float32

# The running average weighs step s of t by about (s / t) ** this: mostly the last tenth of them.
_AVERAGING_POWER = 8
# The rows of the state that persist between steps. The gradient is zero between them.
LASTING = [update.PARAMETERS, update.MOMENTUM, update.VARIANCE, update.AVERAGE]


class Optimizer:
    """Holds the parameters while they are trained.

    Parameters
    ----------
    initial : flat vector, whose length is a multiple of the vector width
    segments : the penalties, from `ParameterLayout.segments` or `segment_table`
    solver : "adam", or "sgd" for the papers' plain steps
    learning_rate, decrease_constant : step t has the rate learning_rate / (1 + constant * t)
    average : whether `result` is a running average of the steps; by default, for Adam only
    l1_warmup : steps over which L1 rises to full strength; without them it can zero a new network
    variance_decay : Adam's second beta
    mask : zeros where a parameter must stay zero, ones elsewhere
    """

    def __init__(
        self,
        initial: Float32,
        segments: Array,
        *,
        solver: str = "adam",
        learning_rate: float,
        decrease_constant: float = 0.0,
        average: bool | None = None,
        l1_warmup: int = 0,
        variance_decay: float = 0.999,
        mask: Float32 | None = None,
    ) -> None:
        self.state = aligned_zeros(5, len(initial))
        self.state[update.PARAMETERS] = self.state[update.AVERAGE] = initial
        self.segments = segments
        self.mask = np.zeros(0, np.float32) if mask is None else mask
        self.adam = solver == "adam"
        self.average = self.adam if average is None else average
        self.learning_rate = learning_rate
        self.decrease_constant = decrease_constant
        self.l1_warmup = l1_warmup
        self.variance_decay = variance_decay
        self.n_steps = 0

    @property
    def parameters(self) -> Float32:
        """The point at which the next gradient is computed."""
        return self.state[update.PARAMETERS]  # type: ignore[no-any-return]

    @property
    def gradient(self) -> Float32:
        """The buffer for the next gradient. Each step resets it to zero."""
        return self.state[update.GRADIENT]  # type: ignore[no-any-return]

    @property
    def result(self) -> Float32:
        """The parameters to validate and to keep."""
        return self.state[update.AVERAGE]  # type: ignore[no-any-return]

    def plan(self, count: int) -> Array:
        """Take the next `count` steps from the schedule, for a kernel to carry out."""
        t = self.n_steps + np.arange(1.0, count + 1)
        self.n_steps += count
        steps = np.empty(count, update.STEP)
        steps["adam"] = self.adam
        steps["rate"] = self.learning_rate / (1 + self.decrease_constant * (t - 1))
        steps["momentum_gain"] = 1 / (1 - update.MOMENTUM_DECAY**t)
        steps["variance_gain"] = (1 - self.variance_decay**t) ** -0.5
        steps["forgetting"] = 1 - self.variance_decay
        steps["l1_share"] = np.minimum(t / max(self.l1_warmup, 1), 1)
        steps["averaging"] = (_AVERAGING_POWER + 1) / (t + _AVERAGING_POWER) if self.average else 1
        return steps

    def to_dict(self) -> dict[str, Any]:
        """A copy of all that training has changed."""
        rate = self.learning_rate
        return {"state": self.state[LASTING], "n_steps": self.n_steps, "learning_rate": rate}

    def restore(self, tree: dict[str, Any]) -> None:
        self.state[LASTING] = tree["state"]
        self.n_steps, self.learning_rate = tree["n_steps"], tree["learning_rate"]

    def step(self) -> None:
        """Take one step with the current `gradient`."""
        update.update_all(self.state, self.mask, self.segments, self.plan(1))
