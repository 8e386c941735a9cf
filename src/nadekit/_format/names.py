"""Every public estimator, and its module. A model file may name these and no others."""

ESTIMATOR_HOMES = {
    "NADE": "_estimators.nade",
    "NADEEnsemble": "_estimators.ensemble",
    "BengioNet": "_baselines.bengio_net",
    "BernoulliMixture": "_baselines.bernoulli_mixture",
    "FVSBN": "_baselines.fvsbn",
    "MultinomialRBM": "_baselines.rbm.estimators",
    "RBForest": "_baselines.rbm.estimators",
    "RBM": "_baselines.rbm.estimators",
    "NADEClassifier": "_tasks.classifier.estimator",
    "NADEImputer": "_tasks.imputer",
    "NADEOutlierDetector": "_tasks.outliers",
    "ReweightedFeatures": "_tasks.features",
}
