"""Rules and conditions mean what they mean in SQL, and can do nothing else."""

import datetime as dt
import sqlite3
from contextlib import closing
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from nadekit import InputError
from nadekit._frames.table import Table
from nadekit._rules.evaluation import truth
from nadekit._rules.parsing import name_in_sql, value_in_sql
from nadekit._rules.rules import Condition, parse_rule
from nadekit._rules.tree import Node, alternatives, call, solutions
from nadekit._rules.values import Columns


def columns_of(frame):
    table = Table(frame)
    return Columns.of_cells(len(frame), lambda name: table.column(table.names.index(name)))


def answers(text, frame):
    found = truth(Condition.parse(text, frame.columns, "where").node, columns_of(frame))
    return [None if np.isnan(it) else int(it) for it in found]


def random_condition(rng, depth=3):
    def pick(*options):
        return options[rng.integers(len(options))]

    def number(depth):
        if not depth or rng.random() < 0.4:
            return pick("a", "b", "c", str(rng.integers(-3, 4)), "0.5")
        x, y = number(depth - 1), number(depth - 1)
        case = f"CASE WHEN a > 0 THEN {x} WHEN s = 'x' THEN 1 ELSE {y} END"
        return pick(
            f"({x} + {y})", f"({x} - {y})", f"{x} * {y}", f"ABS({x})", f"COALESCE({x}, {y})", case
        )

    if depth and rng.random() < 0.6:
        one, two = random_condition(rng, depth - 1), random_condition(rng, depth - 1)
        return pick(f"({one}) AND ({two})", f"({one}) OR ({two})", f"NOT ({one})")
    op, no = pick("=", "<>", "!=", "<", "<=", ">", ">="), pick("", "NOT ")
    return pick(
        *[f"{number(2)} {op} {number(2)}"] * 3,
        f"{number(1)} {no}BETWEEN {number(0)} AND {number(0)}",
        f"{number(1)} {no}IN (1, 2, {pick('NULL', 'b', '0')})",
        f"{pick('a', 's', 'b + c')} IS {no}NULL",
        f"s {op} {pick('t', repr('xy'), repr('q'))}",
        f"'x' {op} t",
        f"s {no}LIKE {pick('x%', '_y', '%', '[x]')!r}",
        f"s {no}IN ('x', 'y')",
    )


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    numbers = {name: rng.choice([-2, -1, 0, 1, 2, 3, None], 60).tolist() for name in "abc"}
    texts = {name: rng.choice(["x", "y", "xy", "[x]", None], 60).tolist() for name in "st"}
    return pl.DataFrame(numbers | texts)


def test_conditions_agree_with_sqlite(frame):
    rng = np.random.default_rng(1)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE rows (a, b, c, s, t)")
        database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", frame.rows())
        for text in (random_condition(rng) for _ in range(400)):
            expected = [it for (it,) in database.execute(f"SELECT {text} FROM rows")]
            assert answers(text, frame) == expected, text


def test_the_alternatives_of_a_condition_select_its_rows(frame):
    rng, columns = np.random.default_rng(2), columns_of(frame)
    for _ in range(100):
        node = Condition.parse(random_condition(rng), frame.columns, "where").node
        terms = [np.all([truth(it, columns) == 1 for it in term], 0) for term in alternatives(node)]
        np.testing.assert_array_equal(np.any(terms, axis=0), truth(node, columns) == 1)


@pytest.mark.parametrize("text", ["a = b + c", "a - b < c - 1", "a + b + c >= 2", "2 * a <= b - c"])
def test_a_solved_comparison_means_the_same(frame, text):
    node, columns = Condition.parse(text, frame.columns, "rule").node, columns_of(frame)
    assert len(solutions(node)) >= 2
    for name, op, side in solutions(node):
        solved = call(op, Node("column", value=name), side)
        np.testing.assert_array_equal(truth(solved, columns), truth(node, columns))


PARIS = ZoneInfo("Europe/Paris")
ROW = {
    "at": dt.datetime(2024, 3, 31, 0, 30, tzinfo=PARIS),
    "end": dt.datetime(2024, 3, 31, 3, 15, tzinfo=PARIS),
    "day": dt.date(2024, 2, 28),
    "later": dt.date(2024, 3, 1),
    "took": dt.timedelta(minutes=90),
    "clock": dt.time(9, 30),
    "member": True,
    "zip": "07100",
    "code": "12",
    "long": 2**60 + 1,
    "pm2.5": 0.1,
    "education.num": 13,
    'it\'s "odd"': 2.675,
}


@pytest.mark.parametrize(
    "text",
    [
        "at = '2024-03-31 00:30' AND at = '2024-03-30T23:30+00:00' AND at < TIMESTAMP '2024-04-01'",
        "DATE(at) = '2024-03-31' AND EXTRACT(HOUR FROM at) = 0 AND EXTRACT(ISODOW FROM at) = 7",
        "YEAR(day) = 2024 AND MONTH(day) = 2 AND DAY(day) = 28",
        '"end" - at = INTERVAL 105 MINUTE AND at + took < "end"',
        "later - day = 2 AND later = day + 2 AND later > day + INTERVAL '1 day'",
        "took = '1:30' AND took / INTERVAL 1 HOUR = 1.5 AND 2 * took = INTERVAL 3 HOURS",
        "clock BETWEEN '09:00' AND '09:30:00'",
        "member AND member = 'yes' AND member = 1 AND member IS TRUE AND MEMBER <> FALSE",
        "zip = '07100' AND code = 12 AND zip ILIKE '07%'",
        f"long = {2**60 + 1} AND long <> {2**60}",
        '"pm2.5" + 0.2 = 0.3 AND "pm2.5" < 0.1000001',
        "education.num = '13' AND education.num / 2 = 6.5 AND education.num % 5 = 3",
        "LEAST(education.num, 20, NULL) = 13 AND GREATEST(1, 2) = 2 AND FLOOR(2.5) + CEIL(2.5) = 5",
        'ROUND("it\'s ""odd""", 2) = 2.68 AND ROUND("it\'s ""odd""", 2) = 2.67',
        "education.num / 0 IS NULL AND zip IS DISTINCT FROM NULL",
    ],
)
def test_kinds_of_values(text):
    frame = pl.DataFrame([ROW])
    assert answers(text, frame) == [1]
    assert answers(f"NOT ({text})", frame) == [0]


@pytest.mark.parametrize(
    "name", ["order", "a b", "if", "end", "2nd", "größe", 'a"b', "date", "true"]
)
def test_names_and_values_can_be_written_back(name):
    for value in "it's", "a\\", "", -1.5e-7, True:
        text = f"{name_in_sql(name)} = {value_in_sql(value)}"
        assert answers(text, pl.DataFrame({name: [value]})) == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("code IN (SELECT a FROM read_csv('rows.csv'))", "is not supported"),
        ("read_text('rows.csv') = zip", "is not supported"),
        ("__import__('os') = 1", "is not supported"),
        ("member; DROP TABLE x", "semicolon"),
        ("SELECT 1", "not valid SQL|not supported"),
        ("zip = 'a", "quote is not closed"),
        ("zipp = 1", "Did you mean 'zip'"),
        ("10 < education.num < 12", "chains comparisons"),
        ("code >= 2", "orders labels by a number"),
        ("code >", "not valid SQL"),
        ("(" * 5000 + "1" + ")" * 5000, "nested more than|not valid SQL"),
        ("1 + " * 500 + "1 > 0", "nested more than"),
        ("x" * 200_000, "longer than"),
        ("education.num", "true or false belongs"),
        ("education.num > 'many'", "'many' is not a number"),
        ("day > '28/02/2024'", "such as '2024-12-31'"),
        ("took > 30", "has no unit"),
        ("at + 1 > at", "has no unit"),
        ("day > zip", "sets a date against text"),
        ("zip + 1 > 2", "does not apply to text"),
        ("day > day + INTERVAL 1 MONTH", "weeks, days"),
        ("zip -> code -> day", "a, b -> c"),
        ("zip -> code, day", "a, b -> c"),
        ("", "must be an SQL expression"),
    ],
    ids=lambda it: it[:30],
)
def test_faults_are_named(text, message):
    frame = pl.DataFrame([ROW])
    with pytest.raises(InputError, match=message):
        parse_rule(text, frame.columns).broken(columns_of(frame))


def test_a_dependency_exempts_blanks():
    frame = pl.DataFrame({"a": [1, 1, 1, None, None, 2, 2], "b": [None, *"xyxyzz"], "c": [0] * 7})
    broken = parse_rule("a, c -> b", frame.columns).broken(columns_of(frame))
    assert np.flatnonzero(broken).tolist() == [2]
