"""A classifier's predictions for a file, and their errors. Import this inside a command."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from nadekit._cli import progress, tables
from nadekit._cli.answers import answers
from nadekit._cli.messages import say
from nadekit._cli.summary import show_table
from nadekit._errors import counted, listing, shown
from nadekit._files.common.names import column_name, loose
from nadekit._files.common.request import ReadOptions
from nadekit._files.table import FileTable
from nadekit._files.writing import write_table
from nadekit._typing import Array

# The number of rows with each true and each predicted class.
Confusion = Counter[tuple[str, str]]

_MOST_CLASSES_SHOWN = 12


def write_predictions(
    model: Any, path: str, reading: ReadOptions, output: Path | None, per_class: bool, guard: bool
) -> bool:
    """Write a file's rows with their predictions. Return whether it had labels to report on."""
    scan, labels = tables.scan_for_model(path, reading, model), class_names(model)
    confusion, target = Confusion(), None

    def frames() -> Iterator[pl.DataFrame]:
        nonlocal target
        for table, probabilities in answers(progress.tracked(scan, "Predicting"), model, _answer):
            best = probabilities.argmax(axis=1)
            added = {"predicted": pl.Series(model.classes_.tolist()).gather(best)}
            added["probability"] = probabilities.max(axis=1)
            if per_class:
                added |= {f"probability_{it}": probabilities[:, at] for at, it in enumerate(labels)}
            if target := _target_in(table, getattr(model, "target_name_", None)):
                truth = _true_classes(table, target, model.classes_, labels)
                pairs = zip(truth, pl.Series(labels).gather(best), strict=True)
                confusion.update(pair for pair in pairs if pair[0] is not None)
            yield tables.beside(tables.outgoing(table, output), added)

    write_table(frames(), output, formula_guard=guard)
    say(f"Classified {counted(scan.n_rows, 'row')}.")
    if strangers := {true for true, _ in confusion} - set(labels):
        news = f"training had no class {listing(sorted(strangers))}. Such rows count as errors."
        scan.origin.warn(news, None, target)
    if confusion:
        report_errors("Error rate", confusion)
    return bool(confusion)


def class_names(model: Any) -> list[str]:
    return pl.Series(model.classes_.tolist()).cast(pl.String).to_list()


def report_errors(title: str, confusion: Confusion) -> None:
    """The error rate, that of always answering the commonest class, and the confusion table."""
    sizes, n_rows = Counter[str](), confusion.total()
    for (true, predicted), count in sorted(confusion.items()):
        sizes[true] += count
        sizes.setdefault(predicted, 0)
    n_wrong = sum(count for (true, predicted), count in confusion.items() if true != predicted)
    ((commonest, size),) = sizes.most_common(1)
    say(f"{title}: {n_wrong / n_rows:.2%} ({n_wrong:,} of {counted(n_rows, 'row')}).")
    say(f"Majority baseline: {1 - size / n_rows:.2%}, by always answering {shown(commonest)}.")

    names = [name for name, _ in sizes.most_common(_MOST_CLASSES_SHOWN)]
    places = {name: place for place, name in enumerate(names)}
    cells = Counter[tuple[int, ...]]()
    for pair, count in confusion.items():
        cells[tuple(places.get(it, len(places)) for it in pair)] += count
    names = [name if len(name) <= 20 else name[:17] + "..." for name in names]
    names += [f"({len(sizes) - len(places):,} more)"] * (len(sizes) > len(places))
    every = range(len(names))
    lines = [[names[true], *(f"{cells[true, it]:,}" for it in every)] for true in every]
    show_table(["true \\ predicted", *names], lines, stderr=True, justify="right")


def _answer(model: Any, rows: Any, number: int) -> Any:
    return model.predict_proba(rows)


def _target_in(table: FileTable, target: str | None) -> str | None:
    """The file's name for the class column, if it has one."""
    own = [own for own, name in table.matched.items() if column_name(name) == target]
    spare = [name for name in table.names if name not in table.matched]
    own += [name for name in spare if target and loose(name) == loose(target)]
    return own[0] if own else None


def _true_classes(table: FileTable, name: str, classes: Array, labels: list[str]) -> pl.Series:
    """Each row's class, spelled as in `labels`; its own text if it is none of them; or null."""
    column = table.frame[name]
    column = column.fill_nan(None) if column.dtype.is_float() else column
    text = (column if table.cells is None else table.cells[name]).cast(pl.String).str.strip_chars()
    if classes.dtype.kind in "OU":
        cells, known = text, pl.Series(labels).str.strip_chars().to_list()
    else:
        numbers = column if column.dtype.is_numeric() or column.dtype == pl.Boolean else text
        cells, known = numbers.cast(pl.Float64, strict=False), classes.astype(float).tolist()
    found = cells.replace_strict(
        dict(zip(known, labels, strict=True)), default=None, return_dtype=pl.String
    )
    return pl.select(pl.coalesce(found, pl.when(column.is_not_null()).then(text))).to_series()
