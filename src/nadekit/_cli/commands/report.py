"""nadekit report"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nadekit._atomic import check_writable, replacing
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
    from nadekit._cli import tables
    from nadekit._cli.summary import training_summary
    from nadekit._estimators.internal import encode_rows
    from nadekit._files.reading import TRAINING_ARRAYS
    from nadekit._report import render

    tables.refuse_overwriting(output, model_file, data, test)
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"-o {output} is no name for a web page. Use one such as report.html.")
    check_writable(output)
    model = tables.load_for(model_file, "sample", "draw the rows that a report needs")
    table, train = tables.read_for_model(data, reading, model, TRAINING_ARRAYS)
    title, held_out = f"{model_file.name}, fitted on {Path(table.origin.name).name}", None
    if test is not None:
        with tables.locating(table):
            encode_rows(model, train)
        table, held_out = tables.read_for_model(test, reading, model)
    with tables.locating(table):
        odd_rows = _odd_rows(model, table, train if held_out is None else held_out)
    summary = training_summary(model)
    page = render(
        model, train, held_out, title=title, summary=summary, odd_rows=odd_rows, seed=seed or 0
    )
    with replacing(output) as scratch:
        scratch.write_text(page, encoding="utf-8")
    say(f"Wrote {output}.")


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
