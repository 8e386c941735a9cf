"""One self-contained HTML page that compares synthetic rows with real ones."""

from nadekit._report.page import render
from nadekit._report.sections import OddRow
from nadekit._report.verdict import faults, headline

__all__ = ["OddRow", "faults", "headline", "render"]
