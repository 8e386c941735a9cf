"""Queries take what users really pass, or say what to pass instead."""

import numpy as np
import polars as pl
import pytest

from nadekit import NADE, DataWarning, InputError, NADEImputer

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
PEOPLE = pl.DataFrame(
    {
        "age": RNG.integers(17, 91, 200),
        "sex": RNG.choice(["Female", "Male"], 200),
        "income": RNG.choice(["high", "low"], 200),
        "comment": ["late", "early", None, None, None] * 40,
        "height": [None, *RNG.normal(170, 9, 199).round(1)],
    }
)


@pytest.fixture(scope="module")
def model():
    return NADE(n_hidden=8, max_epochs=2, random_state=0, kinds={"height": "ignore"}).fit(PEOPLE)


@pytest.mark.parametrize("value", [">60", "20-30", range(60, 90), [60, 61], slice(60, None)])
def test_a_range_in_given_gets_the_right_remedy(model, value):
    with pytest.raises(InputError, match=r"one value for each column. For a range") as caught:
        model.sample(given={"age": value})
    assert "categorical" not in str(caught.value)


def test_a_condition_outside_the_training_range_gets_a_warning(model):
    with pytest.warns(
        DataWarning, match=r"150 is outside the training range of column 'age' .17 to 90"
    ):
        assert model.sample(given={"age": 150})["age"][0] == 150


@pytest.mark.parametrize(
    "X", [{"sex": "Female"}, {"sex": ["Female"]}, pl.DataFrame({"sex": ["Female"]})]
)
def test_columns_left_out_of_a_conditional_are_summed_out(X):
    table = PEOPLE.select("sex", "income", "comment")
    model = NADE(n_hidden=8, max_epochs=2, random_state=0).fit(table)
    every = table.unique().filter(sex="Female")
    joint = (
        every.with_columns(p=np.exp(model.score_samples(every))).group_by("income").agg(pl.sum("p"))
    )
    truth = joint.sort("income")["p"].to_numpy()
    # The rest is the small share of labels that training never saw.
    found = model.conditional(X, "income").probabilities
    np.testing.assert_allclose(found, [truth / truth.sum()], atol=2e-3)


@pytest.mark.parametrize("X", [{"sexx": "Male"}, pl.DataFrame({"age": [30], "sexx": ["Male"]})])
def test_a_misspelt_column_is_not_left_out(model, X):
    with pytest.raises(InputError, match="Did you mean 'sex"):
        model.conditional(X, "income")


def test_impute_warns_of_a_column_that_is_mostly_blank_and_can_leave_it():
    model = NADE(n_hidden=8, max_epochs=2, random_state=0).fit(PEOPLE)
    with pytest.warns(DataWarning, match="'comment' is mostly blank, and is filled in 120 of 200"):
        assert not model.impute(PEOPLE)["comment"].has_nulls()
    imputer = NADEImputer(NADE(max_epochs=1), columns=["height"])
    for filled in model.impute(PEOPLE, columns=["height"]), imputer.fit_transform(PEOPLE):
        assert filled.drop("height").equals(PEOPLE.drop("height"))
        assert not filled["height"].has_nulls()


def test_the_command_counts_and_marks_its_fills(command):
    PEOPLE.write_csv("in.csv")
    command("fit in.csv -o m --max-epochs 1")
    said = command("impute m in.csv").err
    assert "note: column 'comment' is blank in 120 of 200 rows" in said
    assert "Filled 121 blanks in 2 columns: 120 in 'comment', 1 in 'height'." in said
    said = command("impute m in.csv --columns height,age --mark -o out.csv").err
    assert said == "Filled 1 blank in 1 column: 1 in 'height'.\n"
    filled = pl.read_csv("out.csv")
    assert filled.columns == [*PEOPLE.columns, "height_filled", "age_filled"]
    assert filled["comment"].equals(PEOPLE["comment"])
    assert filled["height_filled"].to_list() == PEOPLE["height"].is_null().to_list()
    assert "no column 'hieght'" in command("impute m in.csv --columns hieght", status=2).err
