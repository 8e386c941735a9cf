"""Run the methods of `table_methods.py`, each in its own process, and keep what they return."""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

_IN_OUR_ENVIRONMENT = ("NADE", "IterativeImputer", "mode and median")


@dataclass
class Trial:
    folder: Path

    @property
    def result(self):
        return pl.read_parquet(self.folder / "result.parquet").cast({pl.Categorical: pl.String})

    @property
    def megabytes(self):
        """The process's peak memory, imports included."""
        return json.loads((self.folder / "seconds.json").read_text())["peak"] / 1024

    def seconds(self, stage, clock="wall"):
        return json.loads((self.folder / "seconds.json").read_text())[stage][clock]


def read_options(description, methods, tables):
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--seeds", type=int, nargs="+", default=[0, 1, 2])
    add("--methods", nargs="+", choices=methods, default=methods)
    add("--tables", nargs="+", choices=tables, default=tables)
    add("--results", type=Path, default="results/benchmarks", help="finished trials are reused")
    add("--again", action="store_true", help="rerun finished trials, as a timing needs")
    add("--peers", default=sys.executable, help="a Python that has PyOD, miceforest and SDV")
    add("--argn", default=sys.executable, help="a Python that has mostlyai-engine")
    return parser.parse_args()


def run(options, method, table, seed, *frames):
    trial = Trial(options.results / f"{method}-{table}-{seed}".replace(" ", "_"))
    if (trial.folder / "seconds.json").exists() and not options.again:
        return trial
    python = options.argn if method == "TabularARGN" else options.peers
    python = sys.executable if method.startswith(_IN_OUR_ENVIRONMENT) else python
    trial.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        inputs = [Path(scratch, f"{number}.parquet") for number in range(len(frames))]
        for frame, path in zip(frames, inputs, strict=True):
            frame.write_parquet(path)
        # -P keeps this folder off the path, where tables.py would stand in for PyTables.
        command = [python, "-P", Path(__file__).with_name("table_methods.py"), method, str(seed)]
        done = subprocess.run([*command, trial.folder, *inputs], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{method} failed on {table}:\n{done.stderr}")
    return trial


def summary(values, digits=3):
    """The mean over seeds, and their standard deviation."""
    if np.isnan(values).all():
        return ""
    spread = f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{spread}"
