"""Find a table's wrong cells and repair them, as a pipeline step."""

import sys
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from nadekit._checks import check_number, generator
from nadekit._errors import InputError, Setting
from nadekit._estimators import internal
from nadekit._estimators.nade import NADE
from nadekit._frames.patching import patched
from nadekit._frames.table import Table
from nadekit._schema.columns.base import Column, IgnoredColumn
from nadekit._schema.columns.categorical import CategoricalColumn
from nadekit._schema.kinds import declared_kinds
from nadekit._schema.schema import Schema
from nadekit._tasks.base import Task
from nadekit._tasks.cleaning.checker import Checker
from nadekit._tasks.cleaning.columns import CellMatrix, CheckedColumn
from nadekit._tasks.cleaning.findings import Findings, patches_of
from nadekit._tasks.cleaning.suspects import Suspect
from nadekit._threads import thread_count
from nadekit._typing import Seed, TableLike


class NADECleaner(OneToOneFeatureMixin, TransformerMixin, Task):  # type: ignore[misc]
    """Find the wrong cells of a table, and suggest their true values. It needs no clean rows.

    It knows typos, swapped values, slipped decimal points and units, placeholders such as 9999,
    and breaches of rules that nearly always hold. It learns how common each is, and judges each
    row with a network that did not train on it. Probabilities are estimates under that model of
    errors. IDs and free text are not checked.

    Parameters
    ----------
    nade : NADE, optional
        The networks' settings, such as ``NADE(kinds={"note": "ignore"}, verbose=1)``. Four or six
        copies are fitted, with missing="unobserved" and in any order. Unless it sets `max_epochs`,
        each stops after about 200,000 rows, or 3 epochs if that is more.
    threshold : float
        A cell is reported, and repaired, if its probability of being wrong is above this.
    random_state : int, Generator or RandomState, optional
        Seeds the fit, in place of the model's own seed. `find` is always repeatable.

    Attributes
    ----------
    findings_ : data frame
        What `find` gives for the training rows.
    n_features_in_, feature_names_in_ : as for `NADE`

    Examples
    --------
    >>> from nadekit import NADECleaner
    >>> rows = [["FR", "Paris"], ["DE", "Berlin"]] * 100 + [["FR", "Pariss"]]
    >>> cleaner = NADECleaner(random_state=0).fit(rows)
    >>> cleaner.findings_.drop("probability").rows()
    [(200, 1, 'Pariss', 'Paris', 'a typo')]
    >>> cleaner.transform([["DE", "Brelin"]]).tolist()
    [['DE', 'Berlin']]
    """

    _private: ClassVar[tuple[str, ...]] = ("_schema", "_checker", "_findings")

    def __init__(
        self, nade: Any = None, *, threshold: float = 0.5, random_state: Seed = None
    ) -> None:
        self.nade = nade
        self.threshold = threshold
        self.random_state = random_state

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Learn the rows of X and the errors in them, and set `findings_`. y is ignored."""
        self._fit(Table(X))
        return self

    def find(self, X: TableLike) -> TableLike:
        """The cells whose probability of being wrong is above the threshold, likeliest first.

        Returns
        -------
        data frame, in the library of X or else in Polars
            `row` is a position, from 0. `column`, `value` and `suggestion` name the cell, what it
            holds and what it should hold; the last two are text.
            `probability` is that of its being wrong. `reason` names the kind of error, and the
            cells that speak against it. A suggestion is blank if there is none.
        """
        check_is_fitted(self)
        table = Table(X)
        return Findings.of(*self._located(table), self._suspects(table)).frame(table.container)

    def transform(self, X: TableLike) -> TableLike:
        """A copy of X, in its own container, with each finding's suggestion in place of its value.

        Every other cell stays exactly as it was.
        """
        check_is_fitted(self)
        table = Table(X)
        return self._repaired(X, table, self._suspects(table))

    def fit_transform(self, X: TableLike, y: object = None) -> TableLike:
        """As `fit` and then `transform`, but it judges the rows only once."""
        table = Table(X)
        return self._repaired(X, table, self._fit(table))

    def __sklearn_is_fitted__(self) -> bool:
        return "_checker" in vars(self)

    def _fit(self, table: Table) -> list[Suspect]:
        with self._fitting():
            check_number("threshold", self.threshold, 0, 1, above=True)
            if not isinstance(self.nade, NADE | None):
                raise InputError(f"nade must be a NADE, not {self.nade!r}.")
            nade = NADE() if self.nade is None else self.nade
            internal.check_settings(nade)
            kinds = declared_kinds(nade.kinds, table.names)
            every = [
                CheckedColumn.of(table.column(at), kinds.get(at)) for at in range(len(table.names))
            ]
            if not (columns := [it for it in every if it]):
                raise InputError(
                    "no column is left to check: each is blank, ignored, or looks like an ID or "
                    "free text. Declare one, as in ",
                    Setting("kinds", "categorical", table.names[0]),
                    ".",
                )
            self._adopt(table.names, table.container, columns)
            cells = CellMatrix.of(columns, [table.column(it) for it in self._schema.places])
            rng = generator(nade.random_state if self.random_state is None else self.random_state)

            def report(doing: str, step: int, n_steps: int) -> None:
                if nade.verbose:
                    print(f"{doing} (step {step} of {n_steps})", file=sys.stderr, flush=True)

            self._checker, suspects = Checker.fit(columns, cells, nade, rng, self.threshold, report)
            self._findings = Findings.of(*self._located(table), suspects)
            self.findings_ = self._findings.frame(table.container)
        return suspects

    def _adopt(
        self, names: Sequence[Any], container: dict[str, Any], columns: list[CheckedColumn]
    ) -> None:
        """The schema serves only to find the checked columns in a table."""
        checked = {it.name for it in columns}
        types: list[type[Column]] = [IgnoredColumn, CategoricalColumn]
        own = [types[name in checked](name, "string") for name in names]
        self._schema = Schema(own, {"library": container["library"]}, "unobserved")
        self._adopt_columns(self._schema)

    def _located(self, table: Table) -> tuple[list[CheckedColumn], list[Any]]:
        places = self._schema.locate(table, type(self).__name__)
        return self._checker.checks.columns, [table.column(it) for it in places]

    def _suspects(self, table: Table) -> list[Suspect]:
        check_number("threshold", self.threshold, 0, 1, above=True)
        n_threads = thread_count(getattr(self.nade, "n_jobs", None))
        return self._checker.suspects(
            CellMatrix.of(*self._located(table)), self.threshold, n_threads
        )

    def _repaired(self, X: TableLike, table: Table, suspects: list[Suspect]) -> TableLike:
        places = self._schema.locate(table, type(self).__name__)
        patches = patches_of(*self._located(table), suspects)
        return patched(X, table, {places[at]: it for at, it in patches.items()})

    def _export(self) -> dict[str, Any]:
        return {
            "names": self._schema.names,
            "container": self._schema.container,
            "checker": self._checker.to_dict(),
            "findings": self._findings.to_dict(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._checker = Checker.from_dict(state["checker"])
        self._adopt(state["names"], state["container"], self._checker.checks.columns)
        self._findings = Findings(**state["findings"])
        self.findings_ = self._findings.frame(state["container"])


def unchecked_columns(cleaner: NADECleaner) -> list[Any]:
    """The columns of a fitted cleaner's table that it does not check."""
    return [it.name for it in internal.schema_of(cleaner).columns if it.kind == "ignore"]
