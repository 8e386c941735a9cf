"""Peak memory and time of the commands on 1 and 10 million census-like rows, and what sorting does.

The rows are drawn from a NADE of the census table. They take 2.5 GB in the temporary folder.

    python benchmarks/streaming.py [--rows 1000000 10000000] [--suffix csv] [--only memory|quality]
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import polars as pl
from tables import census
from timing import measured, print_header, print_row

import nadekit

run = partial(measured, "-m", "nadekit")


def census_model():
    rows = census()[0].with_columns(pl.col(pl.String).replace("?", None))  # As a file means it.
    return nadekit.NADE(order="natural", random_state=0).fit(rows)


def memory(folder, sizes, suffix, test):
    print_header("Command", "Rows", "Peak MB", "CPU s", "Wall s", "Test NLL", "Epochs")
    for n_rows in sizes:
        rows, model, out = (
            folder / f"rows.{suffix}",
            folder / "fitted.nade",
            folder / f"out.{suffix}",
        )
        for command in (
            ("sample", folder / "source.nade", "-n", n_rows, "--seed", 1, "-o", rows),
            ("fit", rows, "--seed", 0, "-o", model),
            ("score", model, rows, "-o", out),
        ):
            figures, outcome = [f"{figure:.0f}" for figure in run(*command)], ["", ""]
            if command[0] == "fit":
                fitted = nadekit.load(model)
                outcome = [f"{-fitted.score(test):.3f}", f"{fitted.history_[-1]['epoch']:.2f}"]
            print_row(command[0], f"{n_rows:,}", *figures, *outcome)


def quality(folder, source, n_rows, test):
    print_header(f"{n_rows:,} rows", "Test NLL")
    rows = source.sample(n_rows, random_state=1)
    print_row("In memory", f"{-nadekit.NADE(random_state=0).fit(rows).score(test):.3f}")
    for title, table in (("Streamed", rows), ("Streamed, sorted", rows.sort("education", "age"))):
        table.write_csv(folder / "rows.csv")
        run("fit", folder / "rows.csv", "--seed", 0, "-o", folder / "fitted.nade")
        print_row(title, f"{-nadekit.load(folder / 'fitted.nade').score(test):.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--suffix", choices=["csv", "parquet"], default="csv")
    parser.add_argument("--only", choices=["memory", "quality"])
    options = parser.parse_args()
    source = census_model()
    test = source.sample(100_000, random_state=2)
    with tempfile.TemporaryDirectory() as name:
        source.save(Path(name, "source.nade"))
        if options.only != "quality":
            memory(Path(name), options.rows, options.suffix, test)
        if options.only != "memory":
            quality(Path(name), source, options.rows[0], test)


if __name__ == "__main__":
    main()
