"""A file to be scored is read with the model's columns, never guessed again."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from nadekit._errors import CellError, InputError
from nadekit._files.common.request import KnownColumn, KnownTable

SHOPS = KnownTable(
    [
        KnownColumn("id", "ignore", "string"),
        KnownColumn("shop code", "categorical", "string", ("007", "1", "yes", "NA", " padded")),
        KnownColumn("size", "real", "float"),
        KnownColumn("open", "binary", "boolean"),
        KnownColumn("day", "date", "date"),
    ]
)
BITS = KnownTable([KnownColumn(position, "binary", "integer") for position in range(3)])


@pytest.mark.parametrize("code", ["007", "1", "yes", "NA", " padded", "unseen"])
@pytest.mark.parametrize(
    "layout",
    [
        "shop code,size,open,day\n{},2,1,2024-01-31\n",
        "DAY;extra;Open;size;shop_code\n31.01.2024;01/02/2024;yes;2,0;{}\n",
        "{},2,TRUE,2024-01-31\n",
        "a7,{},2,y,2024-01-31\n",
    ],
)
def test_one_row(read, layout, code):
    rows = read(layout.format(code), known=SHOPS).for_model(SHOPS).drop("id", strict=False)
    assert rows.schema == {
        "shop code": pl.String,
        "size": pl.Float64,
        "open": pl.Boolean,
        "day": pl.Date,
    }
    assert rows.rows() == [(code, 2.0, True, date(2024, 1, 31))]


def test_one_row_that_ends_in_blanks(read):
    assert read("007,2,,\n", known=SHOPS).for_model(SHOPS).rows() == [("007", 2.0, None, None)]


@pytest.mark.parametrize(
    "content",
    [
        "0,1,1\n",
        "0,1,2\n0,1,1\n",
        "a,b,c\nno,yes,yes\n",
        "column_2,column_0,column_1,log_prob\n1,0,1,-2.5\n",
        "-1 2:1 3:1\n",
    ],
)
def test_a_model_fitted_on_an_array_matches_by_position(read, content):
    assert read(content, "data", known=BITS).for_model(BITS).tolist() == [[0, 1, 1]]


@pytest.mark.parametrize(("content", "n_rows"), [("1,0\n1,1\n", 2), ("0,1\n1,1\n", 1)])
def test_names_that_look_like_bits_are_never_taken_in_silence(read, content, n_rows):
    known = KnownTable([KnownColumn(name, "binary", "integer") for name in "01"])
    table = read(content, known=known)
    assert len(table.lines) == n_rows
    assert "line 1" in table.notes


def test_a_libsvm_file_need_not_use_the_last_feature(read):
    known = read("1 1:1 3:1\n", "train").as_known({"label": "ignore"}, {})
    assert read("1 2:1\n", "test", known=known).for_model(known).rows() == [(1, 0, 1, 0)]
    assert "go up to 4" in read("1 4:1\n", "test", known=known).notes


def test_a_libsvm_file_that_could_line_up_another_way_gets_a_note(read):
    from_one = read("1 1:1 3:1\n", "train").as_known({"label": "ignore"}, {})
    assert "feature 0 plays no part" in read("1 0:1 2:1\n", "test", known=from_one).notes

    def notes(content, names, kinds=("binary",) * 3):
        columns = [KnownColumn(*it, "integer") for it in zip(names, kinds, strict=True)]
        return read(content, "test", known=KnownTable(columns)).notes

    assert "features 1 to 3 are taken" in notes("1 1:1 2:1\n", range(3))
    assert "also hold 'column_0'" in notes("1 0:1\n", range(3), ("ignore", "binary", "binary"))
    assert "left out" in notes("1 0:1\n", ["column_0", "column_1", "column_3"])
    for settled in ("1 3:1\n", "1 0:0 1:1\n"):
        assert "are taken" not in notes(settled, range(3))
    assert read("1 0:0 1:1\n", "test", known=BITS).for_model(BITS).tolist() == [[0, 1, 0]]


def test_typed_files_are_matched_too(read, tmp_path):
    stored = {"shop code": [1], "size": ["2.5"], "open": [True], "day": ["2024-01-31"]}
    pl.DataFrame(stored).write_parquet(tmp_path / "a.parquet")
    rows = read(tmp_path / "a.parquet", known=SHOPS).for_model(SHOPS)
    assert rows.rows() == [("1", 2.5, True, date(2024, 1, 31))]


@pytest.mark.parametrize(
    ("content", "known", "message"),
    [
        ("shop code,size,day\n1,2,2024-01-31\n", SHOPS, "lacks: 'open'"),
        ("shop code,size,open,day\n1,big,1,2024-01-31\n", SHOPS, "line 2, column 'size': 'big'"),
        ("shop code,size,open,day\n1,2,2,2024-01-31\n", SHOPS, "line 2, column 'open': '2'"),
        ("0,1\n1,1\n", BITS, "has 2 columns and the model has 3"),
        ("0,1,1,0\n", BITS, "has 4 columns and the model has 3"),
    ],
)
def test_refusals(read, content, known, message):
    with pytest.raises(InputError, match=message):
        read(content, known=known)


def test_an_array_of_the_wrong_width(read, tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((2, 4)))
    with pytest.raises(InputError, match="has 4 columns and the model has 3"):
        read(tmp_path / "a.npy", known=BITS)


def test_a_cell_error_gets_the_files_line_and_name(read):
    table = read("Title\na,b,c\n0,1,1\n\n0,2,1\n", known=BITS)
    assert str(table.locate(CellError(1, 1, "2 is odd"))).endswith("line 5, column 'b': 2 is odd")
