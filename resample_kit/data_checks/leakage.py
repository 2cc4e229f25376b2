"""Detection of target leakage, with an estimate of the score without the leaking columns."""

from dataclasses import replace

import numpy as np

from resample_kit.data_checks.proxy_model import (
    DEEP_TREES,
    SHALLOW_TREES,
    fit_and_predict,
    make_proxy_splits,
    subsample_for_proxy_model,
)
from resample_kit.diagnostics import Diagnostic, format_option
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import Metric, get_metric
from resample_kit.model_selection.dataset import Dataset
from resample_kit.schema.parsers import SparseMatrixParser
from resample_kit.thresholds.rule import fit_decision_rule
from resample_kit.utils.sampling import sample_by_class

MIN_ROWS_PER_CLASS, MAX_ROWS_PER_CLASS = 5, 1_000
MIN_ROWS = 30  # with fewer rows, some column separates the classes by chance
# A column separates the classes if its nearest-neighbor recall reaches both of these.
MIN_MEAN_RECALL, MIN_CLASS_RECALL = 0.96, 0.88
# The task is easy, rather than leaking, if more than this many columns and more than half of all
# columns separate the classes, or if the other columns come this close to a perfect score.
MAX_LEAKING_COLUMNS = 3
MIN_SCORE_DROP = 0.03
MAX_ONE_VS_REST_CLASSES = 20  # each costs a sort of every column


def diagnose_leakage(dataset: Dataset, metric: Metric, seed: int) -> list[Diagnostic]:
    """Return a diagnostic per column that separates the classes alone, if the others cannot.

    If there is none, test each of several classes against the rest.
    """
    diagnostics = _diagnose_columns(dataset, metric, seed, "the target")
    if diagnostics or not 2 < len(dataset.classes) <= MAX_ONE_VS_REST_CLASSES:
        return diagnostics
    by_column: dict[str | None, Diagnostic] = {}
    for code, label in enumerate(dataset.classes):
        binary = replace(
            dataset, y=(dataset.y == code).astype(int), classes=np.arange(2), positive_class=1
        )
        target = f"class {str(label)!r}"
        for diagnostic in _diagnose_columns(binary, get_metric("g-mean", 1), seed, target):
            by_column.setdefault(diagnostic.column, diagnostic)
    return list(by_column.values())


def _diagnose_columns(dataset: Dataset, metric: Metric, seed: int, target: str) -> list[Diagnostic]:
    """Return the diagnostics for the labels of `dataset`, which `target` describes."""
    names, feature_count = _find_separating_columns(dataset), len(dataset.schema.parsers)
    if len(names) in (0, feature_count) or len(names) > max(MAX_LEAKING_COLUMNS, feature_count / 2):
        return []
    sample = subsample_for_proxy_model(dataset, dataset.split_groups, seed)
    score = _estimate_score(sample.drop_columns(names), dataset.population_counts, metric, seed)
    if score is None:
        expectation = ""
    elif score > _compute_perfect_score(sample, metric) - MIN_SCORE_DROP:
        return []
    else:
        columns = "it" if len(names) == 1 else f"all {len(names)} such columns"
        expectation = f" Without {columns}, expect {metric.name} of about {score:.2f} for {target}."
    return [
        Diagnostic(
            "target-leakage",
            f"Column {name!r} predicts {target} by itself, which suggests target leakage. If it "
            f"is not known at prediction time, exclude it with {_format_drop_option(name)}."
            f"{expectation}",
            column=name,
            values={"metric": metric.name, "score_without_leakage": score},
        )
        for name in names
    ]


def _format_drop_option(name: str) -> str:
    return format_option("--drop", "kinds=" + repr({name: "ignored"}))


def _find_separating_columns(dataset: Dataset) -> list[str]:
    """Return the columns in whose sort order nearly every row is adjacent to rows of its class."""
    # Use one row per group and class, or the neighbors of a row would be its duplicates.
    keys = dataset.split_groups * len(dataset.classes) + dataset.y
    _, indices = np.unique(keys, return_index=True)
    class_counts = np.bincount(dataset.y[indices])
    sample_sizes = np.where(class_counts >= MIN_ROWS_PER_CLASS, MAX_ROWS_PER_CLASS, 0)
    indices = indices[sample_by_class(dataset.y[indices], sample_sizes, 0)]
    if np.count_nonzero(sample_sizes) < 2 or len(indices) < MIN_ROWS:
        return []
    # Shuffle, so that tied values are not ordered by class.
    indices = np.random.default_rng(0).permutation(indices)
    _, y = np.unique(dataset.y[indices], return_inverse=True)
    return [
        parser.name
        for parser, column in zip(dataset.schema.parsers, dataset.values[indices].T, strict=True)
        if parser.name != dataset.time_column
        and not isinstance(parser, SparseMatrixParser)
        and _are_classes_contiguous(y[np.argsort(column, kind="stable")])
    ]


def _are_classes_contiguous(y: np.ndarray) -> bool:
    """Return whether nearly every label in `y` equals at least two of the four adjacent labels."""
    padded = np.pad(y, 2, mode="reflect")
    match_counts = sum(padded[start : start + len(y)] == y for start in (0, 1, 3, 4))
    recalls = np.bincount(y, match_counts >= 2) / np.bincount(y)
    return bool(recalls.mean() >= MIN_MEAN_RECALL and recalls.min() >= MIN_CLASS_RECALL)


def _compute_perfect_score(dataset: Dataset, metric: Metric) -> float:
    is_true_class = np.arange(len(dataset.classes))[:, None] == dataset.y
    predictions = Predictions(dataset.y, np.where(is_true_class, 0.0, -30.0))
    return metric.score(OutOfFoldTargets.from_labels(dataset.y), predictions)


def _estimate_score(
    sample: Dataset, class_counts: np.ndarray, metric: Metric, seed: int
) -> float | None:
    """Return the better proxy model's score, or None if some class has no test rows.

    The rows of `sample` are reweighted to `class_counts`, the class sizes of the full dataset.
    """
    splits = make_proxy_splits(sample, seed)
    test_indices = np.concatenate([np.arange(0), *(test for _, test in splits)])
    y = sample.y[test_indices]
    if len(np.unique(y)) < len(class_counts):
        return None
    sampling_weight = class_counts / sample.class_counts
    sample_weight = sampling_weight[y]
    if sample.sample_weight is not None:
        sample_weight = sample_weight * sample.sample_weight[test_indices]
    targets = OutOfFoldTargets.from_labels(y, sample_weight)
    scores = []
    for classifier in (SHALLOW_TREES, DEEP_TREES):
        log_probabilities = np.hstack(
            [fit_and_predict(classifier, sample, sample.y, split) for split in splits]
        )
        log_probabilities += np.log(sampling_weight)[:, None]
        rule = fit_decision_rule(metric, targets, log_probabilities)
        scores.append(metric.score(targets, rule.make_predictions(log_probabilities)))
    return max(scores)
