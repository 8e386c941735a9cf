"""Files that a release wrote must give the same answers for ever. Never write these again.

Each model has a Parquet file beside it, of synthetic rows and the `log_prob` that it gave them.
"""

import datetime as dt
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from networks import reference_terms
from scipy.special import logsumexp

import nadekit
from nadekit._cli import main
from nadekit._format.container import FORMAT_VERSION

FOLDER = Path(__file__).parents[1] / "fixtures"
FILES = sorted(FOLDER.glob("format-*.nade"))


def test_every_format_has_a_fixture():
    assert {int(path.name.split("-")[1]) for path in FILES} == set(range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_an_old_file_gives_its_old_scores(path, tmp_path):
    model, rows = nadekit.load(path), pl.read_parquet(path.with_suffix(".parquet"))
    expected = rows.drop_in_place("log_prob")
    np.testing.assert_allclose(model.score_samples(rows), expected, rtol=1e-5)
    assert model.sample(3).schema == rows.schema
    assert model.history_
    model.save(tmp_path / "again")
    np.testing.assert_allclose(nadekit.load(tmp_path / "again").score_samples(rows), expected, 1e-5)

    if isinstance(model, nadekit.NADE | nadekit.NADEEnsemble | nadekit.FVSBN):
        cells, mixture = model._encode(rows).take(), model._model.mixture
        joint = [reference_terms(chain, *cells).sum(axis=1) for chain in mixture.components]
        truth = logsumexp(joint, axis=0, b=mixture.weights[:, None]) + mixture.within(*cells)
        np.testing.assert_allclose(truth, expected, rtol=1e-5)


@pytest.mark.parametrize("path", sorted(FOLDER.parent.rglob("*.nade")), ids=lambda path: path.stem)
def test_info_describes_every_kind_of_model(path, capsys):
    with pytest.raises(SystemExit) as stop:
        main(["info", str(path)])
    assert not stop.value.code
    assert type(nadekit.load(path)).__name__ in capsys.readouterr().out


def test_a_stored_spelling_is_read_and_written(command, tmp_path):
    path = FOLDER / "format-2-nade-spelling.nade"
    (tmp_path / "a.csv").write_text("shop,price,day,at,took\na,2.500,01/02/2024,9:30,29:00\n")
    with pytest.warns(nadekit.DataWarning, match="is read as 2500"):
        row = nadekit.read_table("a.csv", like=nadekit.load(path)).row(0)
    assert row == ("a", 2500, dt.date(2024, 2, 1), dt.time(9, 30), dt.timedelta(hours=29))
    line = command(f"sample {path} -n 1").out.splitlines(keepends=True)[1]
    assert re.fullmatch(r"[ab];\d+,\d\d;\d\d/\d\d/2024;\d\d:\d\d;\d\d:\d\d\r\n", line)
