"""nadekit score"""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nadekit._cli.flags import DataFile, FormulaGuard, ModelFile, TableOutput, reads_files
from nadekit._cli.messages import say

if TYPE_CHECKING:
    import polars as pl

    from nadekit._files import ReadOptions

_FINDINGS = ("column", "value", "probability", "expected", "expected_probability")


@reads_files
def score(
    model_file: ModelFile,
    data: DataFile,
    output: TableOutput = None,
    explain: Annotated[
        int | None,
        Option(metavar="K", min=1, help="Add each row's K least expected cells. Far slower."),
    ] = None,
    formula_guard: FormulaGuard = True,
    *,
    reading: "ReadOptions",
) -> None:
    """Add each row's log-probability, in nats, as a log_prob column. Low is unusual."""
    from nadekit._cli import tables
    from nadekit._files.origin import counted

    output = tables.check_table_output(output, model_file, data)
    need = ("explain", "explain rows") if explain else ("score_samples", "score rows")
    model = tables.load_for(model_file, *need)
    table, rows = tables.read_for_model(data, reading, model)
    with tables.locating(table):
        scores = model.score_samples(rows)
        found = tables.explained(model, table, rows, explain) if explain else None
    name = "log_prob" if model.score_is_exact_ else "log_prob_estimate"
    added: dict[str, Any] = {name: scores}
    if explain and found is not None:
        added |= _by_rank(found, len(scores), min(explain, len(tables.known_table(model).needed)))
    tables.write_beside(table, added, output, formula_guard)
    caveat = "" if model.score_is_exact_ else " This model's scores are estimates."
    say(f"Scored {counted(len(scores), 'row')}: mean {name} {scores.mean():.4f} nats.{caveat}")


def _by_rank(found: "pl.DataFrame", n_rows: int, n_ranks: int) -> dict[str, "pl.Series"]:
    """A line for each row. One with too few observed cells gets blanks."""
    import polars as pl

    every, columns = pl.DataFrame({"row": range(n_rows)}), dict[str, pl.Series]()
    for rank in range(1, n_ranks + 1):
        wide = every.join(found.filter(rank=rank), "row", "left", maintain_order="left")
        columns |= {f"odd_{rank}_{name}": wide[name] for name in _FINDINGS}
    return columns
