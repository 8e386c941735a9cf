"""Each cell judged against the rest of its row."""

from typing import Any

import numpy as np

from nadekit._frames import containers
from nadekit._frames.cells import Cells, cells_from_array, cells_from_list, label_key
from nadekit._frames.table import Table
from nadekit._grid import GridVariable
from nadekit._heads.states import States
from nadekit._inference.marginalise import OBSERVED_FIRST, inference_of
from nadekit._inference.methods.diagnostics import EstimateDiagnostics
from nadekit._inference.methods.distributions import log_tail, quantile
from nadekit._inference.methods.observed_first import last_column
from nadekit._inference.methods.states import hide
from nadekit._model import FittedModel
from nadekit._numerics import log_sum_exp
from nadekit._rows import UNOBSERVED, NumericVariable, Rows, Variable
from nadekit._schema.columns.numeric import NumericColumn
from nadekit._schema.schema import Schema
from nadekit._threads import raise_if_abandoned
from nadekit._typing import Array, Float64, TableLike

# The cells that are judged beyond those asked for, and the least saving that is worth an estimate.
_SPARE_CANDIDATES, _FEWEST_TO_SCREEN = 20, 3
_FINDING = np.dtype(
    [
        ("tail", "f8"),  # A log probability.
        ("index", "i8"),
        *[(name, "f8") for name in ("probability", "expected_probability", "expected_value")],
        *[(name, "i2") for name in ("code", "expected_code")],
    ]
)


def cell_scores(model: FittedModel, rows: Rows, n_threads: int) -> Float64:
    """log p(cell | the rest of its row), or 0 for an unobserved cell."""
    inference, n_columns = inference_of(model), len(model.schema.variables)
    scores, diagnostics = np.empty((len(rows), n_columns)), EstimateDiagnostics.exact(len(rows))

    def work(part: slice) -> None:
        codes, values = rows.take(part)
        joints = inference.cell_joints(codes, values, range(n_columns), diagnostics.part(part))
        for index, joint, own in joints:
            scores[part, index] = own - log_sum_exp(joint, axis=1)
        scores[part][codes == UNOBSERVED] = 0

    inference.in_parts(rows, work, n_threads)
    diagnostics.warn_if_estimated()
    return _by_date(scores, model.schema, rows, 0)


def _by_date(by_variable: Array, schema: Schema, rows: Rows, nothing: Any) -> Array:
    """Give each linked date the result of the variable that decides it, and a blank `nothing`."""
    by_cell = by_variable.copy()
    for index, slot in schema.gaps.slots.items() if rows.dates is not None else ():
        assert rows.dates is not None
        for view in schema.gaps.views(index, rows.dates, len(rows)):
            own = by_variable[view.rows, view.source]
            if own.dtype == _FINDING:
                own["index"], own["expected_value"] = (
                    index,
                    view.offset + view.sign * own["expected_value"],
                )
                own["expected_code"] = np.where(np.isnan(own["expected_value"]), UNOBSERVED, 0)
            # A blank that is an outcome of its column keeps its own result.
            is_blank = np.isnan(rows.dates[view.rows, slot])
            has_blank = schema.variables[index].has_blank and view.source == index
            by_cell[view.rows, index] = own if has_blank else np.where(is_blank, nothing, own)
    return by_cell


def least_expected_cells(model: FittedModel, rows: Rows, top: int, n_threads: int) -> Array:
    """The findings (n, top) with the least tail probabilities.

    The tail is infinite for a cell that is unobserved, or that has its expected value.
    """
    inference, columns = inference_of(model), model.schema.variables
    findings = np.empty((len(rows), min(top, len(columns))), _FINDING)
    diagnostics = EstimateDiagnostics.exact(len(rows))

    def work(part: slice) -> None:
        codes, values = rows.take(part)
        found, chosen = np.zeros(codes.shape, _FINDING), _candidates(model, codes, values, top)
        found["index"], found["code"] = np.arange(len(columns)), codes
        indices = np.flatnonzero(chosen.any(axis=0)).tolist()
        joints = inference.cell_joints(
            codes, values, indices, diagnostics.part(part), chosen=chosen
        )
        for index, joint, own in joints:
            states, total = inference.states.of_column(index), log_sum_exp(joint, axis=1)
            _judge(columns[index], states, joint - total[:, None], own - total, found[:, index])
        is_expected = _is_expected(model.schema, found, values)
        found["tail"][~chosen | is_expected] = np.inf
        if rows.dates is not None:
            own_rows = Rows(codes, values, rows.weights[part], dates=rows.dates[part])
            found = _by_date(found, model.schema, own_rows, np.array((np.inf, *[0] * 6), _FINDING))
        # Outcomes that tie with the likeliest have a tail of 1, and rounding must not rank those.
        tails = np.where(np.abs(found["tail"]) < 1e-5, 0, found["tail"])
        ranked = np.argsort(tails, axis=1, kind="stable")[:, :top]
        findings[part] = np.take_along_axis(found, ranked, axis=1)

    inference.in_parts(rows, work, n_threads)
    diagnostics.warn_if_poor()
    return findings


def _candidates(model: FittedModel, codes: Array, values: Float64, top: int) -> Array:
    """Which cells to judge: all observed ones or, in a wide table, those that look least expected.

    Judging a cell scores its row once for each state of the column. A model that reads any order
    can estimate the same distribution in one step, by reading that cell last.
    """
    inference, variables = inference_of(model), model.schema.variables
    is_observed, count = codes != UNOBSERVED, top + _SPARE_CANDIDATES
    if inference.estimate != OBSERVED_FIRST or len(variables) <= _FEWEST_TO_SCREEN * count:
        return np.asarray(is_observed)
    tails, every = np.empty(codes.shape), np.arange(len(codes))
    for index, variable in enumerate(variables):
        raise_if_abandoned()
        own, others = inference.states.of_column(index), (codes.copy(), values.copy())
        x = values[:, own.slot[0]] if variable.is_numeric else None
        hide(*others, index, own.slot[0])
        log_p = np.log(last_column(model.mixture, own, index, *others) + 1e-300)
        held = own.holding(codes[:, index], x)
        cell = log_p[every, held] - np.log(own.widths[held])
        if isinstance(variable, GridVariable) and x is not None:
            cell = log_p[every, held] + variable.log_within(x)
        tails[:, index] = log_tail(own, log_p, cell, own.is_spread[held])
    ranks = np.argsort(np.argsort(np.where(is_observed, tails, np.inf), axis=1, kind="stable"))
    return np.asarray(is_observed & (ranks < count))


def _is_expected(schema: Schema, found: Array, values: Float64) -> Array:
    """Which cells have the value that their findings expect, in the column's own precision."""
    same = found["code"] == found["expected_code"]
    for index, slot in schema.slots.items():
        column, x, expected = schema.modelled[index], values[:, slot], found[:, index]
        assert isinstance(column, NumericColumn)
        median = expected["expected_value"]
        median = median if column.decimals is None else median.round(column.decimals)
        is_close = np.isclose(x, median, rtol=column.variable.rounding_error, atol=0)
        expects_number = expected["expected_code"] != column.variable.blank_code
        same[:, index] = np.where(np.isnan(x), same[:, index], is_close & expects_number)
    return np.asarray(same)


def _judge(variable: Variable, own: States, log_p: Float64, cell: Float64, found: Array) -> None:
    """Fill in one column's findings, from its states' log probabilities and its cells' own."""
    has_density = isinstance(variable, NumericVariable) and not variable.is_integer

    def judged(codes: Array, cell: Float64) -> tuple[Float64, Float64]:
        is_spread = ~np.isin(codes, own.code[~own.is_spread]) & variable.is_numeric
        tail = log_tail(own, log_p, cell, is_spread)
        # A density has units, so a real number is shown by its tail probability.
        shown = np.where(is_spread & has_density, tail, np.minimum(cell, 0))
        return tail, np.exp(shown)

    found["tail"], found["probability"] = judged(found["code"], cell)
    likeliest = np.where(own.in_support, log_p, -np.inf).argmax(axis=1)
    codes = own.code[likeliest]
    if isinstance(variable, NumericVariable):
        numbers = own.in_support & ~own.is_blank
        p = np.exp(log_p[:, numbers] - log_p[:, numbers].max(axis=1, keepdims=True))
        x = quantile(variable, own.where(numbers), p, np.full(len(p), 0.5))
        is_blank = np.exp(log_p[:, own.is_blank]).sum(axis=1) > 0.5
        codes = np.where(is_blank, variable.blank_code, variable.codes(x))
        found["expected_value"], likeliest = x, own.holding(codes, x)
    log_within = -np.log(own.widths[likeliest])
    if isinstance(variable, GridVariable):
        found["expected_value"] = np.where(is_blank, np.nan, x)
        log_within = variable.log_within(found["expected_value"])
    expected = log_p[np.arange(len(log_p)), likeliest] + log_within
    found["expected_code"], found["expected_probability"] = codes, judged(codes, expected)[1]


def findings_frame(findings: Array, schema: Schema, table: Table) -> TableLike:
    """The long frame that `explain` gives."""
    row, rank = np.nonzero(np.isfinite(findings["tail"]))
    found, columns, positions = findings[row, rank], schema.modelled, schema.locate(table)
    name, value, expected = np.empty((3, len(found)), object)
    for index in np.unique(found["index"]):
        column, chosen = columns[index], found["index"] == index
        x = found["expected_value"][chosen] if column.variable.is_numeric else None
        name[chosen] = column.name
        value[chosen] = containers.python_values(table.column(positions[index]).subset(row[chosen]))
        cells = column.decode(found["expected_code"][chosen], x)
        expected[chosen] = containers.python_values(cells)

    library = "polars" if table.frame is None else table.container["library"]
    families = {column.family for column in columns}
    is_typed = len(families) == 1 or families == {"integer", "float"}
    names_are_typed = all(isinstance(column.name, int) for column in columns)

    def mixed(title: str, items: Array, is_typed: bool) -> Cells:
        """Only pandas holds several types in one column. The others get text."""
        if is_typed:
            return cells_from_list(title, items.tolist())
        blank = np.array([item is None for item in items], bool)
        if library != "pandas":
            items = np.array([label_key(item) for item in items], object)
        return Cells(title, "string", items, blank, np.where(blank, -1, np.arange(len(items))))

    parts = [
        cells_from_array("row", row),
        cells_from_array("rank", rank + 1),
        mixed("column", name, names_are_typed),
        mixed("value", value, is_typed),
        cells_from_array("probability", found["probability"].copy()),
        mixed("expected", expected, is_typed),
        cells_from_array("expected_probability", found["expected_probability"].copy()),
    ]
    return containers.build({"library": library}, parts)
