"""nadekit classify"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nadekit._cli.flags import FormulaGuard, Seed, TableOutput, reads_files
from nadekit._cli.messages import say
from nadekit._errors import CellError, InputError, Setting, counted, listing

if TYPE_CHECKING:
    from nadekit._cli.training_data import TrainingData
    from nadekit._files.common.request import ReadOptions
    from nadekit._files.table import FileTable
    from nadekit._tasks.classifier.assessment import Assessment

# More classes than this, each on under two rows on average, are IDs or measurements.
_MOST_RARE_CLASSES = 20
_MOST_COLUMNS_SHOWN = 10

PerClass = Annotated[
    bool, Option("--per-class", help="Also add a probability_CLASS column for each class.")
]


@reads_files
def classify(
    train: Annotated[
        str, Argument(metavar="TRAIN", help="The rows to learn from, in any format that fit reads.")
    ],
    target: Annotated[
        str, Option(metavar="COL", help="The class column. Rows where it is blank only pretrain.")
    ],
    test: str | None = Option(None, metavar="DATA", help="Rows to classify, as predict does."),
    save: Path | None = Option(
        None, metavar="MODEL", readable=False, help="Keep the classifier, for nadekit predict."
    ),
    output: TableOutput = None,
    per_class: PerClass = False,
    seed: Seed = None,
    ignore: list[str] | None = Option(
        None, metavar="COL", help="Do not predict from a column. Repeatable."
    ),
    kind: list[str] | None = Option(None, metavar="COL=KIND", help="As for fit. Repeatable."),
    formula_guard: FormulaGuard = True,
    *,
    reading: "ReadOptions",
) -> None:
    """Learn to predict one column from the others.

    It shows the error rate, a confusion table and the columns that matter. With --test, it adds
    predicted and probability columns to DATA.
    """
    import polars as pl

    from nadekit import NADEClassifier
    from nadekit._cli import tables
    from nadekit._cli.predictions import Confusion, class_names, report_errors, write_predictions
    from nadekit._cli.training_data import declared_kinds, read_training_data
    from nadekit._files.common.names import find_column
    from nadekit._files.common.source import open_source

    if test is None and (output is not None or per_class):
        flag = "--per-class" if output is None else "-o"
        raise InputError(
            f"{flag} is for the predictions of --test DATA. Give that too, or keep the "
            "classifier with --save MODEL."
        )
    output = tables.check_table_output(output, train, test)
    if save is not None:
        tables.check_model_output(save, train, test, flag="--save")
        if output is not None and output.resolve() == save.resolve():
            raise InputError(f"-o and --save are both {save}. Choose two names.")
    if test is not None and test != "-" and not Path(test).expanduser().exists():
        open_source(test)  # A wrong name should not cost a fit.
    kinds = declared_kinds(kind or [], ignore or []) | {target: "categorical"}
    data = read_training_data(train, reading, kinds=kinds)
    source = data.train.table
    target = find_column(target, source.names, source.origin)
    key = target if isinstance(source.values, pl.DataFrame) else source.names.index(target)
    model = NADEClassifier(kinds=data.kinds | {key: "ignore"}, random_state=seed)
    found = _fit(model, data, target)
    if save is not None:
        model.save(save)
        say(f"Saved {save}.")

    if not (test and write_predictions(model, test, reading, output, per_class, formula_guard)):
        names = class_names(model)
        held_out = {(names[true], names[said]): n for (true, said), n in found.confusion.items()}
        if held_out:
            report_errors("Validation error", Confusion(held_out))
    _report_columns(found, source, target)


def _fit(model: Any, data: "TrainingData", target: str) -> "Assessment":
    import numpy as np

    from nadekit._cli.answers import noting
    from nadekit._cli.predictions import class_names
    from nadekit._cli.progress import working
    from nadekit._frames.table import with_spelling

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
    X, y = values[labelled], column[labelled]
    X = X if isinstance(X, np.ndarray) else with_spelling(X, table.spelling)
    try:
        extra = values[unlabelled] if len(unlabelled) else None
        with working("Learning"):
            model.fit(X, y, X_unlabeled=extra)
    except CellError as error:
        error.row = (unlabelled if error.argument == "X_unlabeled" else labelled)[error.row]
        error.column = target if error.argument == "y" else error.column
        raise table.locate(error) from None
    say(f"The classes are {listing(class_names(model), 8)}.")
    # The fit has given any warnings about these rows.
    with working("Finding the columns that matter"):
        assessment: Assessment = noting(model._assess, X, y)[0]  # noqa: SLF001
    return assessment


def _report_columns(found: "Assessment", table: "FileTable", target: str) -> None:
    from nadekit._cli.summary import show_table
    from nadekit._files.common.names import column_name

    if lines := [(column_name(it), f"{100 * rise:.1f}") for it, rise in found.importances.items()]:
        say("The columns that matter, by the points of validation error that shuffling each adds:")
        show_table(("column", "points"), lines[:_MOST_COLUMNS_SHOWN], stderr=True, justify="right")
    elif found.confusion:
        say("Shuffling any one column adds no clear validation error.")
    for name, error in found.leaks.items():
        news = f"this column alone gives {target!r} away, with {error:.2%} error. "
        remedy = "If it is not known when the prediction is needed, give "
        leave_out = Setting("kinds", "ignore", column_name(name))
        table.origin.warn((news, remedy, leave_out, "."), None, column_name(name))
