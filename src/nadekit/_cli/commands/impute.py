"""nadekit impute"""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from typer import Option

from nadekit._cli import flags
from nadekit._cli.messages import say
from nadekit._errors import InputError, counted, listing

if TYPE_CHECKING:
    import polars as pl

    from nadekit._files.common.request import ReadOptions
    from nadekit._files.table import FileTable

_MOST_LISTED = 20


@flags.reads_files
def impute(
    model_file: flags.ModelFile,
    data: flags.DataFile,
    output: flags.TableOutput = None,
    draws: int | None = Option(
        None, metavar="K", min=1, help="Write K copies with random fills, and a draw column."
    ),
    bootstrap: bool = Option(
        False,
        "--bootstrap",
        help="With --draws, if DATA trained the model: add the uncertainty of the fit.",
    ),
    columns: list[str] | None = Option(
        None, metavar="COL", help="Fill only this column. Repeatable, or a list with commas."
    ),
    mark: bool = Option(False, "--mark", help="Add COL_filled, which is true for each fill."),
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
    from nadekit._files.common.cells import is_blank
    from nadekit._files.reading import Scan
    from nadekit._files.writing import write_table
    from nadekit._reading import known_table

    output = tables.check_table_output(output, model_file, data)
    model = tables.load_for(model_file, "impute", "fill blanks", estimator=bootstrap)
    if bootstrap and not draws:
        raise InputError("--bootstrap applies to random fills. Add --draws, as in --draws 20.")
    needed = [column.name for column in known_table(model).needed]
    n_blank = Counter[str]()

    def one_pass(first: int, n_draws: int | None, client: Any) -> Iterator["pl.DataFrame"]:
        work = partial(_answer, list(chosen.values()), n_draws, bootstrap, seed, first)
        for table, found in answers(progress.tracked(scan, "Filling"), model, work, client):
            blanks = {it.name: is_blank(it) for it in table.frame.iter_columns()}
            counts = {own: int(blank.sum()) for own, blank in blanks.items() if blank.any()}
            n_blank.update(counts if first == 1 else {})
            marks = {f"{own}_filled": blanks[own] for own in chosen if mark}
            for draw, answer in enumerate(found if draws else [found], first):
                fills = {own: _column(answer, chosen[own]) for own in counts if own in chosen}
                rows = tables.outgoing(table.filled(fills), output)
                numbers = {"draw": np.full(rows.height, draw)} if draws else {}
                yield tables.beside(rows, marks | numbers)

    with connected(scheduler) as client:
        if bootstrap:  # Each draw's model trains on all of the rows.
            scan = Scan.of(tables.read_for_model(data, reading, model)[0])
        else:
            scan = tables.scan_for_model(data, reading, model)
        head = next(scan.tables())
        covered = {own: name for own, name in head.matched.items() if name in needed}
        chosen = _chosen(columns, head, covered) if columns else covered
        # The copies follow one another, so a file in chunks is gone through once for each.
        at_once = scan.whole is not None or draws is None
        passes = [(1, draws)] if at_once else [(it + 1, 1) for it in range(draws or 0)]
        frames = (frame for each in passes for frame in one_pass(*each, client))
        write_table(frames, output, formula_guard=formula_guard, spelling=head.dialect)
    if left := [own for own in n_blank if own not in covered]:
        say(f"note: blanks remain in {listing(left)}, which the model does not cover.")
    _report({own: n for own, n in n_blank.most_common() if own in chosen}, scan.n_rows, columns)


def _chosen(
    flags: list[str], table: "FileTable", covered: dict[str, str | int]
) -> dict[str, str | int]:
    """The model's name for each column that --columns lists."""
    from nadekit._files.common.names import find_column

    wanted = [it for flag in flags for it in ([flag] if flag in table.names else flag.split(","))]
    names = [find_column(it, table.names, table.origin) for it in wanted]
    if others := [name for name in names if name not in covered]:
        raise InputError(f"--columns: the model does not cover {listing(others)}. Leave it out.")
    return {name: covered[name] for name in names}


def _report(n_filled: dict[str, int], n_rows: int, columns: list[str] | None) -> None:
    from nadekit._inference.impute import is_mostly_blank

    for name, count in n_filled.items():
        if is_mostly_blank(count, n_rows) and not columns:
            say(
                f"note: column {name!r} is blank in {count:,} of {n_rows:,} rows, so most of it "
                "is now invented. If a blank there means that there is nothing to say, list the "
                "other columns with --columns."
            )
    each = [f"{count:,} in {name!r}" for name, count in n_filled.items()]
    each[_MOST_LISTED:] = ["and so on"] * (len(each) > _MOST_LISTED)
    total = f"{counted(sum(n_filled.values()), 'blank')} in {counted(len(n_filled), 'column')}"
    say(f"Filled {total}{': ' * bool(each)}{', '.join(each)}.")


def _answer(
    columns: list[str | int],
    n_draws: int | None,
    bootstrap: bool,
    seed: int | None,
    first: int,
    model: Any,
    rows: Any,
    number: int,
) -> Any:
    import numpy as np

    rng = np.random.default_rng(None if seed is None else [seed, first - 1, number])
    if bootstrap:
        from nadekit._tasks.imputer import bootstrap_fill

        return [bootstrap_fill(model, rows, columns, rng) for _ in range(n_draws or 0)]
    return model.impute(rows, columns=columns, n_draws=n_draws, random_state=rng)


def _column(answer: Any, name: str | int) -> "pl.Series":
    import polars as pl

    from nadekit._files.common.names import column_name

    if isinstance(answer, pl.DataFrame):
        return answer[column_name(name)].alias("")
    cells = answer[:, name]
    return pl.Series(cells.tolist() if cells.dtype == object else cells, strict=False)
