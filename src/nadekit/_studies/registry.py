"""The studies that `nadekit reproduce` knows. This module imports none of them."""

from typing import NamedTuple


class Study(NamedTuple):
    """`target` is "module:function" within this package. The function takes a `Workspace`."""

    target: str
    summary: str


STUDIES = {
    "benchmarks": Study("benchmarks:run", "Every model on the NADE paper's eight benchmarks"),
    "mnist": Study("large_rbm:run", "NADE against a 500-unit RBM under AIS, with samples"),
    "orders": Study("variants:orders", "Twelve random orders against the test set's uncertainty"),
    "tying": Study("variants:tying", "Tied against untied weights"),
    "saturation": Study("saturation:run", "Hidden units along the order, with and without alpha"),
    "pruning": Study("variants:pruning", "The 2000 network and NADE, pruned and unpruned"),
    "capacity": Study("benchmarks:capacity", "NADE at the small RBMs' parameter count"),
}
