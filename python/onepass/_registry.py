"""Where each public name lives. Modules load on first use: scikit-learn is slow to import."""

LEARNERS = {
    "AdaGradClassifier": "adaptive",
    "AdaGradRegressor": "adaptive",
    "FTRLClassifier": "adaptive",
    "FTRLRegressor": "adaptive",
    "IncrementalPCA": "minibatch",
    "MiniBatchDictionaryLearning": "minibatch",
    "MiniBatchKMeans": "minibatch",
    "SAGClassifier": "sag",
    "SAGRegressor": "sag",
    "RLSRegressor": "least_squares",
    "KernelRLSRegressor": "kernel",
    "KernelSGDClassifier": "kernel",
    "KernelSGDRegressor": "kernel",
    "KernelApproximation": "kernel_approximation",
    "Nystroem": "kernel_approximation",
    "RandomFourierFeatures": "kernel_approximation",
    "Perceptron": "sgd",
    "SGDClassifier": "sgd",
    "SGDOneClassSVM": "sgd",
    "SGDRegressor": "sgd",
}

OTHERS = {
    "Frozen": "_scoring",
    "load": "_load",
    "merge": "_merge",
    "oco": "oco",
}
