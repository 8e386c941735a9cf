"""The public tables that the benchmarks use. NADEKIT_DATA names the folder that holds them."""

import json
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl

from nadekit import read_table

CENSUS_COLUMNS = (
    *("age", "workclass", "fnlwgt", "education", "education_num", "marital_status", "occupation"),
    *("relationship", "race", "sex", "gain", "loss", "hours", "country", "income"),
)


def data_path(name):
    path = Path(os.environ.get("NADEKIT_DATA", ".")) / name
    if not path.exists():
        sys.exit(f"{path} is missing. docs/results/setup.md says where to get it.")
    return path


def real_table(name):
    """A table such as taxis, as its file has it."""
    suffix = ".csv" if name in ("penguins", "titanic") else ".csv.gz"
    return read_table(data_path(f"tables/{name}{suffix}"), header=True)


def training_and_test(name):
    labels = json.loads(data_path(f"synthetic/{name}/info.json").read_text())["categorical"]
    for part in ("train", "test"):
        frame = read_table(data_path(f"synthetic/{name}/{part}.csv.gz"))
        yield frame.with_columns(pl.col(labels).cast(pl.String).fill_null("?"))


def census():
    """The UCI census table's training and test rows, with `?` as a category."""

    def read(name):
        with warnings.catch_warnings(action="ignore"):  # About the junk line and no header.
            frame = read_table(data_path(f"tables/{name}"))
        frame.columns = CENSUS_COLUMNS
        return frame.with_columns(pl.col(pl.String).fill_null("?").str.strip_suffix("."))

    return read("adult.data"), read("adult.test")


def binned_census():
    """The same, with five wide columns cut at sixteenths. All 15 are then read as categories."""
    splits = census()
    for name in ("age", "fnlwgt", "gain", "loss", "hours"):
        values = splits[0][name].to_numpy()
        edges = np.unique([0, *np.quantile(values[values > 0], np.arange(1, 16) / 16)])
        splits = [
            split.with_columns(pl.Series(name, np.searchsorted(edges, split[name].to_numpy())))
            for split in splits
        ]
    return splits
