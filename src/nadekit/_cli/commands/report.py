"""nadekit report"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nadekit._cli.flags import DataFile, ModelFile, Seed, reads_files
from nadekit._cli.messages import say
from nadekit._errors import InputError

if TYPE_CHECKING:
    from nadekit._files.common.request import ReadOptions
    from nadekit._files.table import FileTable
    from nadekit._report import OddRow

_N_ODD_ROWS, _N_REASONS = 10, 3


@reads_files
def report(
    model_file: ModelFile,
    data: DataFile,
    output: Annotated[
        Path, Option("--output", "-o", metavar="PAGE", readable=False, help="The .html to write.")
    ],
    test: str | None = Option(
        None, metavar="DATA", help="Held-out rows to set the samples beside."
    ),
    seed: Seed = 0,
    *,
    reading: "ReadOptions",
) -> None:
    """Write one HTML page on how well a model fits. DATA is the table that it was fitted on."""
    from nadekit._cli import pages, progress, tables
    from nadekit._cli.summary import training_summary
    from nadekit._estimators.internal import encode_rows, schema_of
    from nadekit._files.reading import TRAINING_ARRAYS
    from nadekit._tasks.evidence.evaluation import rows_to_draw

    pages.check_page_output(output, model_file, data, test)
    model = tables.load_for(
        model_file, "sample", "draw the rows that a report needs", estimator=True
    )
    if hasattr(model, "perplexity"):
        raise InputError(
            f"{model_file} holds a model of documents, and a report is about a table's columns. "
            "To judge this model, use nadekit score."
        )
    is_density = not hasattr(model, "roles_")
    table, train = tables.read_for_model(data, reading, model, TRAINING_ARRAYS)
    title, held_out = f"{model_file.name}, fitted on {Path(table.origin.name).name}", None
    if test is not None:
        if is_density:
            with tables.locating(table):
                encode_rows(model, train)
        table, held_out = tables.read_for_model(test, reading, model)
    with tables.locating(table), progress.working("Finding unusual rows"):
        real = train if held_out is None else held_out
        odd_rows = _odd_rows(model, table, real) if is_density else []
    with progress.working("Drawing"):
        drawn = model.sample(rows_to_draw(schema_of(model), len(train)), random_state=seed or 0)
    summary = training_summary(model) if is_density else []
    lines = pages.write_report(
        output,
        model,
        train,
        held_out,
        drawn,
        title=title,
        summary=summary,
        odd_rows=odd_rows,
        seed=seed or 0,
    )
    for line in [*lines, f"Wrote {output}."]:
        say(line)


def _odd_rows(model: Any, table: "FileTable", rows: Any) -> list["OddRow"]:
    from nadekit._cli.tables import explained
    from nadekit._report import OddRow

    scores, origin = model.score_samples(rows), table.origin
    oddest = scores.argsort(kind="stable")[:_N_ODD_ROWS]
    reasons = []
    if hasattr(model, "explain"):
        reasons = explained(model.explain(rows[oddest], top=_N_REASONS), table).to_dicts()
    places = [Path(origin.place(table.lines[row])).name for row in oddest]
    own = [[reason for reason in reasons if reason["row"] == at] for at in range(len(oddest))]
    return list(map(OddRow, places, scores[oddest], own))
