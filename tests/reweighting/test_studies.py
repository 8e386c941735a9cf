"""The reweighting and classification studies, on a small stand-in for dna."""

import numpy as np
import polars as pl
import pytest

from nadekit._studies.papers import classification, wang, wang_protocol
from nadekit._studies.papers.wang_arms import (
    EXCLUDED,
    FOUND,
    INCONCLUSIVE,
    Arm,
    best_on_test,
    verdict,
)
from nadekit._studies.papers.wang_protocol import FINE_TUNED, FROM_NADE, NONE, Protocol
from nadekit._studies.papers.wang_published import ERRORS, SWEEPS
from nadekit._studies.workspace import Workspace
from nadekit._tasks.reweighting import PAPER_SETTINGS
from nadekit.datasets import _fetching
from nadekit.datasets._catalogue import CATALOGUE, Entry
from nadekit.datasets._parsing import Shape

GAINS = [{"gain": 0.5}, {"gain": 2}]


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
        ("features", "table-2", 1, 0),
        ("other-classifiers", "table-5", 1, 0),
        ("initialisation", "table-8", 1, 0),
        ("schemes", "schemes", 1, 0),
        ("sweeps", "table-9-dna", 15, 2),
        ("classifier", "errors", 1, 0),
        ("few-labels", "few-labels", 1, 1),
    ],
)
def test_each_study_writes_its_results(
    command, tmp_path, study, table, n_rows, n_figures, monkeypatch
):
    monkeypatch.setattr(wang, "GRID", wang.GRID[:3])
    command(f"reproduce {study} --dataset dna --quick --no-download")
    folder = tmp_path / "results" / f"{study}-quick"
    assert len(pl.read_csv(folder / f"{table}.csv")) == n_rows
    assert len(list(folder.glob("*.png"))) == n_figures


def stand_in_protocol(tmp_path, **options):
    work = Workspace(tmp_path / "results", "test", quick=True, download=False)
    return Protocol(work, *work.datasets(["dna"]), **options)


def arm_of(mistakes):
    return Arm({}, None, 0.0, 0.0, mistakes)


def test_arms_are_chosen_and_tuned_on_validation_rows_and_then_remembered(tmp_path, monkeypatch):
    runs = []

    def run(self, classifier, variant, value, source, seed):
        """The better it validates, the worse it tests. Only a gain of 2 prefers the rate 0.03."""
        runs.append((variant.get("gain"), value, seed))
        error = abs(value - (0.03 if variant.get("gain") == 2 else 0.01)) + 0.5 / variant.get(
            "gain", 1
        )
        return {"error": error, "loss": 0.0, "wrong": np.arange(40) > 40 * error, "is_cut": False}

    monkeypatch.setattr(Protocol, "_run", run)
    for _ in range(2):
        protocol = stand_in_protocol(tmp_path)
        plain, best = protocol.tuned(FINE_TUNED, {}), protocol.best(FINE_TUNED, GAINS)
        assert (plain.value, best.variant, best.value) == (0.01, {"gain": 2}, 0.03)
        assert best.percent > plain.percent
        # For each seed: four rates for the plain arm and for the best, and one for the other.
        assert len(runs) == len(set(runs)) == 2 * (4 + 4 + 1)
    # No reweighting is not a candidate, even where it would win.
    assert protocol.best(FINE_TUNED, GAINS[:1]).variant == GAINS[0]


def test_a_large_set_chooses_on_one_seed_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(wang_protocol, "_SEARCH_WORK", 0)
    protocol = stand_in_protocol(tmp_path, max_rows=(30, None, None))
    assert [len(it.mistakes) for it in protocol.grid(FINE_TUNED, GAINS)] == [1, 1]
    assert len(protocol.best(FINE_TUNED, GAINS).mistakes) == 2
    assert protocol.caps(FROM_NADE).split("; ") == [
        *("30 train rows", "settings chosen on one seed"),
        *("SGD rate 0.0005 not tried", "2 of 2 NADEs cut at 2 epochs"),
    ]


def test_a_network_stops_early_on_separable_classes(tmp_path):
    work = Workspace(tmp_path / "results", "test", download=False)
    (data,) = work.datasets(["dna"])
    data.valid, data.valid_y = data.train, data.train_y
    protocol = Protocol(work, data)
    assert protocol.arm(FINE_TUNED, {}, 0.03, NONE, seeds=[0]).valid_error == 0
    assert protocol.caps() == "none"


def test_the_grid_has_each_reweighting_of_the_papers_tables_once():
    settings = [tuple(it.values()) for it in wang.GRID]
    # Tables 6 and 9 have 10 and 14. Tables 7 and 10 share nine, of which those tables have two.
    assert len(settings) == len(set(settings)) == 10 + 14 + 9 - 2
    assert set(PAPER_SETTINGS) <= set(settings)


def test_the_paired_margin_covers_rows_and_seeds():
    none, alike, unlike = np.zeros((3, 3, 100), bool)
    alike[:, :10] = True
    unlike[1, :10] = unlike[2, 10:30] = True
    # t(99) times 3.015 over rows alone; then 0.1 +- t(2) times 5.77 over seeds, and 3.04 over rows.
    assert str(arm_of(alike).minus(arm_of(none))) == "+10.00 ± 5.98"
    assert str(arm_of(none).minus(arm_of(unlike))) == "-10.00 ± 25.03"
    assert str(arm_of(alike).minus(arm_of(alike))) == "+0.00 ± 3.00"


@pytest.mark.parametrize(
    ("n_plain", "n_reweighted", "published", "expected"),
    [
        (100, 80, -5.0, FOUND),  # -2.00 +- 0.87
        (100, 98, -1.0, EXCLUDED),  # -0.20 +- 0.30
        (100, 98, -0.4, INCONCLUSIVE),
        (100, 120, -0.1, EXCLUDED),
        (0, 0, -1.0, INCONCLUSIVE),  # There is no error to remove.
    ],
)
def test_the_verdict_follows_the_interval(n_plain, n_reweighted, published, expected):
    plain, reweighted = (np.tile(np.arange(1000) < n, (5, 1)) for n in (n_plain, n_reweighted))
    assert verdict(arm_of(reweighted), arm_of(plain), published) == expected


def test_choosing_on_test_rows_takes_each_seeds_least_error():
    plain, first, second = (np.arange(10) < np.c_[it] for it in ([5, 5, 9], [2, 6], [7, 4]))
    assert best_on_test([arm_of(first), arm_of(second)], arm_of(plain)) == pytest.approx(-20)


def test_the_papers_headlines_are_the_minima_of_its_sweeps():
    assert ERRORS[2]["ocr_letters"][1] == min(SWEEPS[7].values())
    assert ERRORS[8]["web"][1] == min(SWEEPS[9].values())
