"""Seconds from start to exit of the commands on a small table, before and after compiling."""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

from tables import data_path
from timing import print_header, print_row

N_RUNS = 9


def seconds(arguments, folder, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    command = [sys.executable, "-m", "nadekit", *arguments]
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
    return time.perf_counter() - started


def main():
    table = data_path("tables/titanic.csv").resolve()
    print_header("Command", "First run", f"Median of {N_RUNS} later ones")
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        for arguments in (
            ["fit", table, "-o", "model.nade", "--seed", "0"],
            ["score", "model.nade", table, "-o", "scored.csv"],
            ["sample", "model.nade", "-n", "1000", "-o", "drawn.csv"],
        ):
            first, *later = (seconds(arguments, folder, cache) for _ in range(1 + N_RUNS))
            print_row(arguments[0], f"{first:.1f}", f"{median(later):.2f}")


if __name__ == "__main__":
    main()
