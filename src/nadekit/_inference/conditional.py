"""What `conditional` gives: one column's distribution for each row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nadekit._checks import check_number, generator
from nadekit._errors import InputError
from nadekit._frames import containers
from nadekit._frames.cells import cells_from_array
from nadekit._grid import GridVariable, draw_within
from nadekit._inference.marginalise import inference_of
from nadekit._inference.methods.diagnostics import EstimateDiagnostics
from nadekit._inference.methods.distributions import quantile
from nadekit._inference.methods.states import hide
from nadekit._model import FittedModel
from nadekit._numerics import log_sum_exp
from nadekit._rows import UNOBSERVED, Rows
from nadekit._schema.columns.numeric import NumericColumn
from nadekit._schema.gaps import View
from nadekit._typing import Array, Float64, Seed


class Conditional:
    """What `conditional` returns: for each row, one column's distribution given the other cells.

    Attributes
    ----------
    is_exact : array of shape (n_rows,)
        False where other unobserved cells had too many joint states, so that it is an estimate;
        and for a date that another is modelled from, or that lacks the one it is modelled from.
    categories : array
        A binary or categorical column's labels, and None if blank is one of its outcomes.
    probabilities : array of shape (n_rows, n_categories)
        Each row sums to 1: the small share that is reserved for unseen labels is left out.
    """

    def __init__(self, model: FittedModel, rows: Rows, index: int, n_threads: int) -> None:
        self._column, self._n_rows = model.schema.modelled[index], len(rows)
        views = model.schema.gaps.views(index, rows.dates, len(rows))
        self._parts = [_Part(model, rows, view, n_threads) for view in views if len(view.rows)]
        self.is_exact = self._joined(lambda part: part.is_exact)

    @property
    def categories(self) -> Array:
        cells = self._column.decode(self._parts[0].states.code[self._labels("categories")], None)
        if cells.blank.any():
            return containers.python_values(cells)
        return containers.plain_values(cells)

    @property
    def probabilities(self) -> Float64:
        p = self._parts[0].p[:, self._labels("probabilities")]
        return p / p.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]

    def log_prob(self, values: Any) -> Float64:
        """The log probability of one value for each row, or of the same one in every row.

        It is what `score_cells` would give that cell: a log density where the column is real.
        """
        data = np.asarray(values, object if isinstance(values, list | tuple) else None)
        if data.shape not in ((), (self._n_rows,)):
            raise InputError(
                f"values has shape {data.shape}. Give one value, or one for each of the "
                f"{self._n_rows} rows."
            )
        cells = cells_from_array(self._column.name, np.broadcast_to(data, self._n_rows))
        codes, x = self._column.encode(cells)
        return self._joined(lambda part: part.log_prob(codes, x))

    def sample(self, n: int | None = None, *, random_state: Seed = None) -> Array:
        """One draw for each row, as (n_rows,); or `n` of them, as (n_rows, n)."""
        check_number("n", n, 1, whole=True, also=(None,))
        rng = generator(random_state)
        codes, x = self._joined(lambda part: part.draw(n or 1, rng)).reshape(-1, 2).T
        variable, codes = self._column.variable, codes.astype(np.int16)
        if variable.is_numeric:  # The codes may be those of another date's variable.
            codes = np.where(np.isnan(x), variable.blank_code, variable.n_discrete).astype(np.int16)
        drawn = containers.plain_values(
            self._column.decode(codes, x if variable.is_numeric else None)
        )
        return drawn if n is None else drawn.reshape(-1, n)

    def mean(self) -> Array:
        """A numeric column's mean, within its training bounds and given that it is not blank."""
        return self._numeric("mean").decode_statistic(self._joined(_Part.mean))

    def quantile(self, q: Any) -> Array:
        """Quantiles, on the same terms as `mean`: (n_rows,), or (n_rows, len(q)) for several."""
        column = self._numeric("quantile")
        for share in (shares := np.ravel(q).tolist()):
            check_number("q", share, 0, 1)
        x = self._joined(lambda part: np.transpose([part.quantile(it) for it in shares]))
        return column.decode_statistic(x.reshape(self._n_rows, *np.shape(q)))

    def _joined(self, answer: Callable[["_Part"], Array]) -> Array:
        places = np.argsort(np.concatenate([part.view.rows for part in self._parts]))
        return np.concatenate([answer(part) for part in self._parts])[places]

    def _labels(self, wanted: str) -> Array:
        if self._column.variable.is_numeric:
            raise AttributeError(
                f"column {self._column.name!r} is {self._column.kind}, so it has mean and quantile "
                f"but no {wanted}. For {wanted}, fit it as categorical."
            )
        states = self._parts[0].states
        return (states.code < len(self._column.labels)) | states.is_blank

    def _numeric(self, wanted: str) -> NumericColumn:
        if not isinstance(self._column, NumericColumn):
            raise InputError(
                f"column {self._column.name!r} is {self._column.kind}, so it has no {wanted}. "
                "Use categories and probabilities."
            )
        return self._column


class _Part:
    """The distribution in the rows of one `View`, where one variable decides the column."""

    def __init__(self, model: FittedModel, rows: Rows, view: View, n_threads: int) -> None:
        self.inference, self.view, self.n_threads = inference_of(model), view, n_threads
        self.rows = rows if len(view.rows) == len(rows) else rows.subset(view.rows)
        self.variable: Any = model.schema.variables[view.source]
        self.is_linked = view.source in model.schema.gaps.slots
        self.states = self.inference.states.of_column(view.source)
        joint, diagnostics = self._joints(None)
        self.log_total = log_sum_exp(joint, axis=1)
        self.p = np.exp(joint - self.log_total[:, None]) + 1e-300
        self.is_exact = ~diagnostics.is_estimate & view.is_exact
        diagnostics.warn_if_poor()

    def log_prob(self, codes: Array, x: Float64 | None) -> Float64:
        """`codes` and `x` are the column's own, for all of the conditional's rows."""
        codes, x = codes[self.view.rows], None if x is None else x[self.view.rows]
        if self.is_linked and x is not None:
            x = self.view.sign * (x - self.view.offset)
            codes = np.where(np.isnan(x), self.variable.blank_code, self.variable.codes(x))
        return np.where(codes == UNOBSERVED, 0, self._joints((codes, x))[0][:, 0] - self.log_total)

    def draw(self, n: int, rng: np.random.Generator) -> Float64:
        """Each draw's code and number, as (n_rows, n, 2)."""
        # Another date's blank says nothing of this one.
        allowed = self.states.in_support & ~(self.states.is_blank & (self.view.sign < 0))
        own, below = self.states.where(allowed), self.p[:, allowed].cumsum(axis=1)
        rows = np.arange(len(below))[:, None]
        wanted = rows + rng.random((len(below), n))
        places = np.searchsorted((rows + below / below[:, -1:]).ravel(), wanted)
        places = (places - rows * len(own.code)).clip(0, len(own.code) - 1)
        codes, x = own.code[places], np.full(places.shape, np.nan)
        if isinstance(self.variable, GridVariable):
            draw_within([self.variable], codes[..., None], x[..., None], rng)
        elif self.variable.is_numeric:
            x = own.low[places] + rng.random(places.shape) * (own.high - own.low)[places]
            x = self.variable.nearest_value(x)
        return np.stack([codes, self.view.offset[:, None] + self.view.sign * x], axis=-1)

    def mean(self) -> Float64:
        chosen = self.states.in_support & ~self.states.is_blank
        p, middles = self.p[:, chosen], (self.states.low + self.states.high)[chosen] / 2
        mean = ((p * middles).sum(axis=1) / p.sum(axis=1)).clip(
            self.variable.low, self.variable.high
        )
        return np.asarray(self.view.offset + self.view.sign * mean)

    def quantile(self, share: float) -> Float64:
        chosen = self.states.in_support & ~self.states.is_blank
        shares = np.full(len(self.p), share if self.view.sign > 0 else 1 - share)
        x = quantile(self.variable, self.states.where(chosen), self.p[:, chosen], shares)
        return self.view.offset + self.view.sign * x

    def _joints(
        self, cells: tuple[Array, Float64 | None] | None
    ) -> tuple[Float64, EstimateDiagnostics]:
        """log p(the other cells, and each state); or, given `cells`, those alone."""
        rows, index, slot = self.rows, self.view.source, self.states.slot[0]
        joint = np.empty((len(rows), len(self.states.code) if cells is None else 1))
        diagnostics = EstimateDiagnostics.exact(len(rows))

        def work(part: slice) -> None:
            codes, values = rows.take(part)
            hide(codes, values, index, slot)
            if cells is not None:
                codes[:, index] = cells[0][part]
                if cells[1] is not None:
                    values[:, slot] = cells[1][part]
            ((_, states, own),) = self.inference.cell_joints(
                codes, values, [index], diagnostics.part(part), own_only=cells is not None
            )
            joint[part] = states if cells is None else own[:, None]

        self.inference.in_parts(rows, work, self.n_threads)
        return joint, diagnostics
