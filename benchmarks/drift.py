"""How often the test of `nadekit drift` alarms on held-out batches, and finds a shuffled column.

Each model is tested with its summary of held-out rows, and without, as an older file would be.
"""

import argparse
import warnings

import numpy as np
import polars as pl
from tables import census, real_table
from timing import print_header, print_row

from nadekit import NADE
from nadekit._estimators import internal
from nadekit._frames.table import Table
from nadekit._tasks.drift import find_drift

BATCH_SIZE, MOST_TRAINING_ROWS = 500, 8000
TABLES = ["taxis", "diamonds", "census"]
# The columns that are all but independent of the others. Shuffling one changes nothing.
INDEPENDENT = {"census": ["fnlwgt"], "taxis": ["passengers"]}


def split(name, rng):
    table = pl.concat(census()) if name == "census" else real_table(name)
    table = table[rng.permutation(len(table))]
    n_train = min(len(table) // 2, MOST_TRAINING_ROWS)
    return table[:n_train], table[n_train:]


def named(model, reference, batch):
    rows = internal.schema_of(model).encode_leniently(Table(batch), "NADE")[0]
    return [it.column for it in find_drift(internal.model_of(model), reference, rows, 1)]


def trials(model, reference, held_out, columns, n_batches, rng):
    """The false alarms, and for each shuffled column in turn, the columns that are named."""
    n_alarms, outcomes = 0, []
    for number in range(n_batches):
        batch, column = held_out.sample(BATCH_SIZE, seed=number), columns[number % len(columns)]
        n_alarms += bool(named(model, reference, batch))
        shuffled = batch.with_columns(batch[column][rng.permutation(BATCH_SIZE)])
        outcomes.append((column, named(model, reference, shuffled)))
    return n_alarms, outcomes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--batches", type=int, default=100)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_header("Table", "Summary", "False alarms", "Named", "Named first", "Missed")
    for name in options.tables:
        rng = np.random.default_rng(0)
        train, held_out = split(name, rng)
        model = NADE(random_state=0).fit(train)
        columns = [it for it in train.columns if it not in INDEPENDENT.get(name, [])]
        for reference in internal.reference_of(model), None:
            n_alarms, found = trials(model, reference, held_out, columns, options.batches, rng)
            missed = [column for column, names in found if column not in names]
            n_first = sum(names[:1] == [column] for column, names in found)
            figures = map(str, (n_alarms, len(found) - len(missed), n_first))
            print_row(name, "yes" if reference else "no", *figures, ", ".join(sorted(set(missed))))
