"""A fitted model in words, for the commands. Import this inside a command."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Column, Table

from nadekit._cli.messages import printable
from nadekit._errors import counted, listing
from nadekit._estimators import internal
from nadekit._files.common.names import column_name
from nadekit._schema.columns.categorical import FEW_LABELS

# In a wider table than this, like neighbours share a line.
_MOST_SINGLE_COLUMNS = 40


def show_columns(model: Any, *, stderr: bool, most: int | None = None) -> None:
    """Print each column's name, kind and description, on at most `most` lines."""
    lines = _column_lines(internal.schema_of(model).columns)
    if most is not None and len(lines) > most:
        lines[most:] = [("...", "", "nadekit info lists the rest")]
    show_table(("column", "kind", "values"), lines, stderr=stderr)


def show_table(
    headings: Sequence[str],
    lines: Iterable[Sequence[str]],
    *,
    stderr: bool,
    justify: JustifyMethod = "left",
) -> None:
    """Print a table of plain text."""
    columns = (Column(printable(it), overflow="fold", justify=justify) for it in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for line in lines:
        table.add_row(*map(printable, line))
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000  # A log or a pipe has no edge to wrap at.
    with console.capture() as captured:
        console.print(table)
    text = "\n".join(line.rstrip() for line in captured.get().splitlines())
    encoding = console.encoding
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=console.file)


def training_summary(model: Any) -> list[str]:
    n_columns = len(internal.schema_of(model).modelled)
    lines = [
        f"{type(model).__name__} over {counted(n_columns, 'column')}, with "
        f"{counted(model.n_parameters_, 'parameter')}. "
        f"Its scores are {'exact' if model.score_is_exact_ else 'estimates'}."
    ]
    history = getattr(model, "history_", [])
    for key, rows in (("validation_nll", "validation"), ("train_nll", "training")):
        measured = [epoch for epoch in history if epoch.get(key) is not None]
        if measured := [epoch for epoch in measured if epoch[key] == epoch[key]]:
            best = min(measured, key=lambda epoch: epoch[key])
            lines.append(
                f"Best {rows} NLL: {best[key]:.4f} nats a row, "
                f"at epoch {round(best['epoch'], 3):g} of {round(history[-1]['epoch'], 3):g}."
            )
            break
    return lines


def synthesizer_summary(model: Any) -> list[str]:
    """What is done with each column that is not modelled, and the rules."""
    actions = {"key": "new keys", "text": "left blank"}
    lines = [
        f"  {column_name(name)}: {role}, {actions.get(role, 'made-up values')}"
        for name, role in model.roles_.items()
        if role != "model"
    ]
    drawn = f"{counted(len(model.roles_) - len(lines), 'column')} drawn from the model"
    lines.insert(0, f"{drawn}, and {len(lines)} not. To change that, give --role COL=ROLE.")
    columns = internal.schema_of(model).modelled
    if many := [
        column_name(it.name)
        for it in columns
        if it.kind == "categorical" and len(it.labels) > FEW_LABELS
    ]:
        lines.append(
            f"Samples have the real labels of {listing(many, 20)}. Check that none is personal."
        )
    lines.append(
        f"Every row obeys {counted(len(model.rules_), 'rule')}{':' if model.rules_ else '.'}"
    )
    return lines + [f"  {rule}" for rule in model.rules_]


def _column_lines(columns: Any) -> list[tuple[str, str, str]]:
    lines = [(column_name(it.name), it.kind, ", ".join(it.describe())) for it in columns]
    if len(lines) <= _MOST_SINGLE_COLUMNS:
        return lines
    merged = []
    for (kind, description), alike in groupby(lines, key=lambda line: line[1:]):
        names = [line[0] for line in alike]
        span = [f"{names[0]} to {names[-1]} ({len(names):,} columns)"] if len(names) > 3 else names
        merged += [(name, kind, description) for name in span]
    return merged
