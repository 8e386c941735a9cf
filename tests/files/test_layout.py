"""However a table is saved, it has the same rows."""

import codecs
import gzip
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nadekit._errors import InputError

CLEAN = (
    "city,size,count,open,day\n"
    "Zürich,1.5,3,yes,2024-01-31\n"
    "Oslo,2.25,4,no,2024-02-01\n"
    "Oslo,,5,yes,2024-02-02\n"
    "Zürich,-4.5,6,no,2024-02-03\n"
)
EXPECTED = pl.DataFrame(
    {
        "city": ["Zürich", "Oslo", "Oslo", "Zürich"],
        "size": [1.5, 2.25, None, -4.5],
        "count": [3, 4, 5, 6],
        "open": [True, False, True, False],
        "day": [date(2024, 1, 31), date(2024, 2, 1), date(2024, 2, 2), date(2024, 2, 3)],
    }
)
HEADER, ROWS = CLEAN.split("\n", 1)
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())

SAME_IN_SILENCE = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "newlines around": "\n\n" + CLEAN + "\n\n",
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "padded": CLEAN.replace(",", " , "),
    "quoted": QUOTED,
    "quoted and padded": QUOTED.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on rows only": HEADER + "\n" + ROWS.replace("\n", ",\n"),
    "question mark": CLEAN.replace(",,", ",?,"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "TRUE": CLEAN.replace("yes", "TRUE").replace("no", "FALSE"),
    "separate accent": CLEAN.replace("ü", "u\u0308", 1),
    "whole with a point": CLEAN.replace(",3,", ",3.0,"),
    "numpy header": "# " + CLEAN,
}
SAME_WITH_A_NOTE = {
    "title": ("Shops, by city\n\n" + CLEAN, "line 1: skipped 1 line above"),
    "padded title": ("Shops,,,,\n,,,,\n" + CLEAN, "line 1: skipped 1 line above"),
    "comments": ("# a, b, c, d, e\n# from: here\n" + CLEAN, "skipped 2 lines above"),
    "units": (f"{HEADER}\n,m,-,,\n{ROWS}", "line 2: skipped a row of units"),
    "no units": (f"{HEADER}\n,-,-,,\n{ROWS}", "line 2: skipped a row of units"),
    "blank row": (CLEAN.replace("\nOslo,,", "\n,,,,\nOslo,,"), "line 4: skipped 1 blank row"),
    "blank line": (CLEAN.replace("\nOslo,,", "\n \nOslo,,"), "line 4: skipped 1 blank row"),
    "totals": (CLEAN + "Total,-0.75,18,,\n", "line 6: skipped a row of totals"),
    "fence": (f"```csv\n{CLEAN}```\n", "line 7: skipped a note"),
    "header again": (CLEAN.replace("\nOslo,,", f"\n{HEADER}\nOslo,,"), "line 4: skipped 1 repeat"),
    "windows": (CLEAN.encode("cp1252"), "line 2: not UTF-8"),
    "sheet error": (CLEAN.replace(",,", ",#DIV/0!,"), "line 4, column 'size': '#DIV/0!'"),
}


@pytest.mark.parametrize("variant", SAME_IN_SILENCE)
def test_same_table(read, variant):
    table = read(SAME_IN_SILENCE[variant])
    assert_frame_equal(table.frame, EXPECTED)
    assert not table.notes


@pytest.mark.parametrize("variant", SAME_WITH_A_NOTE)
def test_same_table_and_the_user_is_told(read, variant):
    content, note = SAME_WITH_A_NOTE[variant]
    table = read(content)
    assert_frame_equal(table.frame, EXPECTED)
    assert note in table.notes


@pytest.mark.parametrize(
    "content",
    [
        ROWS,
        "0,1,1\n1,0,0\n0,0,1\n",
        "0,1\n1,0\n1,1\n",
        "1,2,3\n4,5,6\n",
        "p,x,s\ne,x,y\ne,b,s\np,x,y\n",
        "1.5,?,a\n2.5,3,b\n",
        ",,7,\n1,2,3,4\n5,6,7,8\n",
        "1 0 1\n0  0 1\n",
        "3,4\n",
        "7\n8\n",
        "7,4;0,5\n7,8;0,25\n",
    ],
)
def test_a_first_row_of_data_is_kept(read, content):
    table = read(content)
    assert table.frame.height == content.count("\n")
    assert table.frame.columns[0] == "column_0"
    assert "header=True" in table.notes


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("0,1,2\n1,0,0\n0,0,1\n", ["0", "1", "2"]),
        ("0,1\n0.5,0.25\n1.5,2.5\n", ["0", "1"]),
        (",0,1\n0,1,0\n1,0,0\n", ["column_0", "0", "1"]),
        ("0,1,2,label\n1,0,0,a\n0,0,1,b\n", ["0", "1", "2", "label"]),
        ("land,2019,2020\nFR,3,4\nDE,5,6\n", ["land", "2019", "2020"]),
        ("a,b\nx,u\ny,u\nx,v\ny,v\n", ["a", "b"]),
        (",size\n0,1.5\n1,2.5\n", ["column_0", "size"]),
        ("a b\n1 2\n3 4\n", ["a", "b"]),
        ("town\nNew York\nLyon, Rhone\n", ["town"]),
        ("^a$,*\n1,2\n", ["^a$", "*"]),
    ],
)
def test_a_header_is_found(read, content, names):
    frame = read(content).frame
    assert (frame.columns, frame.height) == (names, content.count("\n") - 1)


def test_the_caller_settles_the_header(read):
    assert read("0,1\n1,0\n", header=True).frame.to_dicts() == [{"0": 1, "1": 0}]
    assert read("a,b\nx,y\n", header=False).frame.rows() == [("a", "b"), ("x", "y")]


def test_a_junk_line_above_rows_without_a_header(read):
    table = read("|1x3 note\n25, Private\n38, Public\n44, Private\n")
    assert table.frame.rows() == [(25, "Private"), (38, "Public"), (44, "Private")]
    assert table.lines.tolist() == [2, 3, 4]


def test_lines_and_cells_are_kept(read):
    table = read('Title\n\nn,text\n1.50,"two\nlines"\n\n 02.5 ,"say ""hi"""\n')
    assert table.lines.tolist() == [4, 7]
    assert table.cells.rows() == [("1.50", "two\nlines"), (" 02.5 ", 'say "hi"')]


def test_inch_marks_do_not_join_rows(read):
    table = read('item,n\n5" nail,1\nbolt,2\n6" nail,3\n')
    assert table.frame.rows() == [('5" nail', 1), ("bolt", 2), ('6" nail', 3)]


def test_a_blank_line_in_one_column_is_a_blank_cell(read):
    table = read("x\n1\n\n3\n")
    assert table.frame["x"].to_list() == [1, None, 3]
    assert "line 3" in table.notes


def test_duplicate_names_are_told_apart(read):
    table = read("a,a,a_2\n1,2,3\n")
    assert table.frame.to_dicts() == [{"a": 1, "a_3": 2, "a_2": 3}]
    assert "second column named 'a'" in table.notes


def test_a_named_encoding(read):
    assert (
        read("город,n\nЛилль,1\n".encode("cp1251"), encoding="cp1251").frame.columns[0] == "город"
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: 3 cells where the table has 2"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3: 2 cells where the table has 3"),
        ("a,b\n1,2,3\n4,5,6\n7,8,9\n", "line 2: 3 cells where the table has 2"),
        ("a,b,c\n1,2,3\n4,5,6\n7", "line 4: 1 cell where"),
        ('a,b\n1,2\n"x,3\n4,5\n', "line 3: a quoted cell is not closed"),
        ("x\n1,5\n2,5\n", "'1,5' may be one number or two cells.*decimal=','"),
        ("a,b\n", "no rows"),
        ("\n\n", "empty"),
        (",,\n,,\n", "empty"),
        ('[{"a": 1}]', "JSON"),
        (bytes(range(256)), "not a table"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "not a readable gzip"),
    ],
)
def test_refusals_name_the_place(read, content, message):
    with pytest.raises(InputError, match=f"data.csv.*{message}"):
        read(content)


@pytest.mark.parametrize(
    "option", [{"separator": "ab"}, {"decimal": ";"}, {"encoding": "x"}, {"format": "doc"}]
)
def test_a_bad_option_is_named(read, option):
    with pytest.raises(InputError, match=f"{next(iter(option))}="):
        read(CLEAN, **option)
