"""Every public estimator, and its module. A model file may name these and no others."""

ESTIMATOR_HOMES = {
    "NADE": "_models.nade",
    "NADEEnsemble": "_models.ensemble",
    "BengioNet": "_models.bengio_net",
    "BernoulliMixture": "_models.mixture",
    "FVSBN": "_models.fvsbn",
    "MultinomialRBM": "_models.rbm",
    "RBForest": "_models.rbm",
    "RBM": "_models.rbm",
    "NADEClassifier": "_tasks.classifier",
    "NADEImputer": "_tasks.imputer",
    "NADEOutlierDetector": "_tasks.outliers",
    "ReweightedFeatures": "_tasks.features",
}
