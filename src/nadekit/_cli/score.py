"""nadekit score"""

from typing import TYPE_CHECKING

from nadekit._cli.flags import DataFile, FormulaGuard, ModelFile, TableOutput, reads_files
from nadekit._cli.messages import say

if TYPE_CHECKING:
    from nadekit._files import ReadOptions


@reads_files
def score(
    model_file: ModelFile,
    data: DataFile,
    output: TableOutput = None,
    formula_guard: FormulaGuard = True,
    *,
    reading: "ReadOptions",
) -> None:
    """Add each row's log-probability, in nats, as a log_prob column. Low is unusual."""
    from nadekit._cli import tables
    from nadekit._files.origin import counted
    from nadekit._loading import load

    output = tables.check_table_output(output, model_file, data)
    model = load(model_file)
    table, rows = tables.read_for_model(data, reading, model)
    with tables.locating(table):
        scores = model.score_samples(rows)
    name = "log_prob" if model.score_is_exact_ else "log_prob_estimate"
    tables.write_beside(table, {name: scores}, output, formula_guard)
    caveat = "" if model.score_is_exact_ else " This model's scores are estimates."
    say(f"Scored {counted(len(scores), 'row')}: mean {name} {scores.mean():.4f} nats.{caveat}")
