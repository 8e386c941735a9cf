"""nadekit info"""

from nadekit._cli.flags import ModelFile
from nadekit._cli.messages import printable


def info(model_file: ModelFile) -> None:
    """Show a model's columns, kinds, settings and training result."""
    from nadekit._cli.summary import show_columns, training_summary
    from nadekit._loading import load

    model = load(model_file)
    show_columns(model, stderr=False)
    settings = [f"{name}={value!r}" for name, value in model.get_params(deep=False).items()]
    shown = [text for text in settings if not text.startswith(("kinds=", "verbose="))]
    for line in [*training_summary(model), f"Settings: {', '.join(shown)}"]:
        print(printable(line))
