"""The signature and the docstring of each learner."""
