"""One value of a kind that training never saw does not stop a batch."""

import re

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from nadekit import NADE, DataWarning, NADEClassifier, NADEOutlierDetector

RNG = np.random.default_rng(0)
ROWS = np.c_[RNG.integers(2, size=200), RNG.integers(9, size=200), RNG.integers(2, size=200)]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pl.DataFrame])
@pytest.mark.parametrize("odd", [[3, 1, 0], [0, 1.5, 0]])
def test_the_detector_ranks_it_as_the_oddest(container, odd):
    detector = NADEOutlierDetector(NADE(max_epochs=3), random_state=0).fit(container(ROWS))
    batch = np.vstack([ROWS[:20], [0, 10**6, 0], odd])
    with pytest.warns(DataWarning, match="training never saw, in 1 of 22 rows") as caught:
        scores = detector.score_samples(container(batch))
    assert len(caught) == 1
    assert scores.argmin() == 21
    assert scores[21] < detector.offset_
    np.testing.assert_allclose(scores[:20], detector.score_samples(container(ROWS[:20])), 1e-5)


@pytest.mark.parametrize("odd", [2, "two"])
def test_the_classifier_takes_it_as_unknown(odd):
    model = NADEClassifier(n_hidden=8, max_epochs=3, generative=True, random_state=0)
    model.fit(ROWS, ROWS[:, 2])
    with pytest.warns(DataWarning, match="training never saw, in 1 of 2 rows") as caught:
        found = model.predict_proba([[odd, 4, 1], [0, 4, 1]])
    assert len(caught) == 1
    with pytest.warns(DataWarning, match="had no blanks"):
        np.testing.assert_array_equal(found, model.predict_proba([[None, 4, 1], [0, 4, 1]]))


@pytest.mark.parametrize(("words", "odd"), [("01", "2"), (("no", "yes"), "maybe")])
def test_classify_answers_every_row(command, words, odd):
    pl.DataFrame({"a": [words[it] for it in ROWS[:, 0]], "y": ROWS[:, 2]}).write_csv("train.csv")
    pl.DataFrame({"a": [*words, odd]}).write_csv("test.csv")
    result = command("classify train.csv --target y --test test.csv")
    assert len(result.out.splitlines()) == 4
    assert re.search(f"note: .*column 'a'.*{odd}", result.err)
