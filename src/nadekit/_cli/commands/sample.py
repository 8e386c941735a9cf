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
    """Draw new rows from a model."""
    import numpy as np

    from nadekit._cli.conditions import parse_conditions
    from nadekit._cli.tables import as_polars, check_table_output, known_table, load_for
    from nadekit._files import write_table

    output = check_table_output(output, model_file)
    need = ("conditional", "draw rows under --given") if given else ("sample", "draw rows")
    model = load_for(model_file, *need)
    condition = {"given": parse_conditions(given, known_table(model))} if given else {}
    rng, step = np.random.default_rng(seed), _CELLS_AT_A_TIME // model.n_features_in_
    frames = (
        as_polars(model.sample(min(step, n_rows - start), random_state=rng, **condition), model)
        for start in range(0, n_rows, step)
    )
    write_table(frames, output, formula_guard=formula_guard)
