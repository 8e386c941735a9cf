"""How the commands' CPU time and peak memory grow with ten times the rows or the columns.

Each runs with its defaults, so a fit stops when it has converged. What the command takes on a
table of 50 rows, which is mostly its start, is subtracted.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
from explain import mixed_table
from timing import measured, print_header, print_row

N_ROWS, N_COLUMNS = 3000, 6
OUTPUTS = {"fit": "model.nade", "synthesize": "drawn.csv", "audit": "findings.csv"}


def cost(command, n_rows, n_columns):
    """CPU seconds on one thread, which never waits for another, and megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        data, output = Path(folder, "data.csv"), Path(folder, OUTPUTS[command])
        mixed_table(n_rows, n_columns).write_csv(data)
        megabytes, seconds, _ = measured("-m", "nadekit", command, data, "-o", output, "--seed", 0)
    return np.array([seconds, megabytes])


def main():
    os.environ["OMP_NUM_THREADS"] = "1"
    sizes = [(N_ROWS, N_COLUMNS), (10 * N_ROWS, N_COLUMNS), (N_ROWS, 10 * N_COLUMNS)]
    titles = [f"{n_rows:,} by {n_columns}" for n_rows, n_columns in sizes]
    print_header("CPU seconds; MB", *titles, "Factors for rows", "Factors for columns")
    for command in OUTPUTS:
        cost(command, *sizes[0])  # Compiles the kernels.
        start = cost(command, 50, N_COLUMNS)
        base, *larger = (cost(command, *size) for size in sizes)
        factors = [(it - start) / (base - start) for it in larger]
        cells = [f"{seconds:.1f}; {megabytes:.0f}" for seconds, megabytes in (base, *larger)]
        print_row(f"`{command}`", *cells, *(f"{a:.1f}; {b:.1f}" for a, b in factors))


if __name__ == "__main__":
    main()
