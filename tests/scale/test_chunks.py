"""A file read in chunks means what it means whole: the same values, notes and errors."""

import gzip
import io
import sys
import warnings
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nadekit import InputError, read_table
from nadekit._files.common.request import ReadOptions, Request
from nadekit._files.reading import scan_file
from nadekit._files.writing import write_table

NUMBERS = [str(100 + row) for row in range(300)]
ROWS = "".join(f"{row},town {row % 7},{row % 5}.5\n" for row in range(300))
TABLE = "n,town,x\n" + ROWS


def outcome(path, kinds=None):
    """The number of chunks, and all that the user sees of the reading."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            tables = list(scan_file(path, Request(ReadOptions(), kinds, None)).tables())
        except InputError as error:
            return 0, str(error).replace("at least ", "")
    frame = pl.concat([table.frame for table in tables])  # Which insists on one schema.
    lines = [line for table in tables for line in table.lines]
    return len(tables), (
        frame.schema,
        frame.rows(),
        lines,
        sorted(str(it.message) for it in caught),
    )


@pytest.fixture
def both_ways(tmp_path, shrink):
    def both_ways(content, kinds=None, block=1000):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        whole = outcome(path, kinds)
        shrink(block)
        n_chunks, found = outcome(path, kinds)
        assert found == whole[1]
        assert isinstance(found, str) or (n_chunks > 1 and whole[0] == 1)
        return found

    return both_ways


@pytest.mark.parametrize(
    ("early", "late", "kind", "expected"),
    [
        (NUMBERS, "0.5", None, pl.Float64),
        (NUMBERS, "2.0", None, pl.Int64),
        (NUMBERS, "007", None, pl.String),
        (NUMBERS, "1" * 25, None, pl.String),
        (NUMBERS, "-", None, pl.Int64),
        (NUMBERS, "**", None, pl.Int64),
        (NUMBERS, "(500)", None, pl.Int64),
        (NUMBERS, "$5", None, pl.Int64),
        (NUMBERS, "about 5", None, "line 302, column 'x': 'about 5' is not a number, but 300 of"),
        (NUMBERS, "about 5", "ignore", pl.String),
        (NUMBERS, "1,234", None, "line 302, column 'x': '1,234' may have a decimal comma"),
        (NUMBERS, "100.0", "categorical", pl.String),
        ([f"{it}%" for it in NUMBERS], "0.5", None, "line 302, column 'x': '0.5' is not in %"),
        ([f"1.{it}" for it in NUMBERS], "2,5", None, pl.Float64),
        ([f"{it}.5" for it in NUMBERS], "2,5", None, "line 302, column 'x': '2,5' is not a number"),
        (["1", "2", "3"] * 100, "4+", None, pl.String),
        ([""] * 300, "5", None, pl.Int64),
        (["yes", "no"] * 150, "maybe", None, pl.String),
        (["FR", "NA"] * 150, "France", "categorical", pl.String),
        (["Male"] * 300, "male", None, pl.String),
        (["01/02/2024"] * 300, "12/31/2024", None, pl.Date),
        (["01/02/2024"] * 300, "02/01/2024", None, "line 2, column 'x': '01/02/2024' may have"),
        ([f"2{it}-01-31" for it in NUMBERS], "2024-01-31 10:00", None, pl.Datetime("us")),
        ([f"2{it}-01-31" for it in NUMBERS], "2024-02-30", None, "line 302"),
        ([f"2{it}-01-31" for it in NUMBERS], "2024-02-30", "ignore", pl.String),
        ([f"45{it}" for it in NUMBERS], "45322.5", "date", pl.Datetime("us")),
    ],
)
def test_a_late_cell_settles_its_whole_column(both_ways, early, late, kind, expected):
    rows = "".join(f'"{cell}";k\n' for cell in [*early, late])
    found = both_ways("x;other\n" + rows, kind and {"x": kind}, block=500)
    assert expected in found if isinstance(expected, str) else found[0]["x"] == expected


@pytest.mark.parametrize(("n_words", "dtype"), [(200, pl.Int64), (400, pl.String)])
def test_the_whole_column_decides_what_is_unreadable(tmp_path, shrink, n_words, dtype):
    cells = NUMBERS + [f"word {row}" for row in range(n_words)]
    (path := tmp_path / "a.csv").write_text("x\n" + "\n".join(cells))
    shrink(500)
    with warnings.catch_warnings(action="ignore"):
        scan = scan_file(path, Request(ReadOptions(unreadable="blank"), None, None))
    assert {table.frame["x"].dtype for table in scan.tables()} == {dtype}


AWKWARD = {
    "titles, units and a footer": "Survey\n\nn,town,x\n(no),,kg\n" + ROWS + "\nSource: us\n",
    "totals": TABLE + "Total,,750\n",
    "a label like totals": "town,n\nTotal,3\n" + "Oslo,4\n" * 300 + "Total,5\n",
    "joined files": TABLE + TABLE,
    "blank rows": TABLE + ",,\n" * 700 + ROWS + "\n" * 1500,
    "one column": "x\n" + "1\n\n2\n" * 400,
    "a late value under no name": TABLE.replace("\n", ",,\n") + "1,a,2.5,,late\n",
    "line ends in cells": "n,text\n" + '1,"one\ntwo, ""three""\n\nfour"\n' * 200,
    "inch marks": "n,text\n" + '1,a 5" nail\n2,"x\ny"\n3,plain\n' * 150,
    "Windows line ends": TABLE.replace("\n", "\r\n"),
    "old Mac line ends": ("n,text\n" + '1,"a\nb"\n' * 400).replace("\n", "\r"),
    "a late Windows byte": (TABLE + "1,Bodø,2.5\n").encode("cp1252"),
    "UTF-16": TABLE.replace("town", "Bodø").encode("utf-16"),
    "gzip": gzip.compress(TABLE.encode()),
    "a separator line": "sep=;\n" + TABLE.replace(",", ";"),
    "no header": ROWS.removesuffix("\n"),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_layouts_do_not_depend_on_where_pieces_end(both_ways, name):
    assert not isinstance(both_ways(AWKWARD[name], block=997), str)


@pytest.mark.parametrize(
    ("row", "message"), [("1,2\n", "2 cells where"), ('1,"open,2\n', "a quoted cell is not closed")]
)
def test_a_late_bad_row_is_reported_with_its_line(both_ways, row, message):
    assert f"line 302: {message}" in both_ways(TABLE + row + ROWS)


def test_standard_input_can_be_gone_through_twice(shrink, monkeypatch):
    shrink()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TABLE.encode()))))
    scan = scan_file("-", Request(ReadOptions(), None, None))
    for _ in range(2):
        assert pl.concat([it.frame for it in scan.tables()])["n"].to_list() == list(range(300))


def test_a_file_that_changes_between_passes_is_refused(tmp_path, shrink):
    shrink()
    (path := tmp_path / "a.csv").write_text(TABLE)
    scan = scan_file(path, Request(ReadOptions(), None, None))
    path.write_text(TABLE + ROWS)
    with pytest.raises(InputError, match="changed while it was read"):
        list(scan.tables())


def test_parquet_text_is_settled_over_the_whole_file(tmp_path, shrink):
    shrink()
    pl.DataFrame({"x": [*NUMBERS, "0.5"]}).write_parquet(tmp_path / "a.parquet")
    n_chunks, (schema, rows, lines, _) = outcome(tmp_path / "a.parquet", {"x": "spiked"})
    assert n_chunks > 1
    assert (schema["x"], rows[-1], lines[-1]) == (pl.Float64, (0.5,), 301)


@pytest.mark.parametrize("name", ["a.parquet", "a.csv.gz"])
def test_pieces_are_written_as_one_table(tmp_path, name):
    write_table((pl.DataFrame({"x": it}) for it in ([1, 2], [2.5], [4])), tmp_path / name)
    assert read_table(tmp_path / name)["x"].to_list() == [1, 2, 2.5, 4]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("is_large", [False, True])
def test_a_folder_is_one_table(tmp_path, shrink, suffix, is_large):
    parts = {
        "year=2023/part.2": {"x": [1, 2] * 40, "town": ["a", "b"] * 40},
        "year=2023/part.10": {"town": ["c", "d"], "x": [3, 4]},
        "year=2024/part.0": {"x": [0.5, 1.5], "town": ["e", "f"]},
    }
    for name, columns in parts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write_table(pl.DataFrame(columns), tmp_path / f"{name}.{suffix}")
    write_table(pl.DataFrame(columns).clear(), tmp_path / f"year=2024/part.1.{suffix}")
    for name in ("_SUCCESS", ".part.crc", "late.csv.part"):
        (tmp_path / name).write_text("not data")
    if is_large:
        shrink()
    schema, rows, _, notes = outcome(tmp_path)[1]
    expected = {
        "x": [1.0, 2.0] * 40 + [3, 4, 0.5, 1.5],
        "town": ["a", "b"] * 40 + list("cdef"),
        "year": [2023] * 82 + [2024] * 2,
    }
    assert_frame_equal(pl.DataFrame(rows, schema, orient="row"), pl.DataFrame(expected))
    assert "skipped 1 file of other formats: 'late.csv.part'" in " ".join(notes)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"b.csv": "n,town,x\n1,a,2.5\nmany,b,2.5\n"}, "b.csv, line 3, column 'n': 'many'"),
        ({"b.csv": "n,city,x\n1,a,2.5\n"}, "b.csv: its columns differ .* 'city', 'town'"),
        ({"b.csv": "n;town;x\n1;a;2,500\n"}, "b.csv: it is separated by ';'"),
        ({"b.parquet": pl.DataFrame({"n": [1]})}, "a.csv: the folder's other files are Parquet"),
    ],
)
def test_a_folder_s_errors_name_the_file(tmp_path, second, message):
    (tmp_path / "a.csv").write_text(TABLE)
    for name, content in second.items():
        path = tmp_path / name
        path.write_text(content) if isinstance(content, str) else content.write_parquet(path)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path)


def test_parquet_files_may_not_mix_numbers_and_text(tmp_path):
    pl.DataFrame({"x": [1]}).write_parquet(tmp_path / "a.parquet")
    pl.DataFrame({"x": ["one"]}).write_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"b\.parquet, column 'x': it is String here"):
        read_table(tmp_path)


def test_values_in_folder_names_are_read_as_cells_are(tmp_path):
    for version in ("1.1", "1.10"):
        (tmp_path / f"v={version}").mkdir()
        pl.DataFrame({"x": [1]}).write_parquet(tmp_path / f"v={version}" / "a.parquet")
    assert read_table(tmp_path, kinds={"v": "categorical"})["v"].to_list() == ["1.1", "1.10"]


def test_links_in_a_folder_lose_no_rows_and_double_none(tmp_path):
    folder = tmp_path / "table"
    for place, number in (("table/year=2023", 1), ("elsewhere", 2)):
        (tmp_path / place).mkdir(parents=True)
        pl.DataFrame({"x": [number]}).write_parquet(tmp_path / place / "a.parquet")
    (folder / "year=2024").symlink_to(tmp_path / "elsewhere")
    (folder / "latest").symlink_to(folder / "year=2023")
    (folder / "year=2023" / "up").symlink_to(tmp_path)
    _, rows, _, notes = outcome(folder)[1]
    assert rows == [(1, 2023), (2, 2024)]
    assert "skipped 1 link to files that are read anyway: 'latest/a.parquet'" in " ".join(notes)
    assert "up: skipped, as it is a link to a folder that holds it" in " ".join(notes)
    (folder / "gone.parquet").symlink_to(tmp_path / "nowhere")
    assert "cannot read" in outcome(folder)[1]


def test_an_unreadable_subfolder_is_an_error(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text(TABLE)
    (tmp_path / "private").mkdir()
    listed = Path.iterdir

    def refusing(folder):  # Permissions would not stop a superuser.
        if folder.name == "private":
            raise PermissionError(13, "Permission denied")
        return listed(folder)

    monkeypatch.setattr(Path, "iterdir", refusing)
    with pytest.raises(InputError, match=r"cannot read .*private: Permission denied"):
        read_table(tmp_path)


def test_a_folder_s_common_dtype_changes_no_value(tmp_path):
    moments = [datetime(2024, 1, 1, 1, 1, 1, micro) for micro in (0, 123_456)]
    for name, unit, moment, number in zip("ab", ("ms", "us"), moments, (0.5, 7), strict=True):
        frame = pl.DataFrame({"at": pl.Series([moment], dtype=pl.Datetime(unit)), "n": number})
        frame.write_parquet(tmp_path / f"{name}.parquet")
    assert read_table(tmp_path).rows() == [(moments[0], 0.5), (moments[1], 7.0)]
    frame.with_columns(n=2**60 + 1).write_parquet(tmp_path / "c.parquet")
    with pytest.raises(InputError, match=r"c\.parquet, row 1, column 'n': '1152921504606846977'"):
        read_table(tmp_path)
