"""nadekit info"""

from nadekit._cli.flags import ModelFile
from nadekit._cli.messages import printable


def info(model_file: ModelFile) -> None:
    """Show a model's columns, kinds, settings and training result."""
    from nadekit import NADEClassifier, NADESynthesizer
    from nadekit._cli.summary import show_columns, synthesizer_summary, training_summary
    from nadekit._estimators.base import DensityModel
    from nadekit._loading import load

    model = load(model_file)
    inner = getattr(model, "nade_", model)  # An imputer, a detector or features.
    if isinstance(inner, DensityModel | NADEClassifier | NADESynthesizer):
        show_columns(inner, stderr=False)
    lines = training_summary(inner) if isinstance(inner, DensityModel) else []
    if not isinstance(model, DensityModel):
        lines.insert(0, f"{type(model).__name__}{', built on:' if lines else '.'}")
    lines += synthesizer_summary(model) if isinstance(model, NADESynthesizer) else []
    settings = [f"{name}={value!r}" for name, value in model.get_params(deep=False).items()]
    shown = [text for text in settings if not text.startswith(("kinds=", "verbose=", "device="))]
    for line in [*lines, f"Settings: {', '.join(shown)}"]:
        print(printable(line))
