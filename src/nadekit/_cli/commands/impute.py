"""nadekit impute"""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from typer import Option

from nadekit._cli import flags
from nadekit._cli.messages import say
from nadekit._errors import counted, listing

if TYPE_CHECKING:
    import polars as pl

    from nadekit._files import ReadOptions


@flags.reads_files
def impute(
    model_file: flags.ModelFile,
    data: flags.DataFile,
    output: flags.TableOutput = None,
    draws: int | None = Option(
        None, metavar="K", min=1, help="Write K copies with random fills, and a draw column."
    ),
    seed: flags.Seed = None,
    scheduler: flags.Scheduler = None,
    formula_guard: flags.FormulaGuard = True,
    *,
    reading: "ReadOptions",
) -> None:
    """Fill each blank with its likeliest label or median number. Other cells stay as they are."""
    import numpy as np

    from nadekit._cli import progress, tables
    from nadekit._cli.answers import answers
    from nadekit._cli.cluster import connected
    from nadekit._files import write_table
    from nadekit._files.filling import blank_rows, filled

    output = tables.check_table_output(output, model_file, data)
    model = tables.load_for(model_file, "impute", "fill blanks")
    needed = {column.name for column in tables.known_table(model).needed}
    n_filled, left = Counter[str](), dict[str, None]()

    def one_pass(first: int, n_draws: int | None, client: Any) -> Iterator["pl.DataFrame"]:
        chunks, work = progress.tracked(scan, "Filling"), partial(_answer, n_draws, seed, first)
        for table, found in answers(chunks, model, work, client):
            blanks = {it.name: at for it in table.frame.iter_columns() if len(at := blank_rows(it))}
            known = {own: name for own in blanks if (name := table.matched.get(own)) in needed}
            n_filled.update({own: len(blanks[own]) for own in known if first == 1})
            left.update({own: None for own in blanks if own not in known})
            for draw, answer in enumerate(found if draws else [found], first):
                fills = {own: _cells_at(answer, name, blanks[own]) for own, name in known.items()}
                rows = tables.outgoing(filled(table, fills, reading.decimal), output)
                yield tables.beside(rows, {"draw": np.full(rows.height, draw)} if draws else {})

    with connected(scheduler) as client:
        scan = tables.scan_for_model(data, reading, model)
        # The copies follow one another, so a file in chunks is gone through once for each.
        at_once = scan.whole is not None or draws is None
        passes = [(1, draws)] if at_once else [(it + 1, 1) for it in range(draws or 0)]
        frames = (frame for each in passes for frame in one_pass(*each, client))
        write_table(frames, output, formula_guard=formula_guard)
    if left:
        say(f"note: blanks remain in {listing(list(left))}, which the model does not cover.")
    say(f"Filled {counted(n_filled.total(), 'blank')} in {counted(len(n_filled), 'column')}.")


def _answer(
    n_draws: int | None, seed: int | None, first: int, model: Any, rows: Any, number: int
) -> Any:
    import numpy as np

    rng = np.random.default_rng(None if seed is None else [seed, first - 1, number])
    return model.impute(rows, n_draws=n_draws, random_state=rng)


def _cells_at(answer: Any, name: str | int, rows: "pl.Series") -> "pl.Series":
    import polars as pl

    from nadekit._files.common.names import column_name

    if isinstance(answer, pl.DataFrame):
        return answer[column_name(name)].alias("").gather(rows)
    cells = answer[rows.to_numpy(), name]
    return pl.Series(cells.tolist() if cells.dtype == object else cells, strict=False)
