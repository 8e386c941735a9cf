import csv
import io
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from nadekit._cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))

    @property
    def scores(self):
        return [float(row["log_prob"]) for row in self.rows]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in a scratch folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        result = Result(stop.value.code or 0, *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def fit(run):
    def fit(data, *flags, status=0):
        quick = ("--hidden", 8, "--max-epochs", 2, "--seed", 0)
        return run("fit", data, "-o", "model.nade", *quick, *flags, status=status)

    return fit


@pytest.fixture
def bits(tmp_path):
    """Four binary columns, saved as bits.npy and as bits.csv with a header."""
    array = (np.random.default_rng(0).random((60, 4)) < 0.3).astype(np.uint8)
    np.save(tmp_path / "bits.npy", array)
    pl.DataFrame(array, schema=list("abcd")).write_csv(tmp_path / "bits.csv")
    return array


@pytest.fixture
def shops(tmp_path):
    """A mixed table, saved as shops.csv."""
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "ShopId": rng.permutation(1000)[:80],
            "owner": [f"owner {number}" for number in range(80)],
            "code": rng.choice(["007", "1", "=A1"], 80),
            "[bold]size": [f"{size:.2f}" for size in rng.normal(0, 5, 80)],
            "staff": rng.choice(["1", "2", "7", "?"], 80),
            "open": rng.choice(["Yes", "No"], 80),
        }
    )
    frame.write_csv(tmp_path / "shops.csv")
    return frame
