"""Whether samples keep what people notice: daily cycles, durations, precision and correlations."""

import argparse
import warnings

import numpy as np
import polars as pl
from table_trials import summary
from tables import real_table
from timing import print_header, print_row

from nadekit import NADE

N_ROWS = 20_000
MEASUREMENTS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


def sampled(frame, seed):
    with warnings.catch_warnings(action="ignore"):  # About the columns that are left out.
        return NADE(random_state=seed).fit(frame).sample(N_ROWS, random_state=seed)


def total_variation(real, drawn, values):
    p, q = (np.bincount(it.select(values).to_series(), minlength=24) for it in (real, drawn))
    return np.abs(p / p.sum() - q / q.sum()).sum() / 2


def share_of_multiples(column, step):
    steps = column.drop_nulls().to_numpy() / step
    return np.mean(np.abs(steps - steps.round()) < 1e-9)


def correlation_error(real, drawn):
    first, second = (
        np.corrcoef(it[MEASUREMENTS].drop_nulls().to_numpy().T) for it in (real, drawn)
    )
    return np.abs(first - second)[np.triu_indices(len(MEASUREMENTS), 1)].mean()


def taxis(seed):
    real = real_table("taxis")
    drawn, pickup = sampled(real, seed), pl.col("pickup").dt
    yield "total variation of the pickups' hours", total_variation(real, drawn, pickup.hour())
    yield "total variation of their weekdays", total_variation(real, drawn, pickup.weekday())
    correlation = pl.corr((pl.col("dropoff") - pl.col("pickup")).dt.total_seconds(), "distance")
    for name, rows in ("real", real), ("sampled", drawn):
        yield f"correlation of duration and distance, {name}", rows.select(correlation).item()
    shares = [share_of_multiples(drawn[name], 0.01) for name in ("fare", "tip", "distance")]
    yield "fares, tips and distances in whole hundredths", min(shares)
    for name, rows in ("real", real), ("sampled", drawn):
        yield f"fares in half dollars, {name}", share_of_multiples(rows["fare"], 0.5)


def titanic(seed):
    real = real_table("titanic")
    for name, rows in ("real", real), ("sampled", sampled(real, seed)):
        yield f"whole ages, {name}", share_of_multiples(rows["Age"], 1)


def penguins(seed):
    real = real_table("penguins")
    drawn = sampled(real, seed)
    yield "error of the six correlations", correlation_error(real, drawn)
    for name in real["species"].unique().sort():
        own = (it.filter(species=name) for it in (real, drawn))
        yield (
            f"the same, among the {(real['species'] == name).sum()} {name}",
            correlation_error(*own),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    seeds = parser.parse_args().seeds
    print_header("Table", "Figure", "Value")
    for table in taxis, titanic, penguins:
        by_seed = [dict(table(seed)) for seed in seeds]
        for name in by_seed[0]:
            print_row(table.__name__, name, summary([it[name] for it in by_seed]))
