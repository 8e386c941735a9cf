"""Exact ancestral sampling: of whole binary rows, or of the unobserved cells of any rows."""

from nadekit._kernels.binary.sample import draw_bits
from nadekit._kernels.general.sample import complete_rows

__all__ = ["complete_rows", "draw_bits"]
