"""Naive Bayes classifiers. Any order or chunking of the rows gives the batch model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.utils import Tags

from ..estimator.base import Classifier, Fitted

__all__ = ["BernoulliNB", "CategoricalNB", "GaussianNB", "MixedNB", "MultinomialNB"]


class _NaiveBayes(Classifier):
    class_count_ = Fitted("rows")

    def predict_joint_log_proba(self, X: Any) -> NDArray[np.float64]:
        """The logarithm of the joint probability of each row and each of `classes_`."""
        return self._output("joint", X)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """The logarithm of `predict_proba`, exact even where that is rounded to 0."""
        logarithms: NDArray[np.float64] = log_softmax(self._output("joint", X), axis=1)
        return logarithms


class _Categories(_NaiveBayes):
    class_log_prior_ = Fitted("rows")
    n_categories_ = Fitted()
    category_count_ = Fitted("rows")
    feature_log_prob_ = Fitted("rows")


class _Counts(_NaiveBayes):
    class_log_prior_ = Fitted("rows")
    feature_count_ = Fitted("rows")
    feature_log_prob_ = Fitted("rows")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags


class GaussianNB(_NaiveBayes):
    """Naive Bayes with a normal distribution per class and column.

    Parameters
    ----------
    priors : sequence of float, optional
        In the order of `classes_`. The classes' shares stand in until all have been named.
    var_smoothing : float
        This part of the widest column's variance, over all rows so far, is added to each variance.

    Attributes
    ----------
    theta_, var_ : ndarray
        The mean and variance of each class and column.
    class_count_, class_prior_, epsilon_
        As in scikit-learn.
    """

    class_prior_ = Fitted("rows")
    epsilon_ = Fitted()
    theta_ = Fitted("rows")
    var_ = Fitted("rows")

    def __init__(
        self, *, priors: Sequence[float] | None = None, var_smoothing: float = 1e-9
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing


class CategoricalNB(_Categories):
    """Naive Bayes over category codes: whole numbers from 0 to 2^24 - 1.

    New codes may appear at any time. In a row to predict, a code above all that were learned is
    left out. Parameters and attributes are scikit-learn's.
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Sequence[float] | None = None,
        min_categories: int | Sequence[int] | None = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.min_categories = min_categories

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.positive_only = True
        return tags


class MixedNB(_Categories):
    """Naive Bayes with normal distributions for numeric columns and counts for categorical ones.

    Parameters
    ----------
    categorical_features : sequence of int, optional
        The columns of an array that hold category codes. In a `Pipeline`, the encoder decides.
    alpha, fit_prior, class_prior
        As for `CategoricalNB`.
    var_smoothing : float
        This part of a column's own variance is added to its variances, so units do not matter.

    Attributes
    ----------
    theta_, var_ : ndarray
        As for `GaussianNB`, over the numeric columns.
    category_count_, feature_log_prob_, n_categories_
        As for `CategoricalNB`, over the categorical columns.
    """

    theta_ = Fitted("rows")
    var_ = Fitted("rows")

    def __init__(
        self,
        *,
        categorical_features: Sequence[int] | None = None,
        alpha: float = 1.0,
        var_smoothing: float = 1e-9,
        fit_prior: bool = True,
        class_prior: Sequence[float] | None = None,
    ) -> None:
        self.categorical_features = categorical_features
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.fit_prior = fit_prior
        self.class_prior = class_prior


class MultinomialNB(_Counts):
    """Naive Bayes over counts, such as of words. Parameters and attributes are scikit-learn's."""

    def __init__(
        self,
        *,
        alpha: float | Sequence[float] = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Sequence[float] | None = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class BernoulliNB(_Counts):
    """Naive Bayes over present and absent features, with scikit-learn's parameters and attributes.

    Absent features count, yet a sparse row costs time for its stored entries only.
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Sequence[float] | None = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.binarize = binarize
        self.fit_prior = fit_prior
        self.class_prior = class_prior
