"""nadekit synthesize"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nadekit._cli.flags import DataFile, FormulaGuard, Kinds, Seed, TableOutput, Where, reads_files
from nadekit._cli.messages import say
from nadekit._errors import InputError, counted, shown

if TYPE_CHECKING:
    from nadekit._files.common.request import ReadOptions


@reads_files
def synthesize(
    data: DataFile,
    output: TableOutput = None,
    n_rows: Annotated[
        int | None,
        Option("--rows", "-n", metavar="N", min=1, help="How many to draw. Default: DATA's."),
    ] = None,
    rule: list[str] | None = Option(
        None, "--rule", metavar="RULE", help="SQL such as 'b >= a', or 'zip -> city'. Repeatable."
    ),
    find_rules: bool = Option(True, help="Whether to look for further rules in DATA."),
    role: list[str] | None = Option(
        None, metavar="COL=ROLE", help="A role such as model, key, name or text. Repeatable."
    ),
    kind: Kinds = None,
    where: Where = None,
    save: Path | None = Option(
        None, metavar="MODEL", readable=False, help="Keep the synthesizer, for nadekit sample."
    ),
    seed: Seed = None,
    quiet: bool = Option(
        False, "--quiet", "-q", help="No progress or summary. Notes still appear."
    ),
    formula_guard: FormulaGuard = True,
    *,
    reading: "ReadOptions",
) -> None:
    """Write a synthetic table with DATA's columns, rules and spelling, and none of its people."""
    from nadekit import NADE, NADESynthesizer
    from nadekit._cli import progress, tables
    from nadekit._cli.summary import synthesizer_summary
    from nadekit._cli.training_data import declared_kinds
    from nadekit._files.common.names import find_column
    from nadekit._files.reading import TRAINING_ARRAYS, read_file
    from nadekit._frames.table import with_spelling
    from nadekit._rules.rules import Condition

    output = tables.check_table_output(output, data)
    if save is not None:
        tables.check_model_output(save, data, flag="--save")
        if output is not None and save.resolve() == output.resolve():
            raise InputError(f"--save and -o both name {output}. Give each a file of its own.")
    with progress.reading(not quiet):
        kinds = declared_kinds(kind or [], [])
        table = read_file(data, reading, kinds=kinds, preferred_arrays=TRAINING_ARRAYS)
    roles = {}
    for flag in role or []:
        column, equals, value = flag.rpartition("=")
        if not equals:
            raise InputError(f"--role {shown(flag)} is not understood. Write COL=ROLE.")
        roles[find_column(column, table.names, table.origin)] = value
    if where is not None:
        Condition.parse(where, table.names, "where")  # Before the long work.
    nade = NADE(kinds=table.kinds or None, verbose=int(not quiet))
    rules = [*(rule or []), *["auto"] * find_rules]
    model = NADESynthesizer(nade, rules=rules, roles=roles or None, random_state=seed)
    with tables.locating(table):
        model.fit(with_spelling(table.frame, table.spelling))
    for line in [] if quiet else synthesizer_summary(model):
        say(line)
    if save is not None:
        model.save(save)
    rows = model.sample(n_rows or len(table.lines), where=where, random_state=seed)
    tables.write_samples([rows], model, output, formula_guard)
    if not quiet:
        say(f"Wrote {counted(len(rows), 'row')}{f' to {output}' if output else ''}.")
