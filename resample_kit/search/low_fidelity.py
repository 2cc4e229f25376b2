"""Low-fidelity versions of costly classifiers: several times cheaper, with similar rankings."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.svm import SVC

from resample_kit.utils.sampling import sample_by_class

TREE_REDUCTION_FACTOR = 5
ROW_FRACTION = 0.4  # for an SVM
MIN_TREES = 10
MIN_ROWS_PER_CLASS = 30
MAX_LEARNING_RATE = 0.5  # boosting overshoots above this


def supports_low_fidelity(classifier: BaseEstimator) -> bool:
    return isinstance(classifier, SVC) or _get_tree_count(classifier) >= 3 * MIN_TREES


def configure_low_fidelity(classifier: BaseEstimator, y: np.ndarray) -> np.ndarray | slice:
    """Reduce the cost of the unfitted `classifier` in place, and return the rows to fit it on."""
    if isinstance(classifier, SVC):
        class_counts = np.bincount(y)
        fraction = min(max(ROW_FRACTION, MIN_ROWS_PER_CLASS / class_counts.min()), 1)
        classifier.set_params(C=classifier.C / fraction)  # preserves the total weight of the loss
        return sample_by_class(y, np.ceil(fraction * class_counts).astype(int), seed=0)
    tree_count = _get_tree_count(classifier)
    reduced_count = max(tree_count // TREE_REDUCTION_FACTOR, MIN_TREES)
    classifier.set_params(**{_get_tree_count_parameter(classifier): reduced_count})
    if isinstance(learning_rate := classifier.get_params().get("learning_rate"), float):
        scaled_rate = min(learning_rate * tree_count / reduced_count, MAX_LEARNING_RATE)
        classifier.set_params(learning_rate=max(learning_rate, scaled_rate))
    return slice(None)


def _get_tree_count_parameter(classifier: BaseEstimator) -> str:
    return "max_iter" if isinstance(classifier, HistGradientBoostingClassifier) else "n_estimators"


def _get_tree_count(classifier: BaseEstimator) -> int:
    """Return 0 for a classifier that is not a tree ensemble."""
    params = classifier.get_params() if hasattr(classifier, "get_params") else {}
    tree_count = params.get(_get_tree_count_parameter(classifier))
    return tree_count if isinstance(tree_count, int) else 0
