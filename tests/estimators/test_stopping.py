"""Which epoch's parameters the training loop keeps."""

import numpy as np
import pytest

from nadekit import NADE
from nadekit._networks.objective import Likelihood


@pytest.mark.parametrize(("n_rows", "kept_epoch"), [(400, 3), (1200, 2)])
def test_a_small_table_keeps_later_weights_that_are_nearly_as_good(n_rows, kept_epoch, monkeypatch):
    losses, seen = [9.0, 5.0, 5.1, 8.0], []

    def validation_loss(self, parameters):
        seen.append(parameters.copy())
        return losses[len(seen) - 1]

    monkeypatch.setattr(Likelihood, "validation_loss", validation_loss)
    X = np.random.default_rng(0).normal(size=(n_rows, 2))
    model = NADE(n_hidden=4, max_epochs=len(losses), random_state=0).fit(X)
    assert not np.array_equal(seen[1], seen[2])
    np.testing.assert_array_equal(model._network.parameters, seen[kept_epoch - 1])
