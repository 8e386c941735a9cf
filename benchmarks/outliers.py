"""NADEOutlierDetector beside PyOD's IForest, ECOD and KNN, on census rows with swapped cells."""

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, roc_auc_score
from table_trials import read_options, run, summary
from tables import census
from timing import print_header, print_row

OURS = "NADEOutlierDetector"
METHODS = [OURS, "IForest", "ECOD", "KNN"]
SWAPPED_SHARE = COMMON_SHARE = 0.01


def with_swaps(train, test, seed):
    """In 1% of rows, one cell gets another value that at least 1% of training rows have.

    Columns and values are drawn evenly. Returns the rows, and each one's swapped column or "".
    """
    rng = np.random.default_rng(seed)
    common = {}
    for column in train.iter_columns():
        values, counts = np.unique(column.to_numpy(), return_counts=True)
        common[column.name] = values[counts >= COMMON_SHARE * len(train)]
    cells, swapped = test.to_dict(as_series=False), np.full(len(test), "", object)
    for row in rng.choice(len(test), round(SWAPPED_SHARE * len(test)), replace=False):
        others = {name: values[values != cells[name][row]] for name, values in common.items()}
        swapped[row] = name = str(rng.choice([name for name in others if len(others[name])]))
        cells[name][row] = rng.choice(others[name].tolist()).item()
    return pl.DataFrame(cells), swapped


def swapped_cells(options):
    train, test = census()
    cases = {seed: with_swaps(train, test, seed) for seed in options.seeds}
    print_header("census with swaps", "average precision", "ROC AUC")
    for method in options.methods:
        found = [
            (run(options, method, "swaps", seed, train, rows).result, swapped)
            for seed, (rows, swapped) in cases.items()
        ]
        figures = [
            summary([metric(swapped != "", result["oddness"]) for result, swapped in found])
            for metric in (average_precision_score, roc_auc_score)
        ]
        print_row(method, *figures)
        if method == OURS:
            explained = explanations(found)
    if OURS in options.methods:
        print(f"\n{explained}\n")


def explanations(found):
    result, swapped = pl.concat(it[0] for it in found), np.concatenate([it[1] for it in found])
    flagged = result["flagged"].to_numpy()
    is_blamed = result.select("^blamed_.*$").to_numpy() == swapped[:, None]
    caught = is_blamed[flagged & (swapped != "")]
    return (
        f"Flagged {flagged[swapped == ''].mean():.2%} of untouched rows, and {len(caught)} of "
        f"{(swapped != '').sum()} swapped ones. Of those, the swapped cell is first in "
        f"{caught[:, 0].mean():.1%} and in the top three in {caught.any(axis=1).mean():.1%}."
    )


if __name__ == "__main__":
    swapped_cells(read_options(__doc__, METHODS, ["census"]))
