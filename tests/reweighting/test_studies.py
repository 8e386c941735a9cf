"""The reweighting and classification studies, on a small stand-in for dna."""

import numpy as np
import polars as pl
import pytest

from nadekit._studies.papers import classification, wang
from nadekit._studies.papers.wang_protocol import CAPPED, FINE_TUNED, PAPER, Arm, Protocol
from nadekit._studies.papers.wang_published import ERRORS, SWEEPS
from nadekit._studies.workspace import Workspace
from nadekit.datasets import _fetching
from nadekit.datasets._catalogue import CATALOGUE, Entry
from nadekit.datasets._parsing import Shape


@pytest.fixture(autouse=True)
def stand_in(bits, tmp_path, monkeypatch):
    splits = {}
    for index, split in enumerate(("train", "valid", "test")):
        splits[split], splits[f"{split}_y"] = (it[40 * index :][:40] for it in bits)
    (tmp_path / "data").mkdir()
    np.savez(tmp_path / "data" / "dna.npz", **splits)
    monkeypatch.setenv("NADEKIT_DATA", str(tmp_path / "data"))
    monkeypatch.setitem(CATALOGUE, "dna", Entry(Shape(21, 40, 40, 40), ()))
    monkeypatch.setattr(_fetching, "cache_folder", lambda name: tmp_path / "downloads" / name)
    monkeypatch.setattr(classification, "_N_DRAWS", 2)
    monkeypatch.setattr(classification, "_LABEL_COUNTS", (30,))
    monkeypatch.setattr(classification, "_MAX_BOOSTED_COLUMNS", 20)
    for table in (4, 5):
        monkeypatch.setattr(wang._OTHERS[table][0], "n_estimators", 2)


@pytest.mark.parametrize(
    ("study", "table", "n_rows", "n_figures"),
    [
        ("features", "table-2", 2, 0),
        ("other-classifiers", "table-5", 2, 0),
        ("initialisation", "table-8", 2, 0),
        ("schemes", "schemes", 1, 0),
        ("sweeps", "table-9-dna", 15, 2),
        ("classifier", "errors", 1, 0),
        ("few-labels", "few-labels", 1, 1),
    ],
)
def test_each_study_writes_its_results(command, tmp_path, study, table, n_rows, n_figures):
    command(f"reproduce {study} --dataset dna --quick --no-download")
    folder = tmp_path / "results" / f"{study}-quick"
    assert len(pl.read_csv(folder / f"{table}.csv")) == n_rows
    assert len(list(folder.glob("*.png"))) == n_figures


def test_an_arm_is_chosen_by_validation_error_and_then_remembered(tmp_path, monkeypatch):
    work = Workspace(tmp_path / "results", "test", download=False)
    protocol, fits = Protocol(work, *work.datasets(["dna"]), CAPPED), []

    def fit(judge, source, variant, seed):
        fits.append(variant)
        return lambda split: protocol.data[f"{split}_y"] + (split != variant["right on"])

    monkeypatch.setattr(protocol, "_fit", fit)
    variants = [{"right on": "test"}, {"right on": "valid"}]
    for _ in range(2):
        arm = protocol.arm(FINE_TUNED, PAPER, variants)
        assert (arm.chosen, arm.percent, len(fits)) == (variants[1], 100, 4)


def test_the_paired_margin_covers_rows_and_seeds():
    none, alike, unlike = np.zeros((3, 3, 100), bool)
    alike[:, :10] = True
    unlike[1, :10] = unlike[2, 10:30] = True
    # t(99) times 3.015 over rows alone; then 0.1 +- t(2) times 5.77 over seeds, and 3.04 over rows.
    assert Arm(alike, {}).minus(Arm(none, {})) == "+10.00 ± 5.98"
    assert Arm(none, {}).minus(Arm(unlike, {})) == "-10.00 ± 25.03"


def test_the_papers_headlines_are_the_minima_of_its_sweeps():
    assert ERRORS[2]["ocr_letters"][1] == min(SWEEPS[7].values())
    assert ERRORS[8]["web"][1] == min(SWEEPS[9].values())
