"""A wrapper that lets a classifier of class codes, such as XGBoost's, take any labels."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if

from resample_kit.exceptions import InputError, format_values
from resample_kit.stored import Stored


def _has_method(name: str) -> Callable[[LabelEncodedClassifier], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), name)


class LabelEncodedClassifier(Stored, ClassifierMixin, BaseEstimator):
    """Fit a classifier on zero-based class codes, and predict the original labels.

    Parameters
    ----------
    estimator : classifier
        It is cloned before fitting. Its `class_weight`, if any, is keyed by label.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone.
    classes_ : ndarray of shape (n_classes,)
        The label of each code.
    """

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: ArrayLike, **fit_params: Any) -> Self:
        classes, codes = np.unique(y, return_inverse=True)
        estimator = clone(self.estimator, safe=False)
        encode_class_weights(estimator, classes)
        estimator.fit(X, codes, **fit_params)
        self.estimator_, self.classes_ = estimator, classes
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[np.asarray(self.estimator_.predict(X), dtype=np.intp)]

    @available_if(_has_method("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        return self.estimator_.predict_proba(X)

    @available_if(_has_method("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        return self.estimator_.decision_function(X)


def encode_class_weights(classifier: Any, classes: np.ndarray) -> None:
    """Replace the labels in every `class_weight` of `classifier` with class codes, in place."""
    codes = {label: code for code, label in enumerate(classes.tolist())}
    for name, value in getattr(classifier, "get_params", dict)().items():
        if name.endswith("class_weight") and isinstance(value, dict):
            if unknown_labels := [label for label in value if label not in codes]:
                raise InputError(
                    f"{name} names {format_values(unknown_labels)}; "
                    f"the classes are {format_values(codes)}"
                )
            weights_by_code = {codes[label]: weight for label, weight in value.items()}
            classifier.set_params(**{name: weights_by_code})
