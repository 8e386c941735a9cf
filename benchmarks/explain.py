"""Seconds a row of `explain`, and how often its short list of a wide table's cells is right."""

import json
import os
import subprocess
import sys
import time
import warnings

import numpy as np
import polars as pl
from tables import real_table
from timing import environments, print_header, print_row

from nadekit import NADE

N_WIDE_ROWS = 10


def mixed_table(n_rows, n_columns):
    """Ten hidden factors and noise. Every other column is cut into five labels."""
    rng, labels = np.random.default_rng(0), np.array(list("abcde"))
    z = rng.normal(size=(n_rows, 10)) @ rng.normal(size=(10, n_columns)) / 2
    z += rng.normal(size=z.shape)
    cut = labels[np.digitize(z, [-2, -0.7, 0.7, 2])]
    return pl.DataFrame(
        {f"c{at}": (z.round(2) if at % 2 else cut)[:, at] for at in range(n_columns)}
    )


def seconds_a_row(model, rows):
    model.explain(rows[:1], top=3)
    started = time.perf_counter()
    model.explain(rows, top=3)
    return (time.perf_counter() - started) / len(rows)


def agreement(model, rows):
    """The shares of the exact list's first cells, and of all its cells, that are listed."""
    found = model.explain(rows, top=3)
    exact = model.explain(rows, top=rows.width).filter(pl.col("rank") <= 3)
    kept = exact.join(found, ["row", "column"], "semi")
    return [(kept["rank"] == 1).sum() / len(rows), len(kept) / len(exact)]


def with_a_wrong_cell(rows):
    """In each row, one of its five largest numbers gets the opposite sign."""
    rng, numbers = np.random.default_rng(0), rows.select(pl.col(pl.Float64))
    x = numbers.to_numpy().copy()
    x[
        np.arange(len(x)), np.argsort(np.abs(x))[np.arange(len(x)), rng.integers(-5, 0, len(x))]
    ] *= -1
    return rows.with_columns(pl.DataFrame(x, numbers.columns))


def measure(checks_agreement):
    warnings.simplefilter("ignore")
    hotel = real_table("hotel_bookings").sample(20_000, shuffle=True, seed=0)
    wide, found = mixed_table(3000, 500), {}
    for name, X, n_rows in (
        ("hotel_bookings", hotel, 200),
        ("500 mixed columns", wide, N_WIDE_ROWS),
    ):
        model = NADE(max_epochs=10, random_state=0).fit(X[n_rows:])
        found[name] = seconds_a_row(model, X[:n_rows])
    rows = wide[:N_WIDE_ROWS]
    shares = [agreement(model, it) for it in (rows, with_a_wrong_cell(rows)) if checks_agreement]
    print(json.dumps([found, shares]))


def main():
    results = []
    for number, environment in enumerate(environments(__doc__)):
        command, marked = [sys.executable, __file__], environment | {"MEASURE": str(number)}
        results.append(json.loads(subprocess.check_output(command, env=marked)))
    (own, shares), *others = results
    print_header("Seconds a row", "Now", *["Earlier", "Times as fast"] * len(others))
    for name, now in own.items():
        earlier = [
            text for it, _ in others for text in (f"{it[name]:.4f}", f"{it[name] / now:.1f}")
        ]
        print_row(name, f"{now:.4f}", *earlier)
    print()
    print_header("Rows of the wide table", "First cell found", "First three found")
    for name, pair in zip(("Ordinary", "With one wrong number"), shares, strict=True):
        print_row(name, *(f"{share:.0%}" for share in pair))


if __name__ == "__main__":
    measure(os.environ["MEASURE"] == "0") if "MEASURE" in os.environ else main()
