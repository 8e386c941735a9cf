"""nadekit sample"""

from typing import Annotated, Any

from typer import Option

from nadekit._cli.flags import FormulaGuard, ModelFile, Seed, TableOutput, Where

_CELLS_AT_A_TIME = 1 << 21


def sample(
    model_file: ModelFile,
    n_rows: Annotated[int, Option("--rows", "-n", metavar="N", min=1, help="How many to draw.")],
    output: TableOutput = None,
    given: list[str] | None = Option(
        None, metavar="COL=VALUE", help="A value that every row shall have. Repeatable."
    ),
    where: Where = None,
    seed: Seed = None,
    formula_guard: FormulaGuard = True,
) -> None:
    """Draw new rows from a model, spelled as its training file was."""
    import numpy as np

    from nadekit._cli.conditions import parse_conditions
    from nadekit._cli.progress import bar, working
    from nadekit._cli.tables import check_table_output, load_for, write_samples
    from nadekit._reading import known_table

    output = check_table_output(output, model_file)
    model = load_for(model_file, "sample", "draw rows")
    is_synthesizer, condition = hasattr(model, "roles_"), dict[str, Any]()
    if given or where is not None:
        if not is_synthesizer:
            model = load_for(
                model_file, "conditional", f"draw rows under --{'given' if given else 'where'}"
            )
        condition = {"given": parse_conditions(given or [], known_table(model)), "where": where}
    # A synthesizer's keys are unique within one call.
    step = n_rows if is_synthesizer else _CELLS_AT_A_TIME // model.n_features_in_
    rng = np.random.default_rng(seed)

    def draw(start: int) -> Any:
        show(start / n_rows)
        with working("Drawing"):
            return model.sample(min(step, n_rows - start), random_state=rng, **condition)

    with bar("Drawing", visible=n_rows > step) as show:
        write_samples(map(draw, range(0, n_rows, step)), model, output, formula_guard)
