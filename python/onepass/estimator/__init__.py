"""The scikit-learn protocol and the predict methods, written once for every model."""
