"""A large sparse file stays sparse, and gives the model and the answers that it would if dense."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import nadekit
from nadekit._files.common import chunks, origin
from nadekit._rows import Rows


def write(name, n_rows, width=24, most=1, seed=0):
    rng = np.random.default_rng(seed)
    cells = (rng.random((n_rows, width)) < 0.08) * rng.integers(1, most + 1, (n_rows, width))
    cells[0, -1] = 1
    dump_svmlight_file(cells, rng.integers(1, 4, n_rows), f"{name}.svm", zero_based=False)
    sparse.save_npz(f"{name}.npz", sparse.coo_array(cells))


@pytest.mark.parametrize(
    ("line", "most"),
    [
        ("a.svm", 1),
        ("a.svm", 9),
        ("a.npz", 1),
        ("a.npz --ignore 3 --valid b.npz", 1),
        ("a.npz --ignore 3 --model fvsbn", 1),
        ("a.svm --valid narrow.svm --weight label --ignore feature_2", 1),
        ("a.svm --kind label=categorical --valid b.svm", 1),
        ("a.svm --model fvsbn --valid b.svm", 1),
    ],
)
def test_the_model_is_the_same(command, monkeypatch, line, most):
    write("a", 300, most=most)
    write("b", 200, seed=1)
    write("narrow", 200, 20, seed=2)
    fit, data = f"fit {line} --max-epochs 2 --seed 0 -q", line.split()[0]
    notes = command(f"{fit} -o dense").err
    command(f"score dense {data} -o dense.csv")
    monkeypatch.setattr(chunks, "WHOLE_BYTES", 10_000)
    monkeypatch.setattr(origin, "MAX_FILE_CELLS", 1000)  # The whole table would be refused.
    assert command(f"{fit} -o sparse").err == notes
    command(f"score sparse {data} -o sparse.csv")
    assert pl.read_csv("sparse.csv").equals(pl.read_csv("dense.csv"))
    one, other = nadekit.load("dense"), nadekit.load("sparse")
    np.testing.assert_equal(*(it._schema.to_dict()["columns"] for it in (one, other)))
    losses = ([it["validation_nll"] for it in model.history_] for model in (one, other))
    np.testing.assert_allclose(*losses, rtol=1e-6)
    drawn = [command(f"sample {it} -n 5 --seed 0").out for it in ("dense", "sparse")]
    assert drawn[0] == drawn[1]


def test_a_bad_cell_is_named_by_its_line(command, monkeypatch):
    monkeypatch.setattr(chunks, "WHOLE_BYTES", 1000)
    with open("a.svm", "w") as file:  # noqa: PTH123
        file.write("# A comment.\n" + "1 30:1\n" * 200 + "1 7:2\n")
    assert "line 202, column 'feature_7'" in command("fit a.svm --model fvsbn -o model", 2).err
    Path("b.svm").write_text("1 30:1\n1 7:1\n" * 100)
    ran = command("fit b.svm --valid a.svm --model fvsbn -o model", 2)
    assert "a.svm, line 202, column 'feature_7'" in ran.err


def test_indices_out_of_range_are_refused(command):
    parts = {"data": [1], "indices": [9], "indptr": [0, 1], "shape": [1, 3], "format": b"csr"}
    np.savez("a.npz", **parts)
    assert "not a readable" in command("fit a.npz -o model", 2).err


def test_a_fit_makes_only_a_few_rows_dense_at_a_time(monkeypatch):
    sizes, dense = [], Rows._dense

    def measured(self, index):
        sizes.append(len(found := dense(self, index)))
        return found

    monkeypatch.setattr(Rows, "_dense", measured)
    monkeypatch.setattr("nadekit._rows._CELLS_OF_A_SLICE", 640)
    X = sparse.csr_array(np.random.default_rng(0).random((500, 20)) < 0.1)
    nadekit.NADE(n_hidden=4, batch_size=32, max_epochs=1).fit(X, X_val=X[:10])
    assert max(sizes) == 32
