"""What a workbook or an ARFF file declares is obeyed, and never guessed again."""

from datetime import date, datetime, time, timedelta

import polars as pl
import pytest
import xlsxwriter

from nadekit._errors import InputError


@pytest.fixture
def sheet(tmp_path, read):
    """Read a sheet of these columns. A pair is a number and its format."""

    def sheet(columns, change=lambda page: None, **options):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
            page = book.add_worksheet()
            for position, (name, cells) in enumerate(columns.items()):
                for row, cell in enumerate([name, *cells]):
                    if isinstance(cell, tuple):
                        page.write(row, position, cell[0], book.add_format({"num_format": cell[1]}))
                    else:
                        page.write(row, position, cell)
            change(page)
        return read(tmp_path / "book.xlsx", **options)

    return sheet


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_number_cells_ignore_the_decimal_mark_of_text(sheet, options):
    columns = {"a": [1.234, 2.345, 3.456], "b": ["1,5", "2,25", "3,5"], "c": [1.234, "2,5", 7]}
    expected = [(1.234, 1.5, 1.234), (2.345, 2.25, 2.5), (3.456, 3.5, 7.0)]
    assert sheet(columns, **options).frame.rows() == expected


def test_number_cells_do_not_settle_the_decimal_mark_of_text(sheet):
    with pytest.raises(InputError, match="'1,234' may have a decimal comma"):
        sheet({"a": [1.5, 2.5], "b": ["1,234", "2,345"]})


def test_merged_cells(sheet):
    def merge(page):
        page.merge_range("A2:A4", "N")

    table = sheet({"region": [None, None, None, "S"], "n": [1, 2, 3, 4]}, merge)
    assert table.frame["region"].to_list() == ["N", "N", "N", "S"]
    assert "row 2: 1 range of merged cells" in table.notes


def test_times_and_durations(sheet):
    at = [(9.5 / 24, "hh:mm"), (0, "hh:mm"), None]
    took = [(29 / 24, "[h]:mm"), (0.5, "[h]:mm"), (-1.5, "[h]:mm")]
    frame = sheet({"at": at, "took": took}).frame
    assert frame["at"].to_list() == [time(9, 30), time(0), None]
    assert frame["took"].to_list() == [timedelta(hours=it) for it in (29, 12, -36)]


@pytest.mark.parametrize(
    ("saved", "note"),
    [
        ("", "no saved value are read as blanks: 'B2', 'B3'"),
        (0, "every formula has the saved value 0"),
        ("#DIV/0!", "read as blanks: 'B2', 'B3'"),
    ],
)
def test_formulas_without_a_value_get_a_note(sheet, saved, note):
    def add(page, value=saved):
        for row in (2, 3):
            page.write_formula(f"B{row}", f"=A{row}*2", None, value)

    assert note in sheet({"a": [1, 2], "b": []}, add).notes
    assert not sheet({"a": [1, 2], "b": []}, lambda page: add(page, 4)).notes


@pytest.fixture
def arff(read):
    def arff(attributes, rows, **options):
        lines = ["@relation r", *(f"@attribute {it}" for it in attributes), "@data % rows", *rows]
        return read("\n".join(lines), "a.arff", **options)

    return arff


@pytest.mark.parametrize(
    ("pattern", "cell", "value"),
    [
        ("dd/MM/yyyy", "01/02/2024", date(2024, 2, 1)),
        ("MM/dd/yyyy", "01/02/2024", date(2024, 1, 2)),
        ("yy-MM-dd", "24-02-01", date(2024, 2, 1)),
        ("yyyy-MM", "2024-02", date(2024, 2, 1)),
        ("yyyy", "2024", date(2024, 1, 1)),
        ("HH:mm", "09:30", time(9, 30)),
        ("yyyyMMddHH", "2024020109", datetime(2024, 2, 1, 9)),
        ("d MMM yyyy h:mm a", "'1 Feb 2024 9:30 PM'", datetime(2024, 2, 1, 21, 30)),
        (
            "yyyy-MM-dd'T'HH:mm:ss.SSS",
            "2024-02-01T09:30:01.250",
            datetime(2024, 2, 1, 9, 30, 1, 250_000),
        ),
    ],
)
def test_arff_dates_follow_their_pattern(arff, pattern, cell, value):
    table = arff([f'd date "{pattern}"', 'e date "MM/dd/yyyy"'], [f"{cell},01/13/2024", "?,?"])
    assert table.frame.rows() == [(value, date(2024, 1, 13)), (None, None)]


def test_an_arff_date_outside_its_pattern_is_refused(arff):
    with pytest.raises(
        InputError, match=r"line 4, column 'd': '01/13/2024' is not in the declared"
    ):
        arff(['d date "dd/MM/yyyy"'], ["01/13/2024"])


def test_only_a_bare_question_mark_is_blank(arff):
    attributes = ["b {'?',NA,x}", "s string", "n numeric", "y {no,yes}", "k {1,2}"]
    table = arff(
        attributes, ["'?','1.10',1.234,yes,2", "NA,'1.1',007,no,1", "?,?,?,?,?"], decimal=","
    )
    assert table.frame.rows() == [
        ("?", "1.10", 1.234, True, 2),
        ("NA", "1.1", 7, False, 1),
        (None,) * 5,
    ]


@pytest.mark.parametrize(
    ("row", "values"),
    [
        ("1,x % first", (1, "x")),
        ("1,x%first, second", (1, "x")),
        ("{0 1} % was 0 7", (1, "y")),
        ("1,x,{5}", (1, "x")),
        ("{0 1, 1 x}, {0.5}", (1, "x")),
        ("1\tx", (1, "x")),
        ("1 'a % b'", (1, "a % b")),
        ("1,50%", (1, "50%")),
    ],
)
def test_arff_rows(arff, row, values):
    table = arff(["n numeric", "k {y,x,'a % b',50%} % {z}"], [row])
    assert table.frame.rows() == [values]
    assert ("weights are not used" in table.notes) == row.endswith("5}")


def test_blanks_apply_to_typed_files(read, tmp_path):
    pl.DataFrame({"x": [1.5, -999.0], "s": ["a", "-999"]}).write_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet", blanks=[-999]).frame.rows() == [(1.5, "a"), (None, None)]
