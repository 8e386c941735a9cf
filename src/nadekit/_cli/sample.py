"""nadekit sample"""

from typing import Annotated

from typer import Option

from nadekit._cli.flags import FormulaGuard, ModelFile, Seed, TableOutput


def sample(
    model_file: ModelFile,
    n_rows: Annotated[int, Option("--rows", "-n", metavar="N", min=1, help="How many to draw.")],
    output: TableOutput = None,
    seed: Seed = None,
    formula_guard: FormulaGuard = True,
) -> None:
    """Draw new rows from a model."""
    from nadekit._cli.tables import as_polars, check_table_output
    from nadekit._files import write_table
    from nadekit._loading import load

    output = check_table_output(output, model_file)
    model = load(model_file)
    rows = model.sample(n_rows, random_state=seed)
    write_table(as_polars(rows, model), output, formula_guard=formula_guard)
