"""NADEImputer beside miceforest and IterativeImputer, with cells hidden at random.

Every method sees only the table with its holes. Numeric errors are in standard deviations of
their column. Each figure is a mean over columns.
"""

import warnings
from functools import partial

import numpy as np
import polars as pl
from table_trials import read_options, run, summary
from tables import census, data_path, real_table
from timing import print_header, print_row

import nadekit

OURS = "NADEImputer"
METHODS = [
    *(OURS, "miceforest", "miceforest, no mean matching"),
    *("IterativeImputer", "IterativeImputer, extra trees", "mode and median"),
]
N_DRAWS, N_INTERVALS = 199, 2500


def mushroom():
    """Less the one column that is constant."""
    frame = pl.read_csv(
        data_path("tables/agaricus-lepiota.data"), has_header=False, infer_schema=False
    )
    return frame.select(column for column in frame if column.n_unique() > 1)


def titanic():
    """Less the ID, name, ticket and cabin. Cells that are blank in the file are not judged."""
    frame = real_table("titanic")
    labels = pl.col("Survived", "Pclass").cast(pl.String)
    return frame.drop("PassengerId", "Name", "Ticket", "Cabin").with_columns(labels)


def numeric_columns(name):
    return real_table(name).select(pl.selectors.numeric())


TABLES = {"census": lambda: census()[0], "mushroom": mushroom, "titanic": titanic}
TABLES |= {name: partial(numeric_columns, name) for name in ("california", "letter")}
HIDDEN_SHARES = dict.fromkeys(TABLES, 0.2) | {"california": 0.3, "letter": 0.3}


def with_holes(truth, share, seed):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        column.clone().scatter(np.flatnonzero(rng.random(len(truth)) < share), None)
        for column in truth
    )


def is_hidden(truth, holed, name):
    return holed[name].is_null() & truth[name].is_not_null()


def errors(truth, holed, filled):
    """Accuracy in the label columns; mean absolute and root mean square error in the others."""
    right, absolute, square = [], [], []
    for column in truth:
        hidden = is_hidden(truth, holed, column.name)
        wanted, given = (it.filter(hidden).to_numpy() for it in (column, filled[column.name]))
        if column.dtype.is_numeric():
            error = (given - wanted) / column.std()
            absolute.append(np.abs(error).mean())
            square.append(np.sqrt((error**2).mean()))
        else:
            right.append((given == wanted).mean())
    return [np.mean(figures) if figures else np.nan for figures in (right, absolute, square)]


def coverage(model, truth, holed, name, seed):
    """How often a hidden number's randomised probability integral transform is in [.05, .95].

    Its rank among the model's draws, with ties broken at random, gives that transform.
    """
    rows = is_hidden(truth, holed, name).arg_true().head(N_INTERVALS)
    rng = np.random.default_rng(seed)
    with warnings.catch_warnings(action="ignore"):  # That the conditionals are estimates.
        draws = model.conditional(holed[rows], name).sample(N_DRAWS, random_state=rng)
    wanted = truth[name].gather(rows).to_numpy()[:, None]
    below, tied = (draws < wanted).sum(axis=1), (draws == wanted).sum(axis=1)
    transform = (below + rng.random(len(below)) * (tied + 1)) / (N_DRAWS + 1)
    return (np.abs(transform - 0.5) <= 0.45).mean()


def intervals(options, truth, cases):
    names = [column.name for column in truth if column.dtype.is_numeric()]
    shares = []
    for seed, holed in cases.items():
        model = nadekit.load(run(options, OURS, "census", seed, holed).folder / "model.nade").nade_
        shares.append([100 * coverage(model, truth, holed, name, seed) for name in names])
    print_header("census", *names)
    print_row("in the 90% interval, %", *(summary(column, 1) for column in np.transpose(shares)))


if __name__ == "__main__":
    options = read_options(__doc__, METHODS, list(TABLES))
    for table in options.tables:
        truth = TABLES[table]()
        cases = {seed: with_holes(truth, HIDDEN_SHARES[table], seed) for seed in options.seeds}
        print_header(table, "accuracy", "MAE", "RMSE", "seconds", "CPU seconds")
        for method in options.methods:
            trials = [run(options, method, table, *case) for case in cases.items()]
            pairs = zip(cases.values(), trials, strict=True)
            figures = np.transpose([errors(truth, holed, trial.result) for holed, trial in pairs])
            times = [[trial.seconds("fill", it) for trial in trials] for it in ("wall", "cpu")]
            print_row(method, *map(summary, figures), *(summary(it, 1) for it in times))
        print()
        if table == "census" and OURS in options.methods and not options.again:
            intervals(options, truth, cases)
            print()
