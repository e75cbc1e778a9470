"""Where each public name lives. Modules load on first use: scikit-learn is slow to import."""

LEARNERS = {
    "AdaGradClassifier": "learners.adaptive",
    "AdaGradRegressor": "learners.adaptive",
    "FTRLClassifier": "learners.adaptive",
    "FTRLRegressor": "learners.adaptive",
    "BernoulliNB": "learners.naive_bayes",
    "CategoricalNB": "learners.naive_bayes",
    "GaussianNB": "learners.naive_bayes",
    "MixedNB": "learners.naive_bayes",
    "MultinomialNB": "learners.naive_bayes",
    "MLPClassifier": "learners.neural_network",
    "MLPRegressor": "learners.neural_network",
    "HoeffdingTreeClassifier": "learners.tree",
    "OnlineBaggingClassifier": "learners.ensemble",
    "OnlineBaggingRegressor": "learners.ensemble",
    "OnlineBoostingClassifier": "learners.ensemble",
    "IncrementalPCA": "learners.minibatch",
    "MiniBatchDictionaryLearning": "learners.minibatch",
    "MiniBatchKMeans": "learners.minibatch",
    "SAGClassifier": "learners.sag",
    "SAGRegressor": "learners.sag",
    "RLSRegressor": "learners.least_squares",
    "KernelRLSRegressor": "learners.kernel",
    "KernelSGDClassifier": "learners.kernel",
    "KernelSGDRegressor": "learners.kernel",
    "KernelApproximation": "learners.kernel_approximation",
    "Nystroem": "learners.kernel_approximation",
    "RandomFourierFeatures": "learners.kernel_approximation",
    "Perceptron": "learners.sgd",
    "SGDClassifier": "learners.sgd",
    "SGDOneClassSVM": "learners.sgd",
    "SGDRegressor": "learners.sgd",
}

OTHERS = {
    "ADWIN": "learners.drift",
    "Encoder": "models.pipeline",
    "Frozen": "estimator.scoring",
    "Pipeline": "models.pipeline",
    "Leaderboard": "reports.board",
    "Report": "reports.report",
    "compare": "runs.replaying",
    "evaluate": "runs.evaluating",
    "predict": "runs.predicting",
    "replay": "runs.replaying",
    "load": "models.loading",
    "merge": "models.merging",
    "oco": "oco",
}

# Results that a pickle may name, though no program does.
RESULTS = dict.fromkeys(("Column", "Feature", "FrozenPipeline"), "estimator.record_scoring")

# The modules in which the pickles of release 0.1 look for their classes.
PICKLED_MODULES = (
    "_record_scoring",
    "_report",
    "_scoring",
    "adaptive",
    "drift",
    "ensemble",
    "kernel",
    "kernel_approximation",
    "least_squares",
    "minibatch",
    "naive_bayes",
    "neural_network",
    "pipeline",
    "sag",
    "sgd",
    "tree",
)
