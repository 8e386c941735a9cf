"""nadekit classify"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nadekit._cli.flags import FormulaGuard, Seed, TableOutput, reads_files
from nadekit._cli.messages import say
from nadekit._errors import CellError, counted, listing

if TYPE_CHECKING:
    from nadekit._cli.training_data import TrainingData
    from nadekit._files.common.request import ReadOptions
    from nadekit._files.table import FileTable
    from nadekit._typing import Array

# More classes than this, each on under two rows on average, are IDs or measurements.
_MOST_RARE_CLASSES = 20


@reads_files
def classify(
    train: Annotated[
        str, Argument(metavar="TRAIN", help="The rows to learn from, in any format that fit reads.")
    ],
    target: Annotated[
        str, Option(metavar="COL", help="The class column. Rows where it is blank only pretrain.")
    ],
    test: Annotated[str, Option(metavar="DATA", help="The rows to classify.")],
    output: TableOutput = None,
    seed: Seed = None,
    ignore: list[str] | None = Option(
        None, metavar="COL", help="Do not predict from a column. Repeatable."
    ),
    kind: list[str] | None = Option(None, metavar="COL=KIND", help="As for fit. Repeatable."),
    formula_guard: FormulaGuard = True,
    *,
    reading: "ReadOptions",
) -> None:
    """Predict one column from the others.

    It adds predicted and probability columns to DATA.
    """
    import polars as pl

    from nadekit import NADEClassifier
    from nadekit._cli import tables
    from nadekit._cli.training_data import declared_kinds, read_training_data
    from nadekit._files.common.names import find_column
    from nadekit._files.common.source import open_source
    from nadekit._files.reading import TEST_ARRAYS, read_file
    from nadekit._reading import known_table

    output = tables.check_table_output(output, train, test)
    if test != "-" and not Path(test).expanduser().exists():
        open_source(test)  # A wrong name should not cost a fit.
    kinds = declared_kinds(kind or [], ignore or []) | {target: "categorical"}
    data = read_training_data(train, reading, kinds=kinds)
    source = data.train.table
    target = find_column(target, source.names, source.origin)
    key = target if isinstance(source.values, pl.DataFrame) else source.names.index(target)
    model = NADEClassifier(kinds=data.kinds | {key: "ignore"}, random_state=seed)
    _fit(model, data, target)

    known = replace(known_table(model), spelling=source.spelling)
    table = read_file(test, reading, known=known, preferred_arrays=TEST_ARRAYS)
    with tables.locating(table):
        probabilities = model.predict_proba(table.for_model(known))
    predicted = model.classes_[probabilities.argmax(axis=1)]
    added = {"predicted": pl.Series(predicted.tolist()), "probability": probabilities.max(axis=1)}
    tables.write_beside(table, added, output, formula_guard)
    for own, name in table.matched.items():
        if name == key:
            _report_error(table, own, predicted, model.classes_)


def _fit(model: Any, data: "TrainingData", target: str) -> None:
    import numpy as np

    table, values = data.train.table, data.train.values
    column = table.frame[target]
    column = column.fill_nan(None) if column.dtype.is_float() else column
    labelled, unlabelled = (np.flatnonzero(it) for it in (column.is_not_null(), column.is_null()))
    n_classes = column.drop_nulls().n_unique()
    if n_classes < 2 or n_classes > max(len(labelled) / 2, _MOST_RARE_CLASSES):
        found = f"{counted(n_classes, 'distinct value')} in {counted(len(labelled), 'row')}"
        problem = f"--target has {found}. Choose a column of two or more recurring classes."
        raise table.origin.error(problem, None, target)
    spare = f", and {len(unlabelled):,} without a label" if len(unlabelled) else ""
    say(f"Learning from {counted(len(labelled), 'labelled row')}{spare}.")
    try:
        extra = values[unlabelled] if len(unlabelled) else None
        model.fit(values[labelled], column[labelled].to_numpy(), X_unlabeled=extra)
    except CellError as error:
        error.row = (unlabelled if error.argument == "X_unlabeled" else labelled)[error.row]
        error.column = target if error.argument == "y" else error.column
        raise table.locate(error) from None
    say(f"The classes are {listing(map(str, model.classes_), 8)}.")


def _report_error(table: "FileTable", name: str, predicted: "Array", classes: "Array") -> None:
    """Compare with the labels that the classified file has."""
    import polars as pl

    column = table.frame[name]
    column = column.fill_nan(None) if column.dtype.is_float() else column
    is_filled = column.is_not_null()
    text = (column if table.cells is None else table.cells[name]).filter(is_filled)
    text = text.cast(pl.String).str.strip_chars()
    if classes.dtype.kind in "OU":
        truth, classes = text, pl.Series(classes.tolist()).str.strip_chars().to_numpy()
        predicted = pl.Series(predicted.tolist()).str.strip_chars().to_numpy()
    else:
        truth = column.filter(is_filled).cast(pl.Float64, strict=False).fill_null(float("nan"))
    if not len(truth):
        return
    known = set(classes.tolist())
    if strangers := {shown for shown, it in zip(text, truth, strict=True) if it not in known}:
        news = f"training had no class {listing(sorted(strangers))}. Such rows count as errors."
        table.origin.warn(news, None, name)
    n_wrong = int((truth.to_numpy() != predicted[is_filled.to_numpy()]).sum())
    say(f"Error rate: {n_wrong / len(truth):.2%} ({n_wrong:,} of {counted(len(truth), 'row')}).")
