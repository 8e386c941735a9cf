"""One self-contained HTML page that compares a model's samples with real rows."""

from nadekit._report.page import OddRow, render

__all__ = ["OddRow", "render"]
