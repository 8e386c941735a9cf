"""From SQL text to a `Node`, and names and values as SQL.

sqlglot only builds a tree, of which a short list of node types is accepted. So an expression can
read no file and run no code.
"""

import datetime as dt
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.parser import Parser

from nadekit._errors import InputError, near_matches, shown
from nadekit._frames.cells import Name, label_key
from nadekit._rules.tree import MIRRORED, Node, call

MAX_LENGTH, MAX_DEPTH = 100_000, 100
_OPERATORS: dict[type, str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.Not: "not",
    exp.Abs: "abs",
    exp.Round: "round",
    exp.Floor: "floor",
    exp.Ceil: "ceil",
    exp.Least: "least",
    exp.Greatest: "greatest",
    exp.Coalesce: "coalesce",
    exp.Date: "date",
    exp.Year: "year",
    exp.Month: "month",
    exp.Day: "day",
    exp.Like: "like",
    exp.ILike: "ilike",
}
_FIELDS = ("year", "month", "day", "isodow", "hour", "minute", "second")
_UNITS = ("week", "day", "hour", "minute", "second")
_SYNTAX = (
    "Put text in 'single quotes', and a name that has spaces or is an SQL word in "
    '"double quotes".'
)


def parse(text: str, names: Sequence[Name]) -> Node:
    """The tree of an SQL expression over the columns with these names."""
    if any(it.token_type == TokenType.SEMICOLON for it in _tokens(text)):
        raise InputError("it has a semicolon. Give one expression, with AND between its parts.")
    try:
        return _Converter(names).node(sqlglot.parse_one(text, into=exp.Condition), 0)
    except ParseError as error:
        near = next((it["highlight"] for it in error.errors if it.get("highlight")), text)
        raise InputError(f"it is not valid SQL near {shown(near)}. {_SYNTAX}") from None
    except RecursionError:
        raise _too_deep() from None


def parse_arrow(text: str, names: Sequence[Name]) -> tuple[list[Name], Name] | None:
    """The columns on each side of `a, b -> c`, or None if the text has no arrow."""
    marks = [it for it in _tokens(text) if it.token_type in (TokenType.ARROW, TokenType.COMMA)]
    arrows = [it for it in marks if it.token_type == TokenType.ARROW]
    if not arrows:
        return None
    starts, ends = [0, *(it.end + 1 for it in marks)], [*(it.start for it in marks), len(text)]
    nodes = [parse(text[start:end], names) for start, end in zip(starts, ends, strict=True)]
    if arrows != marks[-1:] or any(it.op != "column" for it in nodes):
        raise InputError("write the columns that determine one other as in: a, b -> c")
    return [it.value for it in nodes[:-1]], nodes[-1].value


@lru_cache(4096)
def name_in_sql(name: Name) -> str:
    text = _text_of(name)
    is_word = re.fullmatch(r"[^\W\d]\w*", text) and _tokens(text)[0].token_type == TokenType.VAR
    is_plain = is_word and text.upper() not in Parser.NO_PAREN_FUNCTION_PARSERS
    return text if is_plain else '"{}"'.format(text.replace('"', '""'))


def value_in_sql(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    key = label_key(value)
    return key if isinstance(value, int | float) else "'{}'".format(key.replace("'", "''"))


def _text_of(name: Name) -> str:
    return name if isinstance(name, str) else f"column_{name}"


def _tokens(text: str) -> list[Any]:
    if len(text) > MAX_LENGTH:
        raise InputError(f"it is longer than {MAX_LENGTH:,} characters. Shorten it.")
    try:
        return list(sqlglot.tokenize(text))
    except SqlglotError:
        raise InputError(f"a quote is not closed. {_SYNTAX}") from None


def _too_deep() -> InputError:
    return InputError(f"it is nested more than {MAX_DEPTH} deep. Simplify it.")


class _Converter:
    def __init__(self, names: Sequence[Name]) -> None:
        self.names = {_text_of(name): name for name in names}

    def node(self, tree: Any, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise _too_deep()

        def of(child: Any) -> Node:
            return self.node(child, depth + 1)

        parts = {key: it for key, it in tree.args.items() if it and it is not True}
        if tree.args.get("negate"):
            return call("not", of(type(tree)(**parts)))
        match tree:
            case exp.Paren():
                return of(tree.this)
            case exp.Column() if isinstance(tree.this, exp.Identifier):
                return self._column(".".join(it.name for it in tree.parts))
            case exp.Literal() | exp.Boolean() | exp.Null() | exp.Interval():
                return Node("constant", value=_constant(tree))
            case exp.Neg():
                return call("-", Node("constant", value=0), of(tree.this))
            case exp.And() | exp.Or():
                return call(tree.key, *map(of, tree.flatten()))
            case exp.In() if parts.keys() == {"this", "expressions"}:
                return call("or", *(call("=", of(tree.this), of(it)) for it in tree.expressions))
            case exp.Between() if not tree.args.get("symmetric"):
                x, low, high = (of(parts[key]) for key in ("this", "low", "high"))
                return call("and", call(">=", x, low), call("<=", x, high))
            case exp.Is() if isinstance(tree.expression, exp.Null):
                return call("is null", of(tree.this))
            case exp.Is() | exp.NullSafeEQ() | exp.NullSafeNEQ():
                same = call("same", of(tree.this), of(tree.expression))
                return call("not", same) if isinstance(tree, exp.NullSafeNEQ) else same
            case exp.Cast() if tree.to.is_type("date", "timestamp", "time"):
                if (inner := of(tree.this)).op == "constant" or tree.to.is_type("date"):
                    return inner if inner.op == "constant" else call("date", inner)
            case exp.Extract() if tree.name.lower() in _FIELDS:
                return call(tree.name.lower(), of(tree.expression))
            case exp.Case() if "this" not in parts:
                node = of(parts.get("default", exp.Null()))
                for level, it in enumerate(reversed(parts["ifs"])):
                    sides = (self.node(each, depth + level) for each in (it.this, it.args["true"]))
                    node = call("if", *sides, node)
                return node
            case _ if op := _OPERATORS.get(type(tree)):
                args = [of(it) for it in tree.iter_expressions()]
                if op in MIRRORED and any(
                    isinstance(it, exp.Predicate) for it in tree.iter_expressions()
                ):
                    raise InputError(
                        "it chains comparisons. Write a < b AND b < c, or use BETWEEN."
                    )
                if op in MIRRORED and not args[0].columns:
                    return call(MIRRORED[op], *args[::-1])
                if args and (len(args) == 1 or op not in ("floor", "ceil", "date")):
                    return call(op, *args)
        raise InputError(
            f"{shown(tree.sql())} is not supported. Use columns, values, arithmetic, comparisons, "
            "IN, BETWEEN, LIKE, IS NULL, AND, OR and NOT."
        )

    def _column(self, text: str) -> Node:
        found = [text] if text in self.names else []
        found = found or [it for it in self.names if it.casefold() == text.casefold()]
        if len(found) != 1:
            hint = near_matches(text, self.names)
            raise InputError(f"there is no column {shown(text)}. {hint} {_SYNTAX}")
        return Node("column", value=self.names[found[0]])


def _constant(tree: Any) -> Any:
    if isinstance(tree, exp.Boolean | exp.Null):
        return tree.this
    try:
        if not isinstance(tree, exp.Interval):
            is_whole = not tree.is_string and tree.name.isdecimal() and len(tree.name) < 100
            return tree.name if tree.is_string else (int if is_whole else float)(tree.name)
        unit = tree.text("unit").lower().removesuffix("s")
        if unit in _UNITS:
            return dt.timedelta(**{f"{unit}s": float(tree.name)})
    except (ValueError, OverflowError):
        pass
    remedy = "Write a number, or an interval in weeks, days, hours, minutes or seconds."
    raise InputError(f"{shown(tree.sql())} is not understood. {remedy}")
