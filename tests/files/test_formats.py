"""Formats other than delimited text."""

import gzip
import io
import zipfile
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
import scipy.sparse
import xlsxwriter
from polars.testing import assert_frame_equal

from nadekit import read_table
from nadekit._errors import InputError

BITS = np.array([[0, 1, 1], [1, 0, 0]], dtype=np.uint8)
ARFF = """% A comment
@RELATION shops
@attribute 'shop name' string
@attribute size NUMERIC
@attribute grade {1, 2, 'a, b'}
@attribute opened date "yyyy-MM-dd"
@data
'it\\'s', 1.5, 'a, b', 2024-01-31
% Another
plain,?,2,?
{0 sparse, 3 2024-02-01}
"""


def test_parquet_keeps_its_dtypes(tmp_path):
    frame = pl.DataFrame({"code": ["1", "NA"], "size": pl.Series([1, 2], dtype=pl.Float32)})
    frame.write_parquet(tmp_path / "no suffix")
    assert_frame_equal(read_table(tmp_path / "no suffix"), frame)


def test_workbook(tmp_path, read):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("Shops")
        sheet.write("B2", "Report")
        sheet.write_row("B4", ["code", "size", "open", "day", "when"])
        sheet.write_row("B5", ["007", 1.234e-12, True, date(2024, 2, 1), datetime(2024, 2, 1, 9)])
        sheet.write_row("B6", ["12", 1 / 3, False, date(2024, 3, 4), "NA"])
        book.add_worksheet("Other").write_column("A1", ["n", 1.234, 2.345])
    table = read(path)
    assert table.frame.rows() == [
        ("007", 1.234e-12, True, date(2024, 2, 1), datetime(2024, 2, 1, 9)),
        ("12", 1 / 3, False, date(2024, 3, 4), None),
    ]
    assert table.lines.tolist() == [5, 6]
    assert "book.xlsx:Other" in table.notes
    assert read_table(f"{path}:Other")["n"].to_list() == [1.234, 2.345]
    with pytest.raises(InputError, match="no sheet 'x'"):
        read_table(f"{path}:x")
    with pytest.raises(InputError, match="empty"):
        read_table(f"{path}:Empty")


@pytest.mark.parametrize(
    "array", [BITS, np.asfortranarray(BITS), BITS.astype(">f8"), BITS > 0, BITS.reshape(2, 3, 1)]
)
def test_npy(tmp_path, read, array):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(read(tmp_path / "a.npy").frame.to_numpy(), BITS)


def test_npz_prefers_train_and_lets_the_user_pick(tmp_path, read):
    path = tmp_path / "a.npz"
    np.savez(path, test=1 - BITS, train=BITS, train_y=[0, 1])
    table = read(path)
    np.testing.assert_array_equal(table.values, BITS)
    assert "reading 'train' of 3 arrays" in table.notes
    np.testing.assert_array_equal(read_table(f"{path}:test").to_numpy(), 1 - BITS)
    np.savez(path, a=BITS, b=BITS)
    with pytest.raises(InputError, match=r"'a', 'b'.*a\.npz:a"):
        read_table(path)


def test_scipy_sparse_npz(tmp_path):
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.csr_array(BITS))
    np.testing.assert_array_equal(read_table(tmp_path / "a.npz").to_numpy(), BITS)


def test_pickles_are_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, 1], dtype=object))
    with pytest.raises(InputError, match="Python objects"):
        read_table(tmp_path / "a.npy")


@pytest.mark.parametrize("suffix", ["npy", "npz", "parquet", "xlsx"])
def test_a_truncated_file_gets_a_plain_error(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    frame = pl.DataFrame(BITS)
    writers = {"parquet": frame.write_parquet, "xlsx": frame.write_excel}
    writers |= {"npy": lambda p: np.save(p, BITS), "npz": lambda p: np.savez(p, BITS)}
    writers[suffix](path)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(InputError, match="not a readable"):
        read_table(path)


def test_libsvm_is_known_by_its_content(read):
    table = read("-1 \n+1 1:1 3:0.5 # note\n\n-1 2:1\n", "a1a")
    assert table.frame.columns == ["label", "feature_1", "feature_2", "feature_3"]
    assert table.frame.rows() == [(-1, 0, 0, 0), (1, 1, 0, 0.5), (-1, 0, 1, 0)]
    assert table.lines.tolist() == [1, 2, 4]


@pytest.mark.parametrize(
    ("content", "message"),
    [("1 1:1\n1 3:1 2:1\n", "line 2: '1 3:1 2:1'"), ("1 1:1 900000000:1\n", "over the limit")],
)
def test_libsvm_refusals(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, "a1a")


def test_amat(read):
    table = read(gzip.compress(b"#size: 2 3\n 0.0e+00  1 1\n1 0 0\n"), "a.amat.gz")
    np.testing.assert_array_equal(table.values, BITS)
    assert table.lines.tolist() == [2, 3]
    with pytest.raises(InputError, match="line 3: 2 cells"):
        read("0 1 2\n1 0 0\n1 1\n0 0 0\n", "a.amat")


def test_arff(read):
    table = read(ARFF, "shops")
    assert table.frame.columns == ["shop name", "size", "grade", "opened"]
    assert table.frame.rows() == [
        ("it's", 1.5, "a, b", date(2024, 1, 31)),
        ("plain", None, "2", None),
        ("sparse", 0, "1", date(2024, 2, 1)),
    ]
    assert (table.kinds["grade"], table.lines.tolist()) == ("categorical", [8, 10, 11])
    with pytest.raises(InputError, match="line 12: 2 cells for 4 attributes"):
        read(ARFF + "a,1\n")


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"a,b\n1,2\n")))
    assert read_table("-").to_dicts() == [{"a": 1, "b": 2}]


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*nothing\.csv"):
        read_table(tmp_path / "nothing.csv")


def test_an_opendocument_sheet(read, tmp_path):
    """The library cannot list its merged cells, and refuses to be asked."""
    cell = '<table:table-cell office:value-type="string" office:string-value="{}"/>'
    rows = "".join(f"<table:table-row>{cell.format(it)}</table:table-row>" for it in "xab")
    with zipfile.ZipFile(path := tmp_path / "book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="s">{rows}</table:table>')
    assert read(path, format="xlsx", header=True).frame["x"].to_list() == ["a", "b"]
