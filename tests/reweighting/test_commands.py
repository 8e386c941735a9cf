"""nadekit features."""

import io

import numpy as np
import polars as pl
from sklearn.frozen import FrozenEstimator

from nadekit import FVSBN, NADE, RBM, ReweightedFeatures


def table_in(text):
    return pl.read_csv(io.StringIO(text), infer_schema=False)


def test_features_are_the_models_own(command, parcels):
    frame = parcels[0][:100]
    frame.write_csv("parcels.csv")
    command("fit parcels.csv -o any.nade --hidden 3 --max-epochs 1")
    assert "--order natural" in command("features any.nade parcels.csv --reweight", 2)[1]

    nade = NADE(n_hidden=3, order="natural", max_epochs=9, learning_rate=0.1, random_state=0)
    reweighted = ReweightedFeatures(FrozenEstimator(nade.fit(frame))).fit(frame)
    nade.save("plain.nade")
    reweighted.save("reweighted.nade")
    assert not np.allclose(nade.transform(frame), reweighted.transform(frame), atol=0.01)
    for line, model in {
        "plain.nade parcels.csv": nade,
        "plain.nade parcels.csv --reweight": reweighted,
        "reweighted.nade parcels.csv": reweighted,
    }.items():
        written = table_in(command(f"features {line}")[0])
        assert written.columns == [*frame.columns, "feature_0", "feature_1", "feature_2"]
        np.testing.assert_allclose(written[:, 5:].cast(float), model.transform(frame), atol=1e-6)
    assert "activation=sigmoid" in command("features plain.nade parcels.csv --reweight")[1]
    assert "'=rail" in written["route"]


def test_features_of_other_models(command, bits):
    np.save("bits.npy", bits[0])
    RBM(n_hidden=2, max_epochs=1).fit(bits[0]).save("rbm.nade")
    FVSBN(max_epochs=1).fit(bits[0]).save("fvsbn.nade")
    assert table_in(command("features rbm.nade bits.npy")[0]).shape == (400, 23)
    assert "applies to a NADE" in command("features rbm.nade bits.npy --reweight", 2)[1]
    assert "cannot give features" in command("features fvsbn.nade bits.npy", 2)[1]
