"""A model file with a valid checksum and impossible contents is refused at once."""

import tracemalloc
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest

import nadekit
from nadekit._format.container import ModelFileError, read_model, write_model

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1-nade-table.nade"
NETWORK = ("state", "networks", 0, "architecture")
NUMBER = ("state", "schema", "columns", "numeric")


@pytest.mark.parametrize(
    ("place", "value"),
    [
        *[
            ((*NETWORK, size), it)
            for size in ("n_components", "n_knots", "n_hidden")
            for it in (10**8, -1, 2.5)
        ],
        ((*NETWORK, "activation"), "x"),
        ((*NETWORK, "tied"), "no"),
        *[((*NETWORK, "ties_numbers"), it) for it in ("no", True)],
        (("state", "networks", 0, "parents"), np.ones((1, 1), bool)),
        *[((*NUMBER, "shape", name), 0) for name in ("width", "spread", "floor")],
        ((*NUMBER, "shape", "low"), 1e300),
        ((*NUMBER, "decimals"), 10**9),
        (("state", "schema", "missing"), "x"),
        (("state", "mixture_weights"), np.array([2.0])),
        (("settings",), []),
        (("settings", "activation"), "x"),
        (("settings", "n_jobs"), "x"),
    ],
)
def test_it_is_refused_without_taking_memory(tmp_path, place, value):
    tree = read_model(FIXTURE)
    columns = tree["state"]["schema"]["columns"]
    numeric = next(at for at, column in enumerate(columns) if column["shape"])
    *path, last = (numeric if key == "numeric" else key for key in place)
    reduce(getitem, path, tree)[last] = value
    write_model(tmp_path / "model", tree)
    nadekit.load(FIXTURE)
    tracemalloc.start()
    try:
        with pytest.raises(ModelFileError, match="damaged"):
            nadekit.load(tmp_path / "model")
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()
