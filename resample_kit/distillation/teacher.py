"""The teacher: a calibrated ensemble, fitted on the training rows alone.

Its members are fitted on three inner folds. Their out-of-fold margins select the members, calibrate
them and place the threshold, and the three fits of each member are averaged. That scores higher
than fixed weights on one fit of each member.
"""

import pickle
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from resample_kit.classifiers.boosting import BoostedTrees
from resample_kit.classifiers.hash_forest import HashForest
from resample_kit.classifiers.kernel import KernelMachine
from resample_kit.ensemble.ensemble import EnsembleWeights
from resample_kit.ensemble.selection import GreedyEnsembleSelector
from resample_kit.metrics.margins import compute_margins
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.utils.fold_cache import shared_in_fold
from resample_kit.utils.sampling import repeat_rows_by_weight, sample_by_class

INNER_FOLD_COUNT = 3
MAX_CLASS_ROWS = 30_000
MAX_MAJORITY_RATIO = 10  # rows of a class per minority row, above MIN_MAJORITY_ROWS
MIN_MAJORITY_ROWS = 2_000
LARGE_MINORITY_ROWS = 300  # enough for deeper trees
MAX_BOOSTING_CLASSES = 20


@dataclass(frozen=True, eq=False)
class Teacher:
    """A fitted teacher. It compares by identity, so that it can be part of a cache key."""

    scale: np.ndarray  # of each column
    member_fits: list[list[BaseEstimator]]  # for each member, its fit on each inner fold
    weights: EnsembleWeights
    targets: OutOfFoldTargets  # of the training rows
    out_of_fold_log_probabilities: np.ndarray

    @property
    def nbytes(self) -> int:
        """The approximate size, for the fold cache. Pickling the members would be slow."""
        return 200 * self.out_of_fold_log_probabilities.size

    def predict_log_probabilities(self, X: np.ndarray) -> np.ndarray:
        """Return shape (classes, rows), at the class frequencies of the training rows."""
        n_classes, scaled = len(self.out_of_fold_log_probabilities), X / self.scale
        margins = [
            np.mean([compute_margins(fit, scaled, n_classes) for fit in fits], axis=0)
            for fits in self.member_fits
        ]
        return self.weights.combine_margins(np.stack(margins))


@shared_in_fold
def fit_teacher(
    X: np.ndarray,
    y: np.ndarray,
    sample_weight: np.ndarray | None,
    seed: int,
    pickled_classifier: bytes | None,
) -> Teacher:
    """Return the teacher of `X` and the class codes `y`. Each class needs two rows.

    `pickled_classifier` replaces the built-in members. As bytes, it is a key of the fold cache.
    """
    X, y, row_weights, sampling_weights = _subsample_rows(X, y, sample_weight, seed)
    scale = _compute_scale(X) if pickled_classifier is None else np.ones(X.shape[1])
    X, n_classes = X / scale, y.max() + 1
    members = [pickle.loads(pickled_classifier)] if pickled_classifier else _make_members(y)

    fold_index = _assign_inner_folds(y)
    member_fits: list[list[BaseEstimator]] = [[] for _ in members]
    margins = np.empty((len(members), 1 if n_classes == 2 else n_classes, len(y)))
    for fold in np.unique(fold_index).tolist():
        is_test = fold_index == fold
        X_train, y_train = X[~is_test], y[~is_test]
        weights = None if row_weights is None else row_weights[~is_test]
        for member, fits, member_margins in zip(members, member_fits, margins, strict=True):
            fits.append(_fit_member(member, X_train, y_train, weights, seed + fold))
            member_margins[:, is_test] = compute_margins(fits[-1], X[is_test], n_classes)

    total_weights = sampling_weights if row_weights is None else sampling_weights * row_weights
    targets = OutOfFoldTargets.from_labels(y, total_weights)
    selector = GreedyEnsembleSelector(margins, targets)
    ensemble_weights = selector.fit_weights(range(len(members)), len(members))
    selected = ensemble_weights.member_indices
    return Teacher(
        scale=scale,
        member_fits=[member_fits[index] for index in selected],
        weights=ensemble_weights,
        targets=targets,
        out_of_fold_log_probabilities=ensemble_weights.combine_margins(margins[selected]),
    )


def _subsample_rows(
    X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray]:
    """Return a sample's rows, labels and weights, and the weights that restore the class sizes."""
    counts = np.bincount(y)
    minority_count = counts.sum() - counts.max()
    max_size = np.clip(MAX_MAJORITY_RATIO * minority_count, MIN_MAJORITY_ROWS, MAX_CLASS_ROWS)
    sizes = np.minimum(counts, max_size)
    rows = sample_by_class(y, sizes, seed)
    weights = None if sample_weight is None else sample_weight[rows] / sample_weight.mean()
    return X[rows], y[rows], weights, (counts / sizes)[y[rows]]


def _compute_scale(X: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation, but 1 for a 0/1 column, which it would magnify."""
    std = X.std(axis=0)
    is_indicator = ((X == 0) | (X == 1)).all(axis=0)
    return np.where(is_indicator | (std < 1e-12), 1.0, std)


def _make_members(y: np.ndarray) -> list[BaseEstimator]:
    counts = np.bincount(y)
    is_large = counts.sum() - counts.max() >= LARGE_MINORITY_ROWS
    members: list[BaseEstimator] = [
        KernelMachine(C=300, gamma=0.2),
        KernelMachine(C=2, gamma=0.3, n_centres=60),
        HashForest(n_trees=40, majority=3),
    ]
    if len(counts) <= MAX_BOOSTING_CLASSES:
        boosting = BoostedTrees(
            leaves=16 if is_large else 6,
            learning_rate=0.15,
            rounds=50,
            min_leaf=10,
            l2=5,
            balance=1,
            random_cuts=not is_large,
            max_features=0.7,
        )
        members.append(boosting)
    return members


def _assign_inner_folds(y: np.ndarray) -> np.ndarray:
    """Return each row's stratified fold. A class of two rows is still in every training set."""
    fold_index = np.empty(len(y), dtype=np.intp)
    for code, count in enumerate(np.bincount(y)):
        fold_index[y == code] = np.arange(count) % INNER_FOLD_COUNT
    return fold_index


def _fit_member(
    member: BaseEstimator,
    X: np.ndarray,
    y: np.ndarray,
    sample_weight: np.ndarray | None,
    seed: int,
) -> BaseEstimator:
    member = clone(member)
    params = member.get_params()
    unset_seeds = [key for key in params if key.endswith("random_state") and params[key] is None]
    member.set_params(**dict.fromkeys(unset_seeds, seed))
    if sample_weight is None:
        return member.fit(X, y)
    if has_fit_parameter(member, "sample_weight"):
        return member.fit(X, y, sample_weight=sample_weight)
    rows = repeat_rows_by_weight(y, sample_weight, seed)
    return member.fit(X[rows], y[rows])
