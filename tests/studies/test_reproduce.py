import shutil

import numpy as np
import polars as pl
import pytest

from nadekit import NADE, BernoulliMixture
from nadekit._studies import workspace
from nadekit._studies.papers import real_tables
from nadekit._studies.papers.variants import saturated_share
from nadekit._studies.workspace import Workspace

FIRST_TABLE = {
    "benchmarks": ("details", 7),
    "mnist": ("toy", 3),
    "orders": ("orders", 1),
    "tying": ("tying", 2),
    "saturation": ("saturation", 3),
    "pruning": ("pruning", 7),
    "capacity": ("capacity", 1),
}


@pytest.mark.parametrize("study", FIRST_TABLE)
def test_each_study_writes_a_report_a_table_and_a_figure(command, toy, tmp_path, study):
    report = command(f"reproduce {study} --dataset toy --quick --no-download").out
    folder, (table, n_rows) = tmp_path / "results" / f"{study}-quick", FIRST_TABLE[study]
    assert (folder / "report.md").read_text(encoding="utf-8") == report
    assert "mean nothing" in report
    assert len(pl.read_csv(folder / f"{table}.csv")) == n_rows
    assert list(folder.glob("*.png"))


def test_the_study_of_tied_gaussians_reads_the_tables_that_it_finds(command, toy, tmp_path):
    rng, folder = np.random.default_rng(0), tmp_path / "data" / "tables"
    folder.mkdir()
    wine = pl.DataFrame(rng.normal(5, 2, (100, 4)), ["acidity", "sugar", "alcohol", "quality"])
    wine.write_csv(folder / "winequality-red.csv", separator=";")
    report = command("reproduce tying-numbers --quick").out
    assert "parkinsons was not run" in report
    table = pl.read_csv(tmp_path / "results" / "tying-numbers-quick" / "sigmoid.csv")
    # Tying frees the rows of V of six shares and six means, in each of three columns.
    assert table["parameters"].diff()[1] == -3 * 12 * 128
    data = real_tables.load("red_wine")
    assert [len(data[it]) for it in ("train", "valid", "test")] == [70, 10, 20]
    np.testing.assert_allclose(data.train.std(axis=0), 1)
    assert "Use one of red_wine" in command("reproduce tying-numbers --dataset dna", status=2).err


def test_the_family_has_one_table_and_pictures(command, toy, tmp_path):
    pytest.importorskip("torch")
    command("reproduce family --dataset toy --quick --no-download")
    folder = tmp_path / "results" / "family-quick"
    table = pl.read_csv(folder / "toy.csv")
    assert len(table) == 5
    assert (table["training minutes"] > 0).all()
    assert table["published"].is_null().all()  # They are MNIST's.
    assert {it.stem for it in folder.glob("*.png")} == {"toy-samples", "toy-fills"}

    command("reproduce steps --dataset toy --quick --no-download")
    table = pl.read_csv(tmp_path / "results" / "steps-quick" / "steps.csv")
    assert (table["k"].to_list(), table["parameters"].n_unique()) == ([1, 5], 1)


def test_a_stopped_study_resumes_without_refitting(command, toy, monkeypatch):
    fits, timed_fit = [], workspace.timed_fit

    def fit_but_stop_at_the_second(model, data):
        fits.append(model.random_state)
        if len(fits) == 2:
            raise KeyboardInterrupt
        return timed_fit(model, data)

    monkeypatch.setattr(workspace, "timed_fit", fit_but_stop_at_the_second)
    line = "reproduce orders --dataset toy --quick --no-download"
    command(line, status=130)
    assert command(line).out == command(line).out
    assert fits == [0, 1, 1, 0, 1]  # Two random orders, then two seeds of the natural one.


def test_the_cache_notices_new_settings_new_data_and_damage(toy, tmp_path):
    def nll(**settings):
        work = Workspace(tmp_path / "results", "test", download=False)
        model = BernoulliMixture(random_state=0, **settings)
        return work.trial(model, *work.datasets(["toy"])).test_nll

    first = nll()
    assert nll(n_components=1) > first + 0.5
    for path in (tmp_path / "results" / "cache").iterdir():
        path.write_bytes(path.read_bytes()[:50])
    assert nll() == first
    np.savez(tmp_path / "data" / "toy.npz", **toy | {"test": toy["test"] ^ [1, 0, 0, 0]})
    assert nll() > first + 0.5


def test_the_cache_notices_a_new_recipe_but_not_new_wording(tmp_path, monkeypatch):
    package = tmp_path / "nadekit"
    shutil.copytree(workspace._PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(workspace, "_PACKAGE", package)

    def answer_after_changing(file):
        assert (package / file).is_file()
        with (package / file).open("a", encoding="utf-8") as source:
            source.write("CHANGED = True\n")
        return Workspace(tmp_path, "test").cached("step", lambda: {"file": file})["file"]

    for file in ("_cli/commands/fit.py", "plots/__init__.py", "_report/page.py"):
        assert answer_after_changing(file) == "_cli/commands/fit.py"
    for file in ("_fitting/config.py", "_rows.py", "_format/container.py", "datasets/_loading.py"):
        assert answer_after_changing(file) == file

    (package / "plots").rename(package / "figures")
    with pytest.raises(FileNotFoundError, match="no source in plots"):
        Workspace(tmp_path, "test")


def test_a_missing_data_set_is_reported_as_not_run(command, toy):
    ran = command("reproduce orders --dataset toy --dataset rcv1 --quick --no-download")
    assert "rcv1 was not run" in ran.out
    assert "by hand" in command("reproduce orders --no-download", status=2).err


def test_studies_are_listed_and_a_wrong_name_is_explained(command):
    assert all(study in command("reproduce").out for study in FIRST_TABLE)
    assert "Use one of benchmarks" in command("reproduce nothing", status=2).err


def test_saturation_counts_the_units_near_0_or_1(toy):
    model = NADE(n_hidden=2, direct=False, rescale=True, max_epochs=1).fit(toy["train"])
    W, alpha = np.array([[2.0, 0]] * 4), np.array([1, 1, 1, 0.1])
    model._network.set_weights(W=W, c=np.zeros(2), alpha=alpha)
    assert list(saturated_share(model, np.ones((3, 4)))) == [0, 0, 0.5, 0]
