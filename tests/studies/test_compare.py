import io

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn.utils import Bunch

from nadekit import FVSBN, BernoulliMixture, plots
from nadekit._errors import InputError
from nadekit._studies.comparison import compact_rows, comparison_rows, split_rows
from nadekit._studies.trials import Trial
from nadekit._studies.tuning import Search

TWO_MODELS = "--model fvsbn --model mixture --no-tune"


def table(captured):
    return pl.read_csv(io.StringIO(captured.out))


def test_the_table_holds_paired_t_intervals_of_the_test_scores(command, toy):
    rows = table(command(f"compare toy {TWO_MODELS}"))
    models = {"fvsbn": FVSBN(random_state=0), "mixture": BernoulliMixture(random_state=0)}
    first, second = (
        models[name].fit(toy["train"], X_val=toy["valid"]).score_samples(toy["test"])
        for name in rows["model"]
    )
    low, high = stats.ttest_rel(first, second).confidence_interval()
    assert rows["valid_nll"].is_sorted()
    assert list(rows["test_nll"]) == pytest.approx([-first.mean(), -second.mean()])
    assert list(rows["difference"]) == pytest.approx([0, (low + high) / 2])
    assert list(rows["difference_margin_95"]) == pytest.approx([0, (high - low) / 2])


def test_an_archive_and_three_files_give_the_benchmarks_result(command, toy):
    for name, rows in toy.items():
        frame = pl.DataFrame(rows, schema=list("abcd")).with_columns(note=pl.lit("x"))
        frame.select(frame.columns[:: 1 if name == "train" else -1]).write_csv(f"{name}.csv")
    sources = ("toy", "data/toy.npz", "train.csv --valid valid.csv --test test.csv --ignore note")
    results = [list(table(command(f"compare {it} {TWO_MODELS}"))["test_nll"]) for it in sources]
    assert results[0] == results[1] == results[2]


def test_one_file_is_split_and_every_model_is_compared(command, toy, tmp_path):
    np.save("rows.npy", toy["train"])
    ran = command("compare rows.npy --no-tune -o out.csv --plot out.svg")
    assert "70 train, 10 valid, 20 test" in ran.err
    assert len(pl.read_csv("out.csv")) == 7
    assert "| rbforest" in ran.out
    assert "rbforest" in (tmp_path / "out.svg").read_text()


def test_splits_share_no_rows():
    parts = split_rows(np.arange(50), None, None, seed=0)
    assert sorted(np.concatenate(list(parts.values()))) == list(range(50))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("bad.csv", "bad.csv, line 3, column 'b'"),
        ("good.csv --test bad.csv", "bad.csv, line 3, column 'b'"),
        ("good.csv", "too few"),
        ("good.csv --model gan", "Choose from nade"),
        ("good.csv --plot out.txt", ".png"),
        ("toy --test good.csv", "fixed splits"),
    ],
)
def test_bad_input_is_explained(command, toy, tmp_path, flags, message):
    (tmp_path / "good.csv").write_text("a,b\n0,1\n1,0\n")
    (tmp_path / "bad.csv").write_text("a,b\n0,1\n1,2\n")
    assert message in command(f"compare {flags}", status=2).err


def test_the_search_chooses_on_validation_rows_and_estimates_are_labelled():
    def run(model):
        loss = abs(np.log(model.n_components / 32)) + abs(np.log(model.smoothing / 10))
        # The test rows prefer just the opposite.
        return Trial(model.get_params(), loss, np.full(3, loss), 1, 0.0, is_exact=False)

    search = Search("mixture", Bunch(train=np.zeros((9, 2))), run).tune()
    assert (search.best.settings["n_components"], search.best.settings["smoothing"]) == (32, 10)
    rows = comparison_rows({"mixture": search})
    assert rows[0]["score"] == "AIS estimate"
    assert compact_rows(rows)[0]["test NLL"].endswith("(AIS estimate)")
    assert "estimate" in search.best.nll_text


def test_plots_draw_what_they_are_given():
    first, second = Figure().subplots(2)
    scores = {"a": [-1.0, -3.0], "$b$": [-4.0, -6.0]}
    assert plots.comparison(scores, estimated=["a"], published={"a": 2.5}, ax=first) is first
    assert [label.get_text() for label in first.get_yticklabels()] == ["a (estimate)", r"\$b\$"]
    assert list(first.lines[0].get_xdata()) == [2, 5]
    assert list(first.lines[-1].get_xdata()) == [2.5]
    sheet = plots.image_grid(np.arange(8).reshape(2, 4), ax=second).images[0].get_array()
    assert sheet.tolist() == [[0, 1, None, 4, 5], [2, 3, None, 6, 7]]
    with pytest.raises(InputError, match="shape="):
        plots.image_grid(np.zeros((2, 5)), ax=second)
