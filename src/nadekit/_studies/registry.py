"""The studies that `nadekit reproduce` knows. This module imports none of them."""

from typing import NamedTuple


class Study(NamedTuple):
    """`target` is "module:function" within this package. The function takes a `Workspace`."""

    target: str
    summary: str


STUDIES = {
    "benchmarks": Study("benchmarks:run", "Every model on the NADE paper's eight benchmarks"),
    "mnist": Study("large_rbm:run", "NADE against a 500-unit RBM under AIS, with samples"),
    "family": Study("family:run", "NADE, its deep form, NADE-k and ConvNADE on the fixed MNIST"),
    "steps": Study("family:steps", "NADE-k with five steps against one"),
    "orders": Study("variants:orders", "Twelve random orders against the test set's uncertainty"),
    "tying": Study("variants:tying", "Tied against untied weights"),
    "tying-numbers": Study("variants:tying_numbers", "The same on three real-valued tables"),
    "saturation": Study("variants:saturation", "Units along the order, with and without alpha"),
    "pruning": Study("variants:pruning", "The 2000 network and NADE, pruned and unpruned"),
    "capacity": Study("benchmarks:capacity", "NADE at the small RBMs' parameter count"),
    "features": Study("wang:features", "Wang and Wu's Table 2: a network on reweighted features"),
    "other-classifiers": Study("wang:other_classifiers", "Their Tables 3 to 5: SVM and trees"),
    "initialisation": Study("wang:initialisation", "Their Table 8: a reweighted first layer"),
    "sweeps": Study("wang:sweeps", "Their Tables 6, 7, 9 and 10, and Figures 1 and 2"),
    "schemes": Study("wang:schemes", "Reweighting by hidden unit, by input, and exactly"),
    "reweighting-uncapped": Study("wang:uncapped", "Those five without their cost caps; very slow"),
    "classifier": Study("classification:run", "NADEClassifier beside two baselines"),
    "few-labels": Study("classification:few_labels", "NADEClassifier with 100 to 1,000 labels"),
}
