"""A condition that a row can meet, and a dependency between columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from nadekit._errors import InputError, naming, near_matches, shown
from nadekit._frames.cells import Name
from nadekit._rules.evaluation import evaluate, matched, truth
from nadekit._rules.groups import codes_of, first_of_group
from nadekit._rules.tree import Node
from nadekit._rules.values import Columns
from nadekit._typing import Array


@dataclass(frozen=True)
class Condition:
    """`place` names it in messages."""

    text: str
    node: Node
    place: str

    @classmethod
    def parse(cls, text: str, names: Sequence[Name], argument: str) -> "Condition":
        from nadekit._rules.parsing import parse  # sqlglot takes a while to import.

        with _reading(text, argument) as place:
            return cls(text, parse(text, names), place)

    @property
    def columns(self) -> list[Name]:
        return self.node.columns

    def holds(self, columns: Columns) -> Array:
        """The rows that it selects, as in WHERE."""
        with naming(self.place):
            return np.asarray(truth(self.node, columns) == 1)

    def broken(self, columns: Columns) -> Array:
        """The rows that break it, as in CHECK: a blank cell breaks nothing."""
        with naming(self.place):
            return np.asarray(truth(self.node, columns) == 0)

    def check_labels(self, columns: Columns) -> None:
        """Refuse a comparison with a label that its column lacks, which is likely misspelt."""
        for node in self.node.walk():
            if node.op in ("=", "<>") and node.compares_with_constant:
                own, other = matched(*(evaluate(it, columns) for it in node.args))
                if own.kind == "text" and other.x[0] == 0 and other.labels[0] not in own.labels:
                    name, label = node.args[0].value, other.labels[0]
                    problem = f"column {name!r} has no category {shown(label)}."
                    raise InputError(
                        f"{self.place}: {problem} {near_matches(label, own.labels[:-1])}"
                    )


@dataclass(frozen=True)
class Dependency:
    """Rows that agree in the `determinants` agree in the `dependent`. Blank cells are exempt."""

    text: str
    determinants: list[Name]
    dependent: Name

    @property
    def columns(self) -> list[Name]:
        return [*self.determinants, self.dependent]

    def broken(self, columns: Columns) -> Array:
        """The rows that differ from the first row with the same determinants."""
        codes = np.array([codes_of(columns[name]) for name in self.columns])
        rows, found = np.flatnonzero(codes.min(axis=0) > 0), np.zeros(columns.n_rows, bool)
        own = codes[-1, rows]
        found[rows] = own != own[first_of_group(codes[:-1, rows])]
        return found


Rule = Condition | Dependency


def parse_rule(text: str, names: Sequence[Name]) -> Rule:
    from nadekit._rules.parsing import parse_arrow

    with _reading(text, "the rule"):
        sides = parse_arrow(text, names)
    return Dependency(text, *sides) if sides else Condition.parse(text, names, "the rule")


@contextmanager
def _reading(text: object, argument: str) -> Iterator[str]:
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"{argument} must be an SQL expression such as 'age > 60', not {text!r}.")
    with naming(place := f"{argument} {shown(text)}"):
        yield place
