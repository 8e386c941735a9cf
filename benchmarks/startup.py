"""Seconds from start to exit of the commands on a small table, before and after compiling."""

import subprocess
import sys
import tempfile
import time
from statistics import median

from tables import data_path
from timing import environments, print_header, print_row

N_RUNS = 5


def seconds(arguments, folder, environment):
    command = [sys.executable, "-m", "nadekit", *arguments]
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
    return time.perf_counter() - started


def timings(environment):
    table, found = data_path("tables/penguins.csv").resolve(), {}
    fit = ["fit", table, "-o", "model.nade", "--seed", "0"]
    sample = ["sample", "model.nade", "-n", "1000", "-o", "drawn.csv"]
    score = ["score", "model.nade", table, "-o", "scored.csv"]
    with tempfile.TemporaryDirectory() as folder:
        environment = environment | {"NUMBA_CACHE_DIR": folder, "NADEKIT_CACHE_DIR": folder}
        found["`fit`, then `sample`, with an empty cache"] = sum(
            seconds(it, folder, environment) for it in (fit, sample)
        )
        for it in (fit, sample, score):
            found[f"`{it[0]}`, later"] = median(
                seconds(it, folder, environment) for _ in range(N_RUNS)
            )
    return found


def main():
    own, *others = (timings(it) for it in environments(__doc__))
    print_header("Seconds", "Now", *["Earlier", "Ratio"] * len(others))
    for name, now in own.items():
        earlier = [text for it in others for text in (f"{it[name]:.2f}", f"{now / it[name]:.2f}")]
        print_row(name, f"{now:.2f}", *earlier)


if __name__ == "__main__":
    main()
