"""Choose how each rule is met: by a step that sets a column, or else by drawing again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

import numpy as np

from nadekit._errors import InputError
from nadekit._files.common.names import free_name
from nadekit._frames.cells import Name
from nadekit._inference.batch import Batch
from nadekit._rules.evaluation import evaluate, matched, truth
from nadekit._rules.rules import Condition, Dependency, Rule
from nadekit._rules.tree import Node, call, solutions
from nadekit._rules.values import Columns, Values
from nadekit._tasks.synthesis.steps import FixedValue, Formula, Lookup, Step, row_hashes
from nadekit._typing import Array, Float64

# A gap is modelled in place of a column if its entropy is lower by this many nats.
_LEAST_GAIN = 0.5


@dataclass
class Plan:
    """`steps` are in the order to apply them. `gaps` has the further columns to model.

    `rows` are the training rows, and `columns` the same before any rounding.
    """

    rows: Batch
    columns: Columns
    steps: list[Step] = field(default_factory=list)
    gaps: dict[str, Array] = field(default_factory=dict)
    inputs: dict[Name, set[Name]] = field(default_factory=dict)  # Of each column that is set.

    @classmethod
    def of(cls, rules: Sequence[Rule], rows: Batch, columns: Columns) -> "Plan":
        plan, numbered = cls(rows, columns), list(enumerate(rules))
        conditions = [(at, it) for at, it in numbered if isinstance(it, Condition)]
        for place, rule in conditions:
            if rule.node.op == "=":
                plan._add_formula(place, rule)
        dependencies = [(at, it) for at, it in numbered if isinstance(it, Dependency)]
        for place, each in sorted(dependencies, key=lambda it: plan._rank(it[1])):
            writes = plan._claim(each.dependent, each.determinants)
            plan.steps.append(Lookup.fit(place, each, rows, writes=writes))
        for place, rule in conditions:
            if rule.node.op in ("<", "<=", ">", ">="):
                plan._add_formula(place, rule)
        for place, rule in conditions:
            if rule.node.op == "or":
                for part in reversed(rule.node.args):
                    plan._add_fixed_value(place, rule, part)
        order = {name: at for at, name in enumerate(TopologicalSorter(plan.inputs).static_order())}
        plan.steps.sort(
            key=lambda it: (
                len(order) if isinstance(it, Lookup) and not it.writes else order[it.target]
            )
        )
        return plan

    @property
    def computed(self) -> set[Name]:
        """The columns that are set in every row."""
        every = (it for it in self.steps if isinstance(it, Formula) or getattr(it, "writes", False))
        return {it.target for it in every}

    def _position(self, name: Name) -> tuple[bool, int]:
        """About where the column comes in the order of drawing."""
        column = self.rows.column(name)
        return column.variable.is_numeric and column.kind != "date", self.rows.schema.indices[name]

    def _rank(self, rule: Dependency) -> tuple[bool, float]:
        """Where dependencies form a cycle, those of lowest rank set their column.

        Best is a column that is drawn later, and determinants that have most of their combinations.
        """
        first, *others = map(self._position, rule.determinants)
        sets = (rule.determinants, *([it] for it in rule.determinants))
        n_seen, *sizes = (len(np.unique(row_hashes(self.rows, it))) for it in sets)
        return not others and first > self._position(rule.dependent), math.prod(sizes) / n_seen

    def _claim(self, target: Name, inputs: Sequence[Name], *, shared: bool = False) -> bool:
        """Record that a step sets the target, unless another does or it would depend on itself."""
        if target in self.inputs and not shared:
            return False
        graph = self.inputs | {target: self.inputs.get(target, set()) | set(inputs)}
        try:
            TopologicalSorter(graph).prepare()
        except CycleError:
            return False
        self.inputs = graph
        return True

    def _add_formula(self, place: int, rule: Condition) -> None:
        for target, op, node in solutions(rule.node):
            column, gap = self.rows.column(target), None
            if not (column.is_quantity and node.columns):
                continue
            if getattr(column, "anchor", None) and op != "=":
                return  # The model draws it as a gap already.
            try:
                matched(self.columns[target], evaluate(node, self.columns))
                if op != "=" and (gap := self._gap(target, op, node)) is None:
                    return
            except InputError:  # Its terms do not make sense in this order.
                continue
            if self._claim(target, node.columns):
                name = None
                if gap is not None:
                    taken = {*map(str, self.rows.schema.names), *self.gaps}
                    self.gaps[name := free_name(f"{target} gap", taken)] = gap
                self.steps.append(Formula(place, target, name))
                return

    def _gap(self, target: Name, op: str, node: Node) -> Array | None:
        """The slack of `target op node` in each row, if it is simpler to model than the target."""
        sides = (Node("column", value=target), node)
        gap, own = (
            evaluate(call("-", *(sides if op[0] == ">" else sides[::-1])), self.columns),
            self.columns[target],
        )
        x, known = _without_noise(gap), ~gap.blank
        if not known.any() or (gap.kind == "number") != (own.kind == "number"):
            return None
        width = np.ptp(np.quantile(own.x[known], [0.01, 0.99])) / 100 or 1
        coarse = _entropy(x[known] // width) + _LEAST_GAIN < _entropy(own.x[known] // width)
        # A column's round values are lost if it is a sum of others that are not round.
        if not coarse or _entropy(x[known]) > _entropy(_without_noise(own)[known]):
            return None
        if gap.kind == "duration":
            return np.where(known, np.nan_to_num(x).astype("m8[us]"), np.timedelta64("NaT", "us"))
        return x

    def _add_fixed_value(self, place: int, rule: Condition, part: Node) -> None:
        """If this part of a rule `a OR b` is `column = value` or `column IS NULL`."""
        is_value = part.op == "=" and part.compares_with_constant
        if not (is_value or (part.op == "is null" and part.args[0].op == "column")):
            return
        (target,) = part.columns
        inputs = call("or", *(it for it in rule.node.args if it is not part)).columns
        # Columns that were drawn given the old value would no longer fit it.
        is_later = all(self._position(it) < self._position(target) for it in inputs)
        examples = np.flatnonzero(truth(part, self.columns) == 1)[:1]
        is_free = target not in self.computed
        if is_later and is_free and len(examples) and self._claim(target, inputs, shared=True):
            codes, x = self.rows.subset(examples).get(target)
            self.steps.append(
                FixedValue(place, target, int(codes[0]), np.zeros(1) if x is None else x.copy())
            )


def _without_noise(values: Values) -> Float64:
    error = np.nanmax(np.append(values.error, 0))
    return values.x.round(int(-np.log10(2 * error))) + 0.0 if error else values.x


def _entropy(x: Float64) -> float:
    shares = np.unique(x, return_counts=True)[1] / len(x)
    return float(-shares @ np.log(shares))
