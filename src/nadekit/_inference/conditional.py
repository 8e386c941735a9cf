"""What `conditional` gives: one column's distribution for each row."""

from typing import Any

import numpy as np

from nadekit._checks import check_number, generator
from nadekit._errors import InputError
from nadekit._frames import containers
from nadekit._frames.cells import cells_from_array
from nadekit._inference.marginalise import inference_of
from nadekit._inference.methods.diagnostics import EstimateDiagnostics
from nadekit._inference.methods.distributions import quantile
from nadekit._inference.methods.states import hide
from nadekit._model import FittedModel
from nadekit._numerics import log_sum_exp
from nadekit._rows import UNOBSERVED, Rows
from nadekit._schema.columns.numeric import NumericColumn
from nadekit._typing import Array, Float64, Seed


class Conditional:
    """What `conditional` returns: for each row, one column's distribution given the other cells.

    Attributes
    ----------
    is_exact : array of shape (n_rows,)
        False where other unobserved cells had too many joint states, so that it is an estimate.
    categories : array
        A binary or categorical column's labels, and None if blank is one of its outcomes.
    probabilities : array of shape (n_rows, n_categories)
        Each row sums to 1: the small share that is reserved for unseen labels is left out.
    """

    def __init__(self, model: FittedModel, rows: Rows, index: int, n_threads: int) -> None:
        self._inference, self._rows, self._n_threads = inference_of(model), rows, n_threads
        self._index, self._column = index, model.schema.modelled[index]
        self._states = self._inference.states.of_column(index)
        joint, diagnostics = self._joints(None)
        self._log_total = log_sum_exp(joint, axis=1)
        self._p = np.exp(joint - self._log_total[:, None]) + 1e-300
        self.is_exact = ~diagnostics.is_estimate
        diagnostics.warn_if_poor()

    @property
    def categories(self) -> Array:
        cells = self._column.decode(self._states.code[self._labels("categories")], None)
        if cells.blank.any():
            return containers.python_values(cells)
        return containers.plain_values(cells)

    @property
    def probabilities(self) -> Float64:
        p = self._p[:, self._labels("probabilities")]
        return p / p.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]

    def log_prob(self, values: Any) -> Float64:
        """The log probability of one value for each row, or of the same one in every row.

        It is what `score_cells` would give that cell: a log density where the column is real.
        """
        data = np.asarray(values, object if isinstance(values, list | tuple) else None)
        if data.shape not in ((), (len(self._p),)):
            raise InputError(
                f"values has shape {data.shape}. Give one value, or one for each of the "
                f"{len(self._p)} rows."
            )
        cells = cells_from_array(self._column.name, np.broadcast_to(data, len(self._p)))
        codes, x = self._column.encode(cells)
        joint = self._joints((codes, x))[0][:, 0]
        return np.where(codes == UNOBSERVED, 0, joint - self._log_total)

    def sample(self, n: int | None = None, *, random_state: Seed = None) -> Array:
        """One draw for each row, as (n_rows,); or `n` of them, as (n_rows, n)."""
        check_number("n", n, 1, whole=True, also=(None,))
        own, rng = self._states.where(self._states.in_support), generator(random_state)
        below = self._p[:, self._states.in_support].cumsum(axis=1)
        rows = np.arange(len(below))[:, None]
        wanted = rows + rng.random((len(below), n or 1))
        places = np.searchsorted((rows + below / below[:, -1:]).ravel(), wanted)
        places, x = (places - rows * len(own.code)).clip(0, len(own.code) - 1).ravel(), None
        if isinstance(self._column, NumericColumn):
            x = self._column.variable.nearest_value(
                own.low[places] + rng.random(len(places)) * (own.high - own.low)[places]
            )
        drawn = containers.plain_values(self._column.decode(own.code[places], x))
        return drawn if n is None else drawn.reshape(-1, n)

    def mean(self) -> Array:
        """A numeric column's mean, within its training bounds and given that it is not blank."""
        column, chosen = self._numbers("mean")
        p, middles = self._p[:, chosen], (self._states.low + self._states.high)[chosen] / 2
        mean = (p * middles).sum(axis=1) / p.sum(axis=1)
        return column.decode_statistic(mean)

    def quantile(self, q: Any) -> Array:
        """Quantiles, on the same terms as `mean`: (n_rows,), or (n_rows, len(q)) for several."""
        column, chosen = self._numbers("quantile")
        own, p = self._states.where(chosen), self._p[:, chosen]
        for share in (shares := np.ravel(q).tolist()):
            check_number("q", share, 0, 1)
        x = np.array([quantile(column.variable, own, p, np.full(len(p), it)) for it in shares]).T
        return column.decode_statistic(x.reshape(len(p), *np.shape(q)))

    def _labels(self, wanted: str) -> Array:
        if self._column.variable.is_numeric:
            raise AttributeError(
                f"column {self._column.name!r} is {self._column.kind}, so it has mean and quantile "
                f"but no {wanted}. For {wanted}, fit it as categorical."
            )
        return (self._states.code < len(self._column.labels)) | self._states.is_blank

    def _numbers(self, wanted: str) -> tuple[NumericColumn, Array]:
        if not isinstance(self._column, NumericColumn):
            raise InputError(
                f"column {self._column.name!r} is {self._column.kind}, so it has no {wanted}. "
                "Use categories and probabilities."
            )
        return self._column, self._states.in_support & ~self._states.is_blank

    def _joints(
        self, cells: tuple[Array, Float64 | None] | None
    ) -> tuple[Float64, EstimateDiagnostics]:
        """log p(the other cells, and each state); or, given `cells`, those alone."""
        rows, index, slot = self._rows, self._index, self._states.slot[0]
        joint = np.empty((len(rows), len(self._states.code) if cells is None else 1))
        diagnostics = EstimateDiagnostics.exact(len(rows))

        def work(part: slice) -> None:
            codes, values = rows.take(part)
            hide(codes, values, index, slot)
            if cells is not None:
                codes[:, index] = cells[0][part]
                if cells[1] is not None:
                    values[:, slot] = cells[1][part]
            ((_, states, own),) = self._inference.cell_joints(
                codes, values, [index], diagnostics.part(part), own_only=cells is not None
            )
            joint[part] = states if cells is None else own[:, None]

        self._inference.in_parts(rows, work, self._n_threads)
        return joint, diagnostics
