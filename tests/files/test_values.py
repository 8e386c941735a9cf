"""Cells become the values that their writer meant, or the reader asks."""

from datetime import UTC, date, datetime, time, timedelta

import pytest

from nadekit._errors import InputError

NUMBERS = [str(number) for number in range(100, 130)]
MARKERS = ["**", "..", "\u2026", ":", "#VALUE!", "#SPILL!", "####", "n.d.", "(X)", "[c]"]


@pytest.fixture
def column(read):
    def column(cells, separator=",", **options):
        rows = "".join(f'"{cell}"{separator}k\n' for cell in cells)
        table = read(f"x{separator}other\n{rows}", header=True, **options)
        return table.frame["x"].to_list(), table.notes

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "-2", "+3"], [1, -2, 3]),
        (["1.0", "2e1", "NA"], [1, 20, None]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["3.38e-005", ".5", "inf"], [3.38e-5, 0.5, float("inf")]),
        (["1,234.5", "2,000"], [1234.5, 2000.0]),
        (["1 234", "\u22125", "\uff11\uff12"], [1234, -5, 12]),
        (["9007199254740993", "?"], [9007199254740993, None]),
        (["9007199254740993", "1.0", ".0"], [9007199254740993, 1, 0]),
        (["15.-", "-1'200.-"], [15, -1200]),
        (["12,34,567", "1,000.5"], [1234567.0, 1000.5]),
        (["1\u2009234", "\u20135"], [1234, -5]),
        (["*", "**", ""], ["*", "**", None]),
        (["None", "some", "NA"], ["None", "some", None]),
        (["y", "n"], ["y", "n"]),
        (["Yes", "NO", ""], [True, False, None]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["", ""], [None, None]),
        ([*NUMBERS * 100, "0.5"], [*map(float, NUMBERS * 100), 0.5]),
    ],
)
def test_values(column, cells, values):
    found, notes = column(cells)
    assert (found, list(map(type, found)), notes) == (values, list(map(type, values)), "")


@pytest.mark.parametrize(
    "cells",
    [
        ["31/01/2024", "01/02/2024"],
        ["1/31/2024", "2/1/2024"],
        ["31.01.2024", "1.2.2024"],
        ["2024/01/31", "2024-2-1"],
        ["31 Jan 2024", "1-February-2024"],
        ["January 31st, 2024", "Feb 1 2024"],
        ["31-Jan-24", "01-Feb-24"],
        ["2024-01-31 00:00:00", "2024-02-01T00:00"],
    ],
)
def test_date_spellings(column, cells):
    assert column(cells)[0] == [date(2024, 1, 31), date(2024, 2, 1)]


def test_times(column):
    found, _ = column(["1/31/2024 12:05 AM", "1/31/2024 1:05:06.5 PM", "2/1/2024"])
    expected = [(1, 31, 0, 5), (1, 31, 13, 5, 6, 500_000), (2, 1)]
    assert found == [datetime(2024, *moment) for moment in expected]
    found, _ = column(["2024-01-31T10:00:00Z", "2024-01-31T04:30:00-05:30"])
    assert found == [datetime(2024, 1, 31, 10, tzinfo=UTC)] * 2


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "line 2, column 'x': '01/02/2024'.*date_order='dmy'"),
        (["31/01/2024", "30/01/2024", "01/31/2024"], "line 4.*'01/31/2024' is not a date"),
        (["2024-01-31", "2024-02-30"], "line 3.*'2024-02-30' is not a date"),
        (["2024-01-31 10:00Z", "2024-01-31 10:00"], "line 3.*no time zone"),
        (["12", "1,234"], "line 3, column 'x': '1,234'.*decimal=','"),
        (["1.5", "2.5", "3,5"], "line 4.*'3,5' is not a number"),
        (["5%", "0.5"], "line 3.*'0.5' is not in %"),
        ([*NUMBERS, "about 5"], "line 32.*'about 5'.*kinds={'x': 'categorical'}"),
    ],
)
def test_doubtful_cells_stop_the_reader(column, cells, message):
    with pytest.raises(InputError, match=message):
        column(cells)


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["01/02/2024"], {"date_order": "dmy"}, [date(2024, 2, 1)]),
        (["01/02/2024"], {"date_order": "mdy"}, [date(2024, 1, 2)]),
        (["24/02/01"], {"date_order": "ymd"}, [date(2024, 2, 1)]),
        (["1,234"], {"decimal": "."}, [1234]),
        (["1,234"], {"decimal": ","}, [1.234]),
        (["1.234"], {"decimal": ","}, [1234]),
        (["007"], {"kinds": {"x": "whole"}}, [7]),
        (["1.1", "1.10"], {"kinds": {"x": "categorical"}}, ["1.1", "1.10"]),
        (["yes", "no"], {"kinds": {"x": "categorical"}}, ["yes", "no"]),
        (["NA", "FR"], {"kinds": {"x": "categorical"}}, ["NA", "FR"]),
        (["1", "NA"], {"kinds": {"x": ["1", "NA", "b"]}}, ["1", "NA"]),
        (["y", "n"], {"kinds": {"x": "binary"}}, [True, False]),
        (["45322", "45323"], {"kinds": {"x": "date"}}, [date(2024, 1, 31), date(2024, 2, 1)]),
        (["9:30 PM", "00:05:06"], {"kinds": {"x": "time"}}, [time(21, 30), time(0, 5, 6)]),
        (
            ["29:00", "-0:00:01.5"],
            {"kinds": {"x": "duration"}},
            [timedelta(hours=29), timedelta(seconds=-1.5)],
        ),
        (
            ["1", "-999", "-999.0", "withheld"],
            {"blanks": ["-999", "withheld"]},
            [1, None, None, None],
        ),
        (["a", "withheld"], {"blanks": "withheld"}, ["a", None]),
        (["1", "see note", "2.5"], {"unreadable": "blank"}, [1, None, 2.5]),
        (["2024-01-31", "soon"], {"unreadable": "blank"}, [date(2024, 1, 31), None]),
        (["a", "b", "1"], {"unreadable": "blank"}, ["a", "b", "1"]),
        (["20240131"], {"kinds": {"x": "date"}}, [date(2024, 1, 31)]),
        ([*NUMBERS, "odd"], {"kinds": {"x": "ignore"}}, [*NUMBERS, "odd"]),
    ],
)
def test_the_caller_settles_it(column, cells, options, values):
    assert column(cells, **options)[0] == values


@pytest.mark.parametrize(
    ("cells", "values", "note"),
    [
        (["1.234", "5"], [1.234, 5.0], "decimal=','"),
        (["$1,200.50", "-$3"], [1200.5, -3.0], "without the $"),
        (["2", "3", "4", "5more"], ["2", "3", "4", "5more"], "'5more' is not a number"),
        (["007", "12"], ["007", "12"], "'007' would lose digits"),
        (["1" * 23, "1"], ["1" * 23, "1"], "would lose digits"),
        (["($1,200.00)", "$350.00", "$(5.50)"], [-1200, 350, -5.5], "read as negative"),
        (["1,200.50-", "3.5"], [-1200.5, 3.5], "read as negative"),
        (["(1)", "(2)", "?"], ["(1)", "(2)", None], "For negative numbers, give"),
        (["2019-", "2021-"], ["2019-", "2021-"], "is read as text"),
        (["R$ 1.200,50", "-R$ 5,00"], [1200.5, -5.0], "without the R"),
        (["\u20b95.5", "\u20b91,20,000"], [5.5, 120000.0], "without the \u20b9"),
        (["(1.200,5 €)"], [-1200.5], "read as negative"),
        (
            [*NUMBERS, *map("w{}".format, range(20))],
            [*NUMBERS, *map("w{}".format, range(20))],
            "read as labels",
        ),
        *[(["1", it, "2"], [1, None, 2], "is read as a blank") for it in MARKERS],
        (["1", "-", "2"], [1, None, 2], "'-' is read as a blank"),
        (["FR", "NA"], ["FR", None], "If it is a code"),
        (["ab"] * 4 + ["Ab"], ["ab"] * 4 + ["Ab"], "line 6, column 'x': 'Ab' and 'ab'"),
    ],
)
def test_assumptions_are_told(column, cells, values, note):
    found, notes = column(cells, separator=";")
    assert found == values
    assert note in notes


def test_one_column_settles_another(read):
    table = read("a;b;c;d;e\n1,5;1,234;1.234;31/01/2024;01/02/2024\n")
    assert table.frame.row(0) == (1.5, 1.234, 1234, date(2024, 1, 31), date(2024, 2, 1))
    assert "'1.234' is read as 1234" in table.notes


def test_kinds_are_checked(read):
    with pytest.raises(InputError, match="no kind 'rael'"):
        read("a,b\n1,2\n", kinds={"a": "rael"})
    with pytest.raises(InputError, match=r"no column 'z'.*'a', 'b'"):
        read("a,b\n1,2\n", kinds={"z": "real"})


@pytest.mark.parametrize(("marker", "options"), [("**", {}), ("held", {"blanks": ["held"]})])
@pytest.mark.parametrize("n_marked", [1, 2])
def test_markers_in_the_first_rows_lose_no_row(read, marker, options, n_marked):
    rows = f"{marker},{marker}\n" * n_marked + "".join(f"{it},{it}.5\n" for it in range(200))
    table = read("a,b\n" + rows, **options)
    assert table.frame.rows() == [(None, None)] * n_marked + [(it, it + 0.5) for it in range(200)]
    assert ("'**' is read as a blank" in table.notes) == (not options)
    assert table.cells.row(0) == (marker, marker)


def test_odd_clock_times_and_short_years(column):
    found, _ = column(["1 Sept 69 0:04 am", "02-feb-68 13:05 pm", "2024-01-31 23:59:60"])
    assert found == [datetime(1969, 9, 1, 0, 4), datetime(2068, 2, 2, 13, 5), datetime(2024, 2, 1)]


def test_a_dash_for_the_cents_is_no_sign(column):
    assert column(["1.234,-", "15,\u2013", "12,5"], separator=";") == ([1234, 15, 12.5], "")
