"""Fitting a classifier, or the last steps of a pipeline, on resampled and weighted rows."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from resample_kit.classifiers.label_encoded import LabelEncodedClassifier
from resample_kit.resampling.feature_sampler import take_rows
from resample_kit.utils.sampling import repeat_rows_by_weight, sample_by_class

PROBE_ROWS_PER_CLASS = 10


def fit_classifier(
    classifier: Any,
    X: Any,
    y: np.ndarray,
    *,
    sample_weight: np.ndarray | None,
    seed: int,
    classes: np.ndarray | None = None,
    fit_params: Mapping[str, Any] | None = None,
) -> Any:
    """Fit `classifier` on the class codes `y`, or on their labels in `classes`, and return it.

    A classifier that does not take weights gets rows that are repeated in proportion to them.
    """
    fit_params = dict(fit_params or {})
    if sample_weight is not None:
        if weight_key := _find_weight_parameter(classifier):
            fit_params[weight_key] = sample_weight
        else:
            rows = repeat_rows_by_weight(y, sample_weight, seed)
            X, y = take_rows(X, rows), y[rows]
            fit_params = {
                name: value[rows] if name == "validation" else value
                for name, value in fit_params.items()
            }
    with config_context(enable_metadata_routing=False):  # which would reject `step__parameter`
        if classes is not None:
            return _fit_on_labels(classifier, X, y, classes, fit_params)
        classifier.fit(X, y, **fit_params)
    return classifier


def _fit_on_labels(
    classifier: Any, X: Any, y: np.ndarray, classes: np.ndarray, fit_params: Mapping[str, Any]
) -> Any:
    """Return the fitted `classifier`, in a `LabelEncodedClassifier` if it takes only class codes.

    No tag declares that restriction, so it is detected from the result of a fit on the labels.
    """
    are_codes = _have_equal_labels(classes, range(len(classes)))
    wrapper = LabelEncodedClassifier(deepcopy(classifier))
    if isinstance(classifier, BaseEstimator):
        try:
            classifier.fit(X, classes[y], **fit_params)
            if _have_equal_labels(getattr(classifier, "classes_", ()), classes) and (
                are_codes or _predicts_labels(classifier, X, y, classes)
            ):
                return classifier
        except ValueError, TypeError, IndexError:
            if are_codes:
                raise
    return wrapper.fit(X, classes[y], **fit_params)


def _have_equal_labels(first: Any, second: Any) -> bool:
    """Compare by `repr`, so that 1, 1.0 and True differ."""
    return repr(np.asarray(first).tolist()) == repr(np.asarray(second).tolist())


def _predicts_labels(classifier: Any, X: Any, y: np.ndarray, classes: np.ndarray) -> bool:
    rows = sample_by_class(y, np.full(len(classes), PROBE_ROWS_PER_CLASS), seed=0)
    predicted = np.ravel(classifier.predict(take_rows(X, rows)))
    return set(map(repr, predicted.tolist())) <= set(map(repr, classes.tolist()))


def _find_weight_parameter(classifier: Any) -> str | None:
    """Return the key of `fit` that passes weights to the final estimator, if there is one."""
    if not isinstance(classifier, Pipeline):
        return "sample_weight" if has_fit_parameter(classifier, "sample_weight") else None
    if any(hasattr(step, "fit_resample") for _, step in classifier.steps[:-1]):
        return None
    name, final_step = classifier.steps[-1]
    key = _find_weight_parameter(final_step)
    return key and f"{name}__{key}"
