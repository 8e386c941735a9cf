"""Published test NLLs, in nats a row.

Unless noted they are from Larochelle and Murray (2011), "The Neural Autoregressive Distribution
Estimator". That paper prints gains over the mixture, from which these are derived.
"""

_SETS = ("adult", "connect4", "dna", "mushrooms", "nips", "ocr_letters", "rcv1", "web")
_TABLE = {
    "mixture": (20.44, 23.41, 98.19, 14.46, 290.02, 40.56, 47.59, 30.16),
    "rbm": (16.26, 22.66, 96.74, 15.15, 277.37, 43.05, 48.88, 29.38),
    "multinomial-rbm": (16.29, 25.13, 96.74, 15.15, 278.77, 39.57, 47.63, 30.14),
    "rbforest": (16.32, 22.82, 96.80, 14.42, 277.41, 36.78, 47.03, 30.31),
    "fvsbn": (13.17, 12.39, 83.64, 10.27, 276.88, 39.30, 49.84, 29.35),
    "nade": (13.19, 11.99, 84.81, 9.81, 273.08, 27.22, 46.66, 28.39),
}

# By data set, then by model.
BENCHMARKS = {
    name: {model: row[index] for model, row in _TABLE.items()} for index, name in enumerate(_SETS)
}

# The RBM has 500 units, was trained by CD-25, and was scored by AIS.
BINARIZED_MNIST = {"fvsbn": 97.45, "nade": 88.86, "rbm": 86.34}

# By our model's name: the nearest published one. The deep NADEs are from Uria and others (2014),
# NADE-k from the runs that Raiko and others (2014) released, and PixelCNN from van den Oord and
# others (2016).
MNIST_FAMILY = {
    "NADE": (BINARIZED_MNIST["nade"], "500 units"),
    "deep orderless NADE": (89.17, "two layers of 500 units, one order"),
    "its ensemble of orders": (85.10, "the same, 128 orders"),
    "NADE-k": (89.43, "k = 5, one layer of 500 units, one order"),
    "ConvNADE": (81.30, "PixelCNN"),
}

# The standard deviation of NADE's test NLL over twelve random orders.
ORDER_SPREAD = {"dna": 0.050, "mushrooms": 0.045, "nips": 0.150}
