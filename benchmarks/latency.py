"""Milliseconds to score or fill one census row, from a model file, in each kind of container."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from imputation import with_holes
from tables import census
from timing import print_header, print_row

import nadekit

N_ROWS = 300
CONTAINERS = {
    "Polars": lambda row: row,
    "pandas": lambda row: row.to_pandas(),
    "list": lambda row: row.rows(),
}


def milliseconds(method, rows):
    """The median and the 95th percentile over rows, each of which is seen once."""
    method(rows[0])
    times = []
    for row in rows[1:]:
        started = time.perf_counter()
        method(row)
        times.append(1000 * (time.perf_counter() - started))
    return " / ".join(f"{it:.2f}" for it in np.quantile(times, [0.5, 0.95]))


if __name__ == "__main__":
    train, test = census()
    with tempfile.TemporaryDirectory() as folder:
        # Training for longer changes the weights, but not the work of using them.
        nadekit.NADE(max_epochs=2, random_state=0).fit(train).save(Path(folder, "census.nade"))
        model = nadekit.load(Path(folder, "census.nade"))
    whole = test.head(N_ROWS + 1)
    place = pl.int_range(pl.len()) % whole.width
    one_blank = whole.select(
        pl.when(place != it).then(name) for it, name in enumerate(whole.columns)
    )
    jobs = {
        "score_samples": (model.score_samples, whole),
        "impute, one blank": (model.impute, one_blank),
        "impute, 20% blank": (model.impute, with_holes(whole, 0.2, 0)),
    }
    print_header("ms, median / 95th percentile", *CONTAINERS)
    with warnings.catch_warnings(action="ignore"):
        for job, (method, frame) in jobs.items():
            by_container = [list(map(it, frame.iter_slices(1))) for it in CONTAINERS.values()]
            print_row(job, *(milliseconds(method, rows) for rows in by_container))
