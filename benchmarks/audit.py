"""NADECleaner on tables with known errors, on tables that we corrupt, and on untouched ones."""

import argparse
import resource
import string
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
import polars as pl
from tables import data_path
from timing import print_header, print_row

from nadekit import NADE, NADECleaner, read_table

DIRTY = ["hospital", "flights", "beers", "rayyan"]
FILES = {"taxis": "taxis.csv.gz", "diamonds": "diamonds.csv.gz", "titanic": "titanic.csv"}
FILES |= {"penguins": "penguins.csv", "wine": "winequality-red.csv"}
FILES |= {"california": "california.csv.gz"}


def dirty_and_clean(name):
    """As text, and without the first column, which numbers the rows."""
    paths = (data_path(f"errors/{name}/{it}.csv.gz") for it in ("dirty", "clean"))
    dirty, clean = (pl.read_csv(it, infer_schema=False)[:, 1:] for it in paths)
    return dirty, clean.rename(dict(zip(clean.columns, dirty.columns, strict=True)))


def typo(text, rng):
    at, letter = rng.integers(len(text)), rng.choice(list(string.ascii_lowercase))
    before, own, after = text[:at], text[at], text[at + 1 :]
    edits = [letter + after, letter + own + after, after, after[:1] + own + after[1:]]
    return before + edits[rng.integers(4)] or letter


def corrupted(clean, rng, share=0.01):
    """That share of the cells changed, and each cell's kind of error or "".

    A label gets a typo or another row's value. A number gets another row's value, a slipped
    decimal point, another unit or a placeholder. A date gets another row's value.
    """
    columns, kinds = [], np.full(clean.shape, "", object)
    for at, column in enumerate(clean):
        cells, others = column.to_list(), column.drop_nulls()
        choices = ["swap", *["typo"] * (column.dtype == pl.String)]
        choices += ["decimal", "unit", "placeholder"] * column.dtype.is_numeric()
        for row in np.flatnonzero(rng.random(len(cells)) < share).tolist():
            old, kind = cells[row], rng.choice(choices)
            if old is None:
                continue
            if kind == "swap":
                new = others[int(rng.integers(len(others)))]
            elif kind == "typo":
                new = typo(old, rng)
            elif kind == "placeholder":
                new = float(rng.choice([9999, -999, -1]))
            else:
                factors = [10, 100, 0.1, 0.01] if kind == "decimal" else [1000, 2.54, 1 / 2.2046]
                new = round(old * float(rng.choice(factors)), 2 + 2 * (kind == "decimal"))
            cells[row] = round(new) if column.dtype.is_integer() else new
            kinds[row, at] = kind if cells[row] != old else ""
        columns.append(pl.Series(column.name, cells, column.dtype))
    return pl.DataFrame(columns), kinds


def cleaned(table, seed):
    """The repaired table, each cell's probability if it is flagged, and the CPU seconds."""
    cleaner, start = NADECleaner(NADE(n_jobs=1), random_state=seed), time.process_time()
    repaired, p = cleaner.fit_transform(table), np.zeros(table.shape)
    found = cleaner.findings_
    p[found["row"], [table.columns.index(it) for it in found["column"]]] = found["probability"]
    return repaired, p, f"{time.process_time() - start:.0f}"


def differing(one, two):
    return np.column_stack([a.ne_missing(b) for a, b in zip(one, two, strict=True)])


def f1(n_right, n_found, n_wrong):
    scores = n_right / max(n_found, 1), n_right / n_wrong, 2 * n_right / (n_found + n_wrong)
    return [f"{it:.3f}" for it in scores]


def known_errors(names, seed):
    print_header("Table", "Wrong cells", "Precision", "Recall", "F1", "Repair F1", "CPU s")
    for name in names:
        dirty, clean = dirty_and_clean(name)
        repaired, p, seconds = cleaned(dirty, seed)
        dirty, clean, repaired = (it.fill_null("") for it in (dirty, clean, repaired))
        wrong, changed = differing(dirty, clean), differing(dirty, repaired)
        mended = changed & ~differing(repaired, clean)
        found = f1((wrong & (p > 0)).sum(), (p > 0).sum(), wrong.sum())
        repairs = f1(mended.sum(), changed.sum(), wrong.sum())
        print_row(name, f"{wrong.sum():,}", *found, repairs[2], seconds)


def our_errors(names, seed):
    kinds = ["typo", "swap", "decimal", "unit", "placeholder"]
    titles = ["Above 0.9", "Precision", "Above 0.5", "Precision", "Recall", *kinds]
    print_header("Table", *titles, "Untouched: flagged", "CPU s")
    for name in names:
        with warnings.catch_warnings(action="ignore"):  # About titanic's ticket numbers.
            clean = read_table(data_path(f"tables/{FILES[name]}"))
        dirty, made = corrupted(clean, np.random.default_rng(seed))
        _, p, seconds = cleaned(dirty, seed)
        cells = []
        for flagged in p > 0.9, p > 0:
            cells += [f"{flagged.sum():,}", f"{(made != '')[flagged].mean():.3f}"]
        for wrong in made != "", *(made == it for it in kinds):
            cells.append(f"{(p[wrong] > 0).mean():.2f}" if wrong.any() else "")
        print_row(name, *cells, f"{(cleaned(clean, seed)[1] > 0).mean():.3%}", seconds)


def whole_command(names, seed):
    """The command on the hotel bookings, whose one gross error is a nightly rate of 5,400."""
    print_header("Table", "Findings", "Rank of the rate", "CPU s", "Peak MB")
    with tempfile.TemporaryDirectory() as folder:
        data, output = data_path(f"tables/{names[0]}.csv.gz"), f"{folder}/findings.csv"
        flags = ["-o", output, "--fixed", f"{folder}/fixed.csv", "--seed", str(seed)]
        subprocess.run([sys.executable, "-m", "nadekit", "audit", data, *flags], check=True)
        found = pl.read_csv(output, infer_schema=False)["column", "value"].rows()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    cost = f"{used.ru_utime + used.ru_stime:.0f}", used.ru_maxrss // 1024
    print_row(names[0], len(found), found.index(("adr", "5400")) + 1, *cost)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*DIRTY, *FILES, "hotel_bookings"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for study, known in (
        (known_errors, DIRTY),
        (our_errors, FILES),
        (whole_command, ["hotel_bookings"]),
    ):
        if chosen := [it for it in options.tables if it in known]:
            study(chosen, options.seed)
