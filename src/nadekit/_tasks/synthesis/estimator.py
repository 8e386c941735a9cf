"""Synthetic tables with the original's columns, rules and spelling."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from nadekit._checks import check_number, generator
from nadekit._data.memory import EncodedSource, hold_out
from nadekit._errors import CellError, InputError, Setting, counted, naming, shown
from nadekit._estimators import internal
from nadekit._estimators.nade import NADE
from nadekit._estimators.saving import from_dict, to_dict
from nadekit._estimators.table_model import TableModel
from nadekit._frames import containers
from nadekit._frames.cells import Name
from nadekit._frames.table import Table
from nadekit._inference.batch import Batch
from nadekit._inference.sampling import Sampler
from nadekit._rows import Rows
from nadekit._rules.finding import find_rules
from nadekit._rules.rules import Condition, Rule, parse_rule
from nadekit._rules.values import Columns
from nadekit._schema.kinds import declared_kinds, position_of
from nadekit._schema.schema import ColumnRules, Schema
from nadekit._tasks.base import Task
from nadekit._tasks.synthesis.planning import Plan
from nadekit._tasks.synthesis.replacements import Replacement, without_values
from nadekit._tasks.synthesis.roles import choose_roles, has_iso_dates
from nadekit._tasks.synthesis.steps import STEPS, Lookup, draw_within_groups, enforce, row_hashes
from nadekit._threads import thread_count
from nadekit._typing import Array, Seed, TableLike


class NADESynthesizer(Task):
    """Make a stand-in for a table: new rows with the same columns, types and rules.

    It finds the rules that every row obeys, and every sample obeys them too. Keys are new, and
    personal fields are made up. A row that is unique in the training table is never drawn. That
    is no differential privacy: samples can still reveal facts about the training rows.

    Parameters
    ----------
    nade : NADE or NADEEnsemble, optional
        The model's settings, such as ``NADE(kinds={"zip": "categorical"})``. A copy is fitted.
    rules : "auto", None or list of str
        "auto" finds the rules. A list has SQL conditions such as ``"end >= start"``, dependencies
        such as ``"zip -> city"``, and perhaps "auto". No training row may break one.
    roles : dict, optional
        For any column: "model" to draw it from the model; "key", "name", "email", "phone",
        "address", "card" or "account" to replace it; or "text" to leave it blank. The other
        columns' roles are recognised.
    random_state : int, Generator or RandomState, optional
        Seeds the fit, in place of the model's own seed.

    Attributes
    ----------
    rules_ : list of str
        The declared rules and then the found ones, in the form that `rules` accepts.
    roles_ : dict
        Each column's role, in the form that `roles` accepts.
    n_features_in_, feature_names_in_ : as for `NADE`

    Examples
    --------
    >>> import polars as pl
    >>> from nadekit import NADESynthesizer
    >>> orders = pl.DataFrame(
    ...     {"id": range(300), "city": ["Paris", "Lyon", "Bonn"] * 100, "land": [*"FFD"] * 100}
    ... )
    >>> synthesizer = NADESynthesizer(random_state=0).fit(orders)
    >>> synthesizer.rules_, synthesizer.roles_["id"]
    (['city -> land'], 'key')
    >>> synthesizer.sample(2, where="land = 'D'").rows()
    [(300, 'Bonn', 'D'), (301, 'Bonn', 'D')]
    """

    _private: ClassVar[tuple[str, ...]] = (
        *("_schema", "_nade", "_rules", "_steps", "_replacements", "_unique_rows"),
    )

    def __init__(
        self,
        nade: Any = None,
        *,
        rules: str | Sequence[str] | None = "auto",
        roles: Mapping[Any, str] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.nade = nade
        self.rules = rules
        self.roles = roles
        self.random_state = random_state

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Choose the columns' roles, find the rules, and learn the rows. y is ignored."""
        return self._fit(X, slice(None))

    def _fit(self, X: TableLike, learnt: Array | slice) -> Self:
        with self._fitting():
            if not isinstance(self.nade, TableModel | None):
                raise InputError(f"nade must be a NADE or a NADEEnsemble, not {self.nade!r}.")
            table, nade = Table(X), NADE() if self.nade is None else clone(self.nade)
            internal.check_settings(nade)
            settings = internal.column_rules_of(nade)
            self.roles_ = choose_roles(table, self.roles, declared_kinds(nade.kinds, table.names))
            rows = self._encoded(table, settings)
            exact = replace(rows, schema=rows.schema.unrounded())
            self._rules = self._checked_rules(table.names, exact)
            plan = Plan.of(self._rules, rows, exact.columns())
            self._steps, self.rules_ = plan.steps, [it.text for it in self._rules]
            hashes, counts = np.unique(row_hashes(rows, self._modelled), return_counts=True)
            self._unique_rows = hashes[(counts == 1) & bool(self._modelled)]
            self._nade = self._fit_model(nade, plan, settings._replace(kinds=None), learnt)
            others = [
                table.column(at) for at, it in enumerate(self.roles_.values()) if it != "model"
            ]
            self._replacements = {
                it.name: Replacement.fit(it, self.roles_[it.name]) for it in others
            }
            columns = {it.name: it for it in (*rows.schema.modelled, *map(without_values, others))}
            self._adopt(Schema([columns[it] for it in table.names], table.container, nade.missing))
        return self

    def sample(
        self,
        n: int = 1,
        *,
        given: Mapping[Any, Any] | TableLike | None = None,
        where: str | None = None,
        random_state: Seed = None,
    ) -> TableLike:
        """Draw `n` rows with all the training table's columns, in its container and dtypes.

        Keys are unique within one call. `given`, `where` and `random_state` are as for
        `NADE.sample`, and may name only the modelled columns.
        """
        check_is_fitted(self)
        check_number("n", n, 0, whole=True)
        names, rng = self._schema.names, generator(random_state)
        if isinstance(given, Mapping):
            given = {names[position_of(it, names, "given")]: value for it, value in given.items()}
        if given is not None:
            self._check_modelled(
                list(given) if isinstance(given, Mapping) else Table(given).names, "given"
            )
        if where is not None:
            self._check_modelled(Condition.parse(where, names, "where").columns, "where")
        model, n_threads = internal.model_of(self._nade), thread_count(self._nade.n_jobs)
        sampler = Sampler(model, given, where, rng, n_threads)

        n_repeats = n_obeying = 0

        def accept(rows: Batch) -> Array:
            nonlocal n_repeats, n_obeying
            draw_within_groups(self._steps, self._rules, rows, sampler)
            obeys = enforce(self._steps, self._rules, rows, sampler.given_names)
            is_new = ~np.isin(row_hashes(rows, self._modelled), self._unique_rows)
            n_obeying, n_repeats = n_obeying + obeys.sum(), n_repeats + (obeys & ~is_new).sum()
            return obeys & is_new

        try:
            rows = sampler.sample(n, accept, "the rules")
        except InputError:
            if n_repeats <= 0.9 * n_obeying:
                raise
            raise InputError(
                "nearly every drawn row equals a row that is unique in the training table, and "
                "none of those may be given out. Fit on more rows, or on more columns."
            ) from None
        cells = [
            self._replacements[it.name].sample(it, len(rows), rng)
            if it.name in self._replacements
            else sampler.cells(rows, it.name)
            for it in self._schema.columns
        ]
        return containers.build(self._schema.container, cells)

    def evaluate(
        self, X_train: TableLike, X_test: TableLike, *, synthetic: TableLike | None = None
    ) -> TableLike:
        """Measure how well synthetic rows stand in for real ones, and what they give away.

        This is evidence, and not differential privacy. Rules, copies and real values are counted
        in every row. The other measures are estimates from random subsets, of 1,000 to 100,000
        rows and at most 300 columns. The same tables always give the same result.

        Parameters
        ----------
        X_train : table
            The rows that it was fitted on.
        X_test : table
            Real rows that were held out at random before fitting.
        synthetic : table, optional
            Any generator's rows, which may lack the columns that are not modelled. By default,
            as many rows are drawn as X_train has, from 1,000 to 100,000.

        Returns
        -------
        A frame of X_train's library, or of Polars for an array. It has a line for each `measure`,
        and one for each column, pair or rule that fails. `value` is the synthetic rows' figure,
        and `reference` is what real rows get. `verdict` is "pass", "fail" or "too few rows".
        """
        from nadekit._tasks.evidence.evaluation import Evidence, rows_to_draw

        check_is_fitted(self)
        with naming("X_train"):
            table = Table(X_train)
        if synthetic is None:
            synthetic = self.sample(rows_to_draw(self._schema, table.n_rows), random_state=0)
        evidence = Evidence.of(
            self._schema,
            X_train,
            X_test,
            synthetic,
            rules=self.rules_,
            roles=self.roles_,
            declared=self._declared_rules(),
        )
        return evidence.frame("polars" if table.frame is None else table.container["library"])

    def __sklearn_is_fitted__(self) -> bool:
        return "_schema" in vars(self)

    @property
    def _modelled(self) -> list[Name]:
        return [name for name, role in self.roles_.items() if role == "model"]

    def _check_modelled(self, names: Sequence[Name], place: str) -> None:
        for name in names:
            if (role := self.roles_.get(name, "model")) != "model":
                problem = f"{place}: column {name!r} has the role {role!r}, so it is not modelled."
                raise InputError(
                    problem, " To use it, fit with ", Setting("roles", "model", name), "."
                )

    def _encoded(self, table: Table, settings: ColumnRules) -> Batch:
        """The columns whose role is "model". If there are none, one constant column."""
        kinds = {
            table.names[at]: it for at, it in declared_kinds(settings.kinds, table.names).items()
        }
        for at, (name, role) in enumerate(self.roles_.items()):
            if role != "model":
                kinds[name] = "ignore"
            elif kinds.get(name, "ignore") == "ignore":
                # Whatever it looks like, text with this role is modelled.
                kinds.pop(name, None)
                if (cells := table.column(at)).family == "string":
                    kinds[name] = "date" if has_iso_dates(cells) else "categorical"
                if cells.blank.all():
                    self.roles_[name], kinds[name] = "text", "ignore"
        if not self._modelled:
            table, kinds = Table(np.zeros((table.n_rows, 1))), {}
        schema = Schema.fit(table, settings._replace(kinds=kinds), np.ones(table.n_rows))
        return Batch.of(schema, schema.encode(table, type(self).__name__))

    def _declared_rules(self) -> list[str]:
        texts = [self.rules] if isinstance(self.rules, str) else self.rules
        if not (texts is None or np.iterable(texts)):
            raise InputError(f"rules must be 'auto', None or a list of rules, not {texts!r}.")
        return [] if texts is None else list(texts)

    def _checked_rules(self, names: Sequence[Name], rows: Batch) -> list[Rule]:
        texts = self._declared_rules()
        rules, columns = [parse_rule(it, names) for it in texts if it != "auto"], rows.columns()
        for rule in rules:
            self._check_modelled(rule.columns, f"the rule {shown(rule.text)}")
            _check_holds(rule, columns)
        if "auto" in texts:
            rules += find_rules([rows.cells(it) for it in self._modelled])
        return list({it.text: it for it in rules}.values())

    def _fit_model(
        self, nade: Any, plan: Plan, settings: ColumnRules, learnt: Array | slice
    ) -> Any:
        """Fit to the modelled columns and gaps. Groups come first, and computed columns last."""
        rows, computed = plan.rows, plan.computed
        sources = [(rows, it.name) for it in rows.schema.modelled]
        if plan.gaps:
            import polars as pl

            table = Table(pl.DataFrame(plan.gaps, nan_to_null=True))
            own = Schema.fit(table, settings, np.ones(table.n_rows))
            sources += [(Batch.of(own, own.encode(table)), name) for name in plan.gaps]
        groups = [
            it.target for it in reversed(plan.steps) if isinstance(it, Lookup) and it.is_group
        ]
        sources.sort(
            key=lambda it: (
                groups.index(it[1]) - len(groups) if it[1] in groups else it[1] in computed
            )
        )
        schema = replace(rows.schema, columns=[batch.column(name) for batch, name in sources])
        codes, numbers = zip(*(batch.get(name) for batch, name in sources), strict=True)
        values = np.column_stack(
            [np.empty((len(rows), 0)), *(it for it in numbers if it is not None)]
        )
        encoded = schema.gaps.from_dates(Rows.of(np.column_stack(codes), values))
        if not isinstance(order := getattr(nade, "order", ""), str):
            names = list(self.roles_)
            order = [names[position_of(it, names, "order")] for it in order]
            nade.order = [it for it in (*order, *plan.gaps) if it in schema.indices]
        rng = generator(nade.random_state if self.random_state is None else self.random_state)
        train, valid = hold_out(
            replace(encoded, dates=None).subset(learnt), nade.validation_fraction, rng
        )
        internal.fit_source(nade, EncodedSource(schema, train, valid), rng)
        return nade

    def _adopt(self, schema: Schema) -> None:
        self._schema = schema
        self._adopt_columns(schema)

    def _export(self) -> dict[str, Any]:
        kinds = {own: name for name, own in STEPS.items()}
        return {
            "schema": self._schema.to_dict(),
            "nade": to_dict(self._nade),
            "rules": self.rules_,
            "steps": [{"kind": kinds[type(it)], "fields": vars(it)} for it in self._steps],
            "replacements": [vars(it) for it in self._replacements.values()],
            "unique_rows": self._unique_rows,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._adopt(schema := Schema.from_dict(state["schema"]))
        others = [it.name for it in schema.columns if it.kind == "ignore"]
        replacements = [Replacement(**it) for it in state["replacements"]]
        self._replacements = dict(zip(others, replacements, strict=True))
        self.roles_ = dict.fromkeys(schema.names, "model")
        self.roles_ |= {name: it.role for name, it in self._replacements.items()}
        self._nade, self._unique_rows = from_dict(state["nade"]), state["unique_rows"]
        self.rules_ = state["rules"]
        self._rules = [parse_rule(it, self._modelled) for it in self.rules_]
        self._steps = [STEPS[it["kind"]](**it["fields"]) for it in state["steps"]]


def fit_holding_out(synthesizer: NADESynthesizer, X: TableLike, held_out: Array) -> None:
    """Fit it so that its network never sees the rows where the mask `held_out` is true.

    All else is fitted on every row: the roles, the columns' labels and ranges, the rules, and the
    real values and unique rows that it must never draw.
    """
    synthesizer._fit(X, np.flatnonzero(~held_out))  # noqa: SLF001


def _check_holds(rule: Rule, columns: Columns) -> None:
    if not rule.columns:
        raise InputError(f"the rule {shown(rule.text)} names no column. Remove it.")
    if (broken := rule.broken(columns)).any():
        count = f"{int(broken.sum()):,} of {counted(len(broken), 'row')}"
        problem = f"the rule {shown(rule.text)} is broken in {count}, and first here."
        remedy = ["Correct or drop those rows, or loosen the rule."]
        raise CellError(int(broken.argmax()), rule.columns[0], problem, remedy)
