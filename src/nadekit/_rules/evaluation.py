"""The value of an expression in every row, with SQL's logic for blanks.

Numbers that differ by no more than their rounding errors are equal, so 0.1 + 0.2 = 0.3.
"""

import fnmatch
import functools
import operator
import re
from dataclasses import replace
from typing import Any

import numpy as np

from nadekit._errors import InputError
from nadekit._frames import zones
from nadekit._rules.tree import Node
from nadekit._rules.values import Columns, Values
from nadekit._typing import Float64

_COMPARISONS = {"=": operator.eq, "<>": operator.ne, "<": operator.lt}
_COMPARISONS |= {"<=": operator.le, ">": operator.gt, ">=": operator.ge}
# For a part of the time of day: its microseconds, and how many there are in the next larger part.
_CLOCK = {"hour": (3.6e9, 24), "minute": (6e7, 60), "second": (1e6, 60)}
_NUMBERS = ("number", "boolean", "null")
_GLOB = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})


def truth(node: Node, columns: Columns) -> Float64:
    """For each row, 1 where a condition is true, 0 where it is false, and NaN where it is blank."""
    return np.broadcast_to(_as_truth(evaluate(node, columns)), columns.n_rows)


def evaluate(node: Node, columns: Columns) -> Values:
    if node.op == "column":
        return columns[node.value]
    if node.op == "constant":
        return Values.of_constant(node.value)
    op, args = node.op, (evaluate(it, columns) for it in node.args)
    if op in ("and", "or"):
        # With a blank as one half, AND is the least of its parts and OR the greatest.
        halves = (np.nan_to_num(_as_truth(it), nan=0.5) for it in args)
        x = functools.reduce(np.minimum if op == "and" else np.maximum, halves)
        return Values.of_truth(x, x == 0.5)
    with np.errstate(all="ignore"):
        return _apply(op, *args)


def matched(a: Values, b: Values) -> tuple[Values, Values]:
    """Two operands in the same kind. Against durations of whole days, a number counts days."""
    a, b = a.like(b), b.like(a)
    if {a.kind, b.kind} == {"number", "duration"}:
        number, span = (a, b) if a.kind == "number" else (b, a)
        if np.nansum(span.x % zones.DAY) and np.nansum(np.abs(number.x)):
            raise InputError("a number beside a duration has no unit. Write INTERVAL 30 MINUTE.")
        return _as_duration(a), _as_duration(b)
    if a.kind != b.kind and not (a.kind in _NUMBERS and b.kind in _NUMBERS):
        raise InputError(f"it sets {_noun(a)} against {_noun(b)}. Compare values of one kind.")
    return a, b


def _apply(op: str, a: Values, *rest: Values) -> Values:
    match op:
        case "not":
            return Values("boolean", 1 - _as_truth(a))
        case "is null":
            return Values("boolean", a.blank.astype(float))
        case "same":
            is_same = (_compare("=", a, *rest).x == 1) | (a.blank & rest[0].blank)
            return Values("boolean", is_same.astype(float))
        case "+" | "-":
            return _add(1 if op == "+" else -1, a, *rest)
        case "*" | "/" | "%":
            return _multiply(op, a, *rest)
        case "abs" | "round" | "floor" | "ceil":
            return _rounded(op, a, *rest)
        case "like" | "ilike":
            return _like(a, rest[0], re.IGNORECASE if op == "ilike" else 0)
        case "if":
            return _choose(_as_truth(a) == 1, *matched(*rest))
        case "least" | "greatest" | "coalesce":
            for b in rest:
                a, b = matched(a, b)
                wins = op != "coalesce" and _compare("<" if op == "least" else ">", b, a).x == 1
                a = _choose(a.blank | wins, b, a)
            return a
    return _compare(op, a, *rest) if op in _COMPARISONS else _date_part(op, a)


def _as_truth(values: Values) -> Float64:
    if values.kind not in _NUMBERS or (
        values.kind == "number" and np.nansum(abs(values.x**2 - values.x))
    ):
        raise InputError(f"it has {_noun(values)} where true or false belongs. Add a comparison.")
    return values.x


def _as_duration(values: Values) -> Values:
    if values.kind == "duration":
        return values
    return Values("duration", np.rint(values.x * zones.DAY))


def _noun(values: Values) -> str:
    return {"text": "text", "null": "NULL"}.get(values.kind, f"a {values.kind}")


def _needs(what: str, kinds: tuple[str, ...], *operands: Values) -> None:
    for it in operands:
        if it.kind not in kinds:
            raise InputError(f"{what.upper()} does not apply to {_noun(it)}.")


def _compare(op: str, a: Values, b: Values) -> Values:
    if op not in ("=", "<>") and a.kind == "text" and len(a.labels) > 1 and b.kind == "number":
        raise InputError("it orders labels by a number. List them with IN, or make them numbers.")
    (a, b), compare = matched(a, b), _COMPARISONS[op]
    blank = a.blank | b.blank
    if a.kind != "text":
        difference = a.x - b.x
        return Values.of_truth(
            compare(difference * (abs(difference) > a.error + b.error), 0), blank
        )
    if len(b.labels) == 1:
        return Values.of_truth(a.by_row(compare(a.labels, b.labels[0])), blank)
    ranks = np.unique(np.append(a.labels, b.labels), return_inverse=True)[1]
    return Values.of_truth(compare(a.by_row(ranks), b.by_row(ranks[len(a.labels) :])), blank)


def _add(sign: int, a: Values, b: Values) -> Values:
    a, b = a.like(b), b.like(a)
    _needs("+" if sign > 0 else "-", (*_NUMBERS, "date", "duration"), a, b)
    if "date" not in (a.kind, b.kind):
        a, b = matched(a, b)
        kind = "duration" if a.kind == "duration" else "number"
        return Values(kind, a.x + sign * b.x, a.error + b.error)
    if a.kind == b.kind and sign < 0:
        return Values("duration", a.x - b.x)
    if b.kind == "date" and (sign < 0 or a.kind == "date"):
        raise InputError("a date can only be subtracted from a date, or added to a duration.")
    date, span = (a, b) if a.kind == "date" else (b, a)
    if span.kind != "duration" and np.nansum(date.wall_clock % zones.DAY):
        raise InputError("a number beside a time has no unit. Write INTERVAL 30 MINUTE.")
    return replace(date, x=date.x + sign * _as_duration(span).x)


def _multiply(op: str, a: Values, b: Values) -> Values:
    _needs(op, (*_NUMBERS, "duration"), a, b)
    is_scaled = (a.kind == "duration") != (b.kind == "duration")
    if op == "*":
        x, error = a.x * b.x, abs(a.x) * b.error + abs(b.x) * a.error
    elif op == "/":
        x = a.x / b.x
        error = (a.error + abs(x) * b.error) / abs(b.x) + abs(x) * 2e-16
    else:
        a, b = matched(a, b)
        error = a.error + abs(a.x / b.x) * b.error
        x, is_scaled = np.fmod(a.x + np.sign(a.x) * error, b.x), a.kind == "duration"
    kind = "duration" if is_scaled else "number"
    return Values(kind, np.where(np.isfinite(x), x, np.nan), error * (1 + 2 * (op == "%")))


def _rounded(op: str, a: Values, places: Values | None = None) -> Values:
    _needs(op, (*_NUMBERS, "duration") if op == "abs" else _NUMBERS, a, places or a)
    if op == "abs":
        return Values(a.kind, abs(a.x), a.error)
    if op != "round":
        return Values(
            "number", np.floor(a.x + a.error) if op == "floor" else np.ceil(a.x - a.error)
        )
    scale = 10.0 ** (places.x if places else 0)
    low, high = (np.floor((abs(a.x) + it) * scale + 0.5) for it in (-a.error - 1e-300, a.error))
    # Programs round a half in different ways, so there either neighbour counts as equal.
    is_half = (low != high) | (abs(a.x) * scale % 1 == 0.5)
    return Values("number", np.sign(a.x) * high / scale, (is_half + high * 4e-16) / scale)


def _like(a: Values, pattern: Values, flags: Any) -> Values:
    _needs("like", ("text",), a, pattern)
    if len(pattern.labels) > 1:
        raise InputError("LIKE takes a pattern in quotes, such as 'North%'.")
    # fnmatch's expressions cannot take exponential time.
    expression = re.compile(fnmatch.translate(pattern.labels[0].translate(_GLOB)), flags)
    return Values("boolean", a.by_row([bool(expression.match(it)) for it in a.labels]))


def _choose(first: Any, a: Values, b: Values) -> Values:
    labels, shift = (
        (np.append(a.labels, b.labels), len(a.labels)) if a.kind == "text" else (None, 0)
    )
    x, error = np.where(first, a.x, b.x + shift), np.where(first, a.error, b.error)
    return Values(a.kind if a.kind == b.kind else "number", x, error, labels, a.zone)


def _date_part(part: str, a: Values) -> Values:
    _needs(part, ("date", "duration") if part in _CLOCK else ("date",), a)
    local = a.wall_clock
    if part in _CLOCK:
        return Values("number", local // _CLOCK[part][0] % _CLOCK[part][1])
    if part == "date":
        return Values("date", local - local % zones.DAY)
    days = (np.nan_to_num(local) // zones.DAY).astype(np.int64)
    months = days.astype("M8[D]").astype("M8[M]")
    found = {
        "year": months.astype(np.int64) // 12 + 1970,
        "month": months.astype(np.int64) % 12 + 1,
        "day": days - months.astype("M8[D]").astype(np.int64) + 1,
        "isodow": (days + 3) % 7 + 1,
    }
    return Values("number", np.where(a.blank, np.nan, found[part]))
