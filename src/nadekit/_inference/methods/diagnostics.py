"""Which rows' answers are estimates, and how good those are."""

from dataclasses import dataclass

import numpy as np

from nadekit._errors import EstimateWarning, RowCount, Setting, warn
from nadekit._typing import Array, Float64

MIN_EFFECTIVE_SIZE = 20


@dataclass(eq=False)
class EstimateDiagnostics:
    """How each row was answered."""

    is_estimate: Array
    effective_size: Float64

    @classmethod
    def exact(cls, n_rows: int) -> "EstimateDiagnostics":
        return cls(np.zeros(n_rows, bool), np.full(n_rows, np.inf))

    def part(self, rows: slice) -> "EstimateDiagnostics":
        """A view, to be written to."""
        return EstimateDiagnostics(self.is_estimate[rows], self.effective_size[rows])

    def warn_if_poor(self, n_draws: int = 0) -> None:
        """Warn of an effective sample size that is small, or less than the draws taken from it."""
        if (poor := self.effective_size < max(MIN_EFFECTIVE_SIZE, n_draws)).any():
            warning = EstimateWarning(
                "the estimate is poor in ",
                RowCount(int(poor.sum()), len(poor)),
                f": its effective sample size falls to {self.effective_size.min():.1f}. For such "
                "questions, fit with ",
                Setting("order", "any"),
                " and, in a NADE, rescale=False.",
            )
            warn(warning)

    def warn_if_estimated(self) -> None:
        if self.is_estimate.any():
            count = RowCount(int(self.is_estimate.sum()), len(self.is_estimate))
            cause = "since their unobserved cells have too many joint states to sum"
            warn(EstimateWarning("the scores of ", count, f" are estimates, {cause}."))
        self.warn_if_poor()
