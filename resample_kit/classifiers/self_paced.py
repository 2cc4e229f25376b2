"""The self-paced ensemble of Liu et al. (ICDE 2020), an undersampling ensemble of trees."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.tree import DecisionTreeClassifier

from resample_kit.stored import Stored

HARDNESS_BIN_COUNT = 10


class SelfPacedEnsemble(Stored, ClassifierMixin, BaseEstimator):
    """Fits each tree on a balanced sample, drawn by hardness: the earlier trees' error on a row.

    For the first tree, every hardness bin contributes the same total hardness. For the last, every
    bin contributes the same number of rows, which favors the few hard rows.
    """

    def __init__(self, n_estimators: int = 50, random_state: int | None = None) -> None:
        self.n_estimators = n_estimators
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        class_indices = [np.flatnonzero(codes == code) for code in range(len(self.classes_))]
        sample_size, rng = min(map(len, class_indices)), np.random.default_rng(self.random_state)
        self.trees_ = []
        true_class_votes = np.zeros(len(y))
        for tree_index in range(self.n_estimators):
            hardness = 1 - true_class_votes / max(tree_index, 1)
            pace_factor = np.tan(np.pi / 2 * tree_index / self.n_estimators)
            samples = []
            for indices in class_indices:
                probabilities = _compute_sampling_probabilities(hardness[indices], pace_factor)
                samples.append(rng.choice(indices, sample_size, replace=False, p=probabilities))
            rows = np.concatenate(samples)
            tree = DecisionTreeClassifier(random_state=rng.integers(2**31))
            tree.fit(X[rows], codes[rows], None if sample_weight is None else sample_weight[rows])
            true_class_votes += tree.predict_proba(X)[np.arange(len(y)), codes]
            self.trees_.append(tree)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return np.mean([tree.predict_proba(X) for tree in self.trees_], axis=0)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def _compute_sampling_probabilities(hardness: np.ndarray, pace_factor: float) -> np.ndarray:
    bins = np.minimum(hardness * HARDNESS_BIN_COUNT, HARDNESS_BIN_COUNT - 1).astype(int)
    bin_sizes = np.bincount(bins)[bins]
    mean_hardness = np.bincount(bins, hardness)[bins] / bin_sizes
    weights = 1 / ((mean_hardness + pace_factor + 1e-6) * bin_sizes)
    return weights / weights.sum()
