"""An expression as a tree, and its algebra."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nadekit._frames.cells import Name

# Each comparison, and the same one with its sides swapped.
MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_MOST_ALTERNATIVES = 64


@dataclass(frozen=True)
class Node:
    """`op` is "column" or "constant", whose name or value is `value`; or an operator on `args`."""

    op: str
    args: tuple["Node", ...] = ()
    value: Any = None

    @cached_property
    def columns(self) -> list[Name]:
        return list(dict.fromkeys(it.value for it in self.walk() if it.op == "column"))

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, from left to right."""
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack += reversed(node.args)

    @property
    def compares_with_constant(self) -> bool:
        """Whether it has the form `column < constant`, with any comparison."""
        return self.op in MIRRORED and self.args[0].op == "column" and not self.args[1].columns


def call(op: str, *args: Node) -> Node:
    return Node(op, args)


def alternatives(node: Node, *, negated: bool = False) -> list[list[Node]]:
    """Lists of conditions. Wherever `node` is true, so are all those of at least one list.

    The reverse holds too, unless there would be too many lists.
    """
    if node.op == "not":
        return alternatives(node.args[0], negated=not negated)
    is_choice = (node.op == "or") != negated
    if node.op not in ("and", "or") or (is_choice and len(node.columns) <= 1):
        return [[call("not", node) if negated else node]]
    parts = [alternatives(it, negated=negated) for it in node.args]
    if is_choice:
        found = [each for part in parts for each in part]
        return found if len(found) <= _MOST_ALTERNATIVES else [[]]
    found = [[]]
    for part in parts:
        if len(found) * len(part) <= _MOST_ALTERNATIVES:
            found = [one + two for one in found for two in part]
    return found


def solutions(comparison: Node) -> list[tuple[Name, str, Node]]:
    """The ways to restate a comparison as `column op expression`, by moving terms across.

    A column that stands alone on its side comes first, and the larger side before the smaller.
    """
    op, (left, right) = comparison.op, comparison.args
    if op in ("<", "<="):
        op, left, right = MIRRORED[op], right, left
    terms, found = [*_terms(left, 1), *_terms(right, -1)], []
    for place, (sign, term) in reversed(list(enumerate(terms))):
        others = [(-sign * own, it) for at, (own, it) in enumerate(terms) if at != place]
        if term.op != "column" or any(term.value in it.columns for _, it in others):
            continue
        (first, total), *rest = sorted(others, key=lambda it: -it[0])
        total = total if first > 0 else call("-", Node("constant", value=0), total)
        for own, it in rest:
            total = call("+" if own > 0 else "-", total, it)
        rank = (term != left, term != right)
        found.append((rank, (term.value, op if sign > 0 else MIRRORED[op], total)))
    return [solution for _, solution in sorted(found, key=lambda it: it[0])]


def _terms(node: Node, sign: int) -> list[tuple[int, Node]]:
    if node.op not in ("+", "-"):
        return [(sign, node)]
    return _terms(node.args[0], sign) + _terms(node.args[1], sign if node.op == "+" else -sign)
