"""nadekit score"""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from typer import Option

from nadekit._cli import flags
from nadekit._cli.messages import say
from nadekit._errors import InputError, counted

if TYPE_CHECKING:
    import polars as pl

    from nadekit._files.common.request import ReadOptions

_FINDINGS = ("column", "value", "probability", "expected", "expected_probability")


@flags.reads_files
def score(
    model_file: flags.ModelFile,
    data: flags.DataFile,
    output: flags.TableOutput = None,
    explain: int | None = Option(
        None, metavar="K", min=1, help="Add each row's K least expected cells. Far slower."
    ),
    device: flags.Device = None,
    scheduler: flags.Scheduler = None,
    formula_guard: flags.FormulaGuard = True,
    *,
    reading: "ReadOptions",
) -> None:
    """Add each row's log-probability, in nats, as a log_prob column. Low is unusual."""
    from nadekit._cli import progress, tables
    from nadekit._cli.answers import answers
    from nadekit._cli.cluster import connected
    from nadekit._files.writing import write_table
    from nadekit._reading import known_table

    output = tables.check_table_output(output, model_file, data)
    need = ("explain", "explain rows") if explain else ("score_samples", "score rows")
    model = tables.load_for(model_file, *need)
    if device is not None:
        _move(model, device)
    name = "log_prob" if model.score_is_exact_ else "log_prob_estimate"
    n_ranks, total = min(explain or 0, len(known_table(model).needed)), 0.0

    def scored(client: Any) -> Iterator["pl.DataFrame"]:
        nonlocal total
        chunks, work = progress.tracked(scan, "Scoring"), partial(_answer, n_ranks)
        for table, (scores, found) in answers(chunks, model, work, client):
            total += scores.sum()
            odd = _by_rank(tables.explained(found, table), len(scores), n_ranks) if explain else {}
            yield tables.beside(tables.outgoing(table, output), {name: scores} | odd)

    with connected(scheduler) as client:
        scan = tables.scan_for_model(data, reading, model)
        write_table(scored(client), output, formula_guard=formula_guard)
    caveat = "" if model.score_is_exact_ else " This model's scores are estimates."
    mean = total / scan.n_rows
    say(f"Scored {counted(scan.n_rows, 'row')}: mean {name} {mean:.4f} nats.{caveat}")


def _move(model: Any, device: str) -> None:
    from nadekit._networks.devices import find_device

    if "device" in model.get_params():
        find_device(model.set_params(device=device).device)
    elif device != "cpu":
        raise InputError(f"a {type(model).__name__} runs on the CPU alone. Leave out --device.")


def _answer(n_ranks: int, model: Any, rows: Any, number: int) -> tuple[Any, Any]:
    return model.score_samples(rows), model.explain(rows, top=n_ranks) if n_ranks else None


def _by_rank(found: "pl.DataFrame", n_rows: int, n_ranks: int) -> dict[str, "pl.Series"]:
    """A line for each row. One with too few observed cells gets blanks."""
    import polars as pl

    every, columns = pl.DataFrame({"row": range(n_rows)}), dict[str, pl.Series]()
    for rank in range(1, n_ranks + 1):
        wide = every.join(found.filter(rank=rank), "row", "left", maintain_order="left")
        columns |= {f"odd_{rank}_{name}": wide[name] for name in _FINDINGS}
    return columns
