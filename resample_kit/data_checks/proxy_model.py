"""A low-cost classifier on the model's features, with which the data checks score splits."""

import numpy as np
from sklearn.base import clone

from resample_kit.classifiers.boosting import BoostedTrees
from resample_kit.model_selection.dataset import Dataset
from resample_kit.model_selection.splits import (
    Split,
    make_period_splits,
    make_stratified_group_splits,
)
from resample_kit.preprocessing.pipeline import FeaturePipeline
from resample_kit.preprocessing.training_set import TrainingSet
from resample_kit.utils.sampling import sample_by_class

PROXY_FOLD_COUNT = 3
# With these time quantiles, the mean training set is about as large as in a stratified split.
PERIOD_START_QUANTILES = (0.4, 0.6, 0.8)
MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 4_000, 40_000  # bounds on a tenth of the rows
MAX_SAMPLE_CELLS = 1_000_000
MIN_ROWS_PER_CLASS = 30
MIN_SAMPLE_GROUPS = 30

# Deep trees memorize rows, as the final model's would. Shallow trees fit a simple signal better.
DEEP_TREES = BoostedTrees(24, 0.2, rounds=25, min_leaf=4, l2=2.0, majority=None)
SHALLOW_TREES = BoostedTrees(4, 0.15, rounds=30, max_features=1.0, majority=None)


def subsample_for_proxy_model(dataset: Dataset, groups: np.ndarray, seed: int) -> Dataset:
    """Return a sample of `dataset`. Minority rows are drawn by `groups`, to stay dependent."""
    y, class_counts = dataset.y, dataset.class_counts
    sample_size = np.clip(len(y) // 10, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS)
    sample_size = min(sample_size, max(MAX_SAMPLE_CELLS // dataset.values.shape[1], 1_000))
    if dataset.table.sparse_blocks:  # text features require several more fits
        sample_size //= 2
    if len(y) <= sample_size:
        return dataset

    sampling_rate = sample_size / 2 / (len(y) - class_counts.max())
    is_sampled_group = np.random.default_rng(seed).random(groups.max() + 1) < sampling_rate
    indices = np.flatnonzero(is_sampled_group[groups])
    # Draw individual rows if the groups are few and large, or if a class would be absent.
    has_all_classes = len(np.unique(y[indices])) == len(class_counts)
    if len(np.unique(groups[indices])) < MIN_SAMPLE_GROUPS or not has_all_classes:
        indices = np.arange(len(y))

    expected_sizes: np.ndarray = class_counts * min(sampling_rate, 1)
    class_sizes = expected_sizes.clip(MIN_ROWS_PER_CLASS, class_counts).astype(int)
    majority_class = class_counts.argmax()
    minority_size = class_sizes.sum() - class_sizes[majority_class]
    class_sizes[majority_class] = max(sample_size - minority_size, sample_size // 2)
    return dataset.take(indices[sample_by_class(y[indices], class_sizes, seed)])


def make_proxy_splits(dataset: Dataset, seed: int) -> list[Split]:
    """Return up to `PROXY_FOLD_COUNT` splits that respect the groups and times of `dataset`."""
    if dataset.times is None:
        return make_stratified_group_splits(dataset.y, dataset.split_groups, PROXY_FOLD_COUNT, seed)
    # Weight the classes equally, or minority rows that occur early would never be tested.
    has_time = np.isfinite(dataset.times)
    if not has_time.any():
        return []
    times, weights = dataset.times[has_time], 1 / dataset.class_counts[dataset.y[has_time]]
    start_times = np.quantile(times, PERIOD_START_QUANTILES, weights=weights, method="inverted_cdf")
    start_times = np.unique(start_times[start_times > times.min()])
    if not len(start_times):
        return []
    return make_period_splits(dataset.times, dataset.split_groups, start_times)


def fit_and_predict(
    classifier: BoostedTrees, dataset: Dataset, y: np.ndarray, split: Split
) -> np.ndarray:
    """Fit a clone of `classifier` to `y`, and return log-probabilities: (classes, test rows)."""
    train, test = split
    training_classes, training_y = np.unique(y[train], return_inverse=True)
    log_probabilities = np.full((y.max() + 1, len(test)), -30.0)
    if len(training_classes) > 1:
        training_data = dataset.take(train)
        training_set = TrainingSet.from_rows(
            training_data.table,
            training_y,
            sample_weight=None,
            groups=training_data.split_groups,
            times=training_data.times,
        )
        matrices = FeaturePipeline(dataset.schema).fit_transform(training_set, ["trees"])
        classifier = clone(classifier).fit(matrices.trees, training_y)
        X_test = matrices.pipeline.transform(dataset.table.take(test)).trees
        log_probabilities[training_classes] = np.log(classifier.predict_proba(X_test).T + 1e-12)
    return log_probabilities
