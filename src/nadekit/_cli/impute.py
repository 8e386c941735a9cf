"""nadekit impute"""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nadekit._cli.flags import DataFile, FormulaGuard, ModelFile, Seed, TableOutput, reads_files
from nadekit._cli.messages import say

if TYPE_CHECKING:
    import polars as pl

    from nadekit._files import ReadOptions


@reads_files
def impute(
    model_file: ModelFile,
    data: DataFile,
    output: TableOutput = None,
    draws: Annotated[
        int | None,
        Option(metavar="K", min=1, help="Write K copies with random fills, and a draw column."),
    ] = None,
    seed: Seed = None,
    formula_guard: FormulaGuard = True,
    *,
    reading: "ReadOptions",
) -> None:
    """Fill each blank with its likeliest label or median number. Other cells stay as they are."""
    import numpy as np
    import polars as pl

    from nadekit._cli import tables
    from nadekit._files.filling import blank_rows, filled
    from nadekit._files.origin import counted, listed

    output = tables.check_table_output(output, model_file, data)
    model = tables.load_for(model_file, "impute", "fill blanks")
    table, rows = tables.read_for_model(data, reading, model)
    with tables.locating(table):
        answers = model.impute(rows, n_draws=draws, random_state=seed)

    blanks = {it.name: at for it in table.frame.iter_columns() if len(at := blank_rows(it))}
    needed = {column.name for column in tables.known_table(model).needed}
    known = {own: name for own in blanks if (name := table.matched.get(own)) in needed}
    copies = []
    for answer in answers if draws else [answers]:
        fills = {own: _cells_at(answer, name, blanks[own]) for own, name in known.items()}
        copies.append(tables.outgoing(filled(table, fills, reading.decimal), output))
    added = {"draw": np.arange(1, draws + 1).repeat(len(table.lines))} if draws else {}
    tables.write_rows(pl.concat(copies, how="vertical_relaxed"), added, output, formula_guard)

    if left := [name for name in blanks if name not in known]:
        say(f"note: blanks remain in {listed(left)}, which the model does not cover.")
    n_filled = sum(len(blanks[name]) for name in known)
    say(f"Filled {counted(n_filled, 'blank')} in {counted(len(known), 'column')}.")


def _cells_at(answer: Any, name: str | int, rows: "pl.Series") -> "pl.Series":
    import polars as pl

    from nadekit._files.names import column_name

    if isinstance(answer, pl.DataFrame):
        return answer[column_name(name)].alias("").gather(rows)
    cells = answer[rows.to_numpy(), name]
    return pl.Series(cells.tolist() if cells.dtype == object else cells, strict=False)
