"""What we write reads back, and no text runs as a formula."""

import csv
from datetime import date, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nadekit import read_table
from nadekit._errors import InputError
from nadekit._files.writing import write_table

FRAME = pl.DataFrame(
    {
        "=name": ["=1+1", "'=x", None, 'a,"b"\nc', "@me", "'tis"],
        "code": ["007", "1", None, "2", "3", "-4"],
        "size": [-0.1 - 0.2, 1e-300, None, 1.234, 2.0, 1e22],
        "count": [-1, 2**62, None, 0, 1, 2],
        "open": [True, False, None, True, True, False],
        "day": [date(2024, 1, 2), None, None, *[date(999, 12, 31)] * 3],
        "when": [datetime(2024, 1, 2, 3, 4, 5, 6), *[None] * 5],
    }
)


def cells_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.CSV.gz", "a.parquet", "a"])
@pytest.mark.parametrize("columns", [FRAME.columns, ["when"]])
def test_round_trip(tmp_path, name, columns):
    write_table(FRAME[columns], tmp_path / name)
    assert_frame_equal(read_table(tmp_path / name), FRAME[columns], check_exact=True)


def test_formula_guard(tmp_path):
    risky = ["=1+1", "+A1", "-1+2", "@SUM(A1)", "\t=1", " =1", "-x"]
    safe = ["-1", "-1.5e-3", "-1,5", "+2", "-5%", "-", "a=b"]
    frame = pl.DataFrame({"=h": risky, "safe": safe})
    write_table(frame, tmp_path / "a.csv")
    guarded = [["'" + text, other] for text, other in [frame.columns, *frame.rows()]]
    assert cells_of(tmp_path / "a.csv") == guarded
    write_table(frame, tmp_path / "a.csv", formula_guard=False)
    assert cells_of(tmp_path / "a.csv") == [frame.columns, *map(list, frame.rows())]


def test_categories_are_guarded_too(tmp_path):
    write_table(pl.Series("a", ["=1"], pl.Categorical).to_frame(), tmp_path / "a.csv")
    assert cells_of(tmp_path / "a.csv") == [["a"], ["'=1"]]


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(28, "No space left on device")

    (tmp_path / "a.csv").write_text("old")
    monkeypatch.setattr(pl.DataFrame, "write_csv", fail)
    with pytest.raises(InputError, match="No space"):
        write_table(FRAME, tmp_path / "a.csv")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.csv", "old")]


def test_a_suffix_that_would_mislead_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.parquet"):
        write_table(FRAME, tmp_path / "a.xlsx")
