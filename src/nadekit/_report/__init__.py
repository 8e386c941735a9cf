"""One self-contained HTML page that sets a model's samples beside real rows."""

from nadekit._report.page import OddRow, render

__all__ = ["OddRow", "render"]
