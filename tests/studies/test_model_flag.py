"""Every model that `compare` tunes can also be fitted, scored and sampled on its own."""

import numpy as np
import polars as pl
import pytest

import nadekit
from nadekit._loading import density_model
from nadekit._studies.tuning import MODELS


@pytest.mark.parametrize("name", MODELS)
def test_fit_score_and_sample(command, toy, name):
    frame = pl.DataFrame(toy["train"], schema=list("abcd"))
    frame.write_csv("bits.csv")
    command(f"fit bits.csv --model {name} --max-epochs 2 -o model.nade")
    command("score model.nade bits.csv -o scored.csv")
    command("sample model.nade -n 5 -o drawn.csv")
    model = nadekit.load("model.nade")
    assert type(model) is density_model(name)
    scores = pl.read_csv("scored.csv")["log_prob"]
    np.testing.assert_allclose(scores, model.score_samples(frame), atol=1e-5)
    assert pl.read_csv("drawn.csv").shape == (5, 4)


def test_estimated_scores_get_their_own_heading(command):
    np.save("wide.npy", np.random.default_rng(0).integers(2, size=(30, 40)))
    command("fit wide.npy --model rbm --hidden 40 --max-epochs 1 --set n_temperatures=9 -o m.nade")
    ran = command("score m.nade wide.npy")
    assert ran.out.splitlines()[0].endswith(",log_prob_estimate")
    assert "estimates" in ran.err
