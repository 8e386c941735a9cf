"""nadekit sample"""

from typing import Annotated

from typer import Option

from nadekit._cli.flags import FormulaGuard, ModelFile, Seed, TableOutput

_CELLS_AT_A_TIME = 1 << 21


def sample(
    model_file: ModelFile,
    n_rows: Annotated[int, Option("--rows", "-n", metavar="N", min=1, help="How many to draw.")],
    output: TableOutput = None,
    given: list[str] | None = Option(
        None, metavar="COL=VALUE", help="A value that every row shall have. Repeatable."
    ),
    seed: Seed = None,
    formula_guard: FormulaGuard = True,
) -> None:
    """Draw new rows from a model, spelled as its training file was."""
    import numpy as np
    import polars as pl

    from nadekit._cli.conditions import parse_conditions
    from nadekit._cli.tables import as_polars, check_table_output, load_for
    from nadekit._files.types.spelling import spelled
    from nadekit._files.writing import is_parquet, write_table
    from nadekit._reading import known_table

    output = check_table_output(output, model_file)
    need = ("conditional", "draw rows under --given") if given else ("sample", "draw rows")
    model = load_for(model_file, *need)
    known = known_table(model)
    condition = {"given": parse_conditions(given, known)} if given else {}
    rng, step = np.random.default_rng(seed), _CELLS_AT_A_TIME // model.n_features_in_
    spellings = {} if is_parquet(output) else known.spelling.get("columns", {})

    def drawn(n: int) -> pl.DataFrame:
        rows = as_polars(model.sample(n, random_state=rng, **condition), model)
        return pl.DataFrame({it.name: as_cells(it) for it in rows})

    def as_cells(column: pl.Series) -> pl.Series:
        spelling = spellings.get(column.name, {})
        # The writer is far quicker with plain whole numbers.
        is_plain = column.dtype.is_integer() and spelling.keys() <= {"unit", "decimal", "order"}
        return spelled(column, spelling) if spelling and not is_plain else column

    frames = (drawn(min(step, n_rows - start)) for start in range(0, n_rows, step))
    write_table(frames, output, formula_guard=formula_guard, spelling=known.spelling)
