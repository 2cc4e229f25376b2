"""Metrics of pooled predictions: exact, smoothed, and for many bootstrap replicates at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from resample_kit.exceptions import InputError, format_exception, make_unknown_name_error
from resample_kit.metrics.margins import compute_margin_std, softmax
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions

# The softmax temperature of a smoothed score, in standard deviations of the margin.
SMOOTHING_BANDWIDTH = 0.3
MAX_SCORER_REPLICATES = 200
# No threshold changes a ranking metric, so its decision rule is tuned for another metric.
DECISION_METRICS = {"roc-auc": "g-mean", "average-precision": "f1"}

type Scoring = str | Callable[..., float]


@dataclass(frozen=True)
class BootstrapWeights:
    """The row weights of each bootstrap replicate. Rows in one bucket have the same weight."""

    bucket_index: np.ndarray  # (rows,)
    weights: np.ndarray  # (replicates, buckets)
    pseudo_counts: np.ndarray  # (replicates, classes, classes), added to the confusion matrices

    @classmethod
    def from_unit_weights(cls, predictions: Predictions) -> BootstrapWeights:
        """Return a single replicate that is the original sample."""
        n_classes, row_count = predictions.log_probabilities.shape
        pseudo_counts = np.zeros((1, n_classes, n_classes))
        return cls(np.zeros(row_count, dtype=int), np.ones((1, 1)), pseudo_counts)

    def take(self, indices: np.ndarray, fraction: float) -> BootstrapWeights:
        """Return the weights of the rows at `indices`, with `fraction` of the pseudo-counts."""
        pseudo_counts = fraction * self.pseudo_counts
        return BootstrapWeights(self.bucket_index[indices], self.weights, pseudo_counts)


@dataclass(frozen=True)
class Metric:
    """The base class of metrics. A subclass implements `score_replicates`."""

    name: str
    positive_class: int
    is_balanced: bool  # every class has the same weight, regardless of its size

    def score_replicates(
        self, targets: OutOfFoldTargets, predictions: Predictions, bootstrap: BootstrapWeights
    ) -> np.ndarray:
        """Return the score of each bootstrap replicate."""
        raise NotImplementedError

    def score(self, targets: OutOfFoldTargets, predictions: Predictions) -> float:
        unit_weights = BootstrapWeights.from_unit_weights(predictions)
        return float(self.score_replicates(targets, predictions, unit_weights)[0])

    def score_smoothed(self, targets: OutOfFoldTargets, scores: np.ndarray) -> float:
        """Return the score at the default threshold, with lower variance if the metric allows."""
        return self.score(targets, Predictions(scores.argmax(axis=0), scores))

    @property
    def decision_metric(self) -> Metric:
        """The metric that the decision rule is tuned for."""
        return self


@dataclass(frozen=True)
class ConfusionMetric(Metric):
    """A function of confusion matrices, whose rows are the true classes."""

    formula: Callable[[np.ndarray, int], np.ndarray]  # of the matrices and the positive class

    def score_replicates(
        self, targets: OutOfFoldTargets, predictions: Predictions, bootstrap: BootstrapWeights
    ) -> np.ndarray:
        matrices = compute_confusion_matrices(targets, predictions, bootstrap)
        return self.formula(matrices + bootstrap.pseudo_counts, self.positive_class)

    def score_smoothed(self, targets: OutOfFoldTargets, scores: np.ndarray) -> float:
        temperature = SMOOTHING_BANDWIDTH * compute_margin_std(scores, targets.y)
        soft_votes = softmax(scores / temperature) * targets.sample_weight
        counts = np.array([np.bincount(targets.y, votes, len(soft_votes)) for votes in soft_votes])
        return float(self.formula(counts.T[None], self.positive_class)[0])


@dataclass(frozen=True)
class RankingMetric(Metric):
    """A function of the positive and the negative weight at each score, in descending order."""

    formula: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def score_replicates(
        self, targets: OutOfFoldTargets, predictions: Predictions, bootstrap: BootstrapWeights
    ) -> np.ndarray:
        scores = predictions.log_probabilities
        other_scores = np.delete(scores, self.positive_class, 0)
        log_odds = scores[self.positive_class] - np.logaddexp.reduce(other_scores)
        is_positive, sample_weight = targets.y == self.positive_class, targets.sample_weight
        period_masks = _get_period_masks(targets, is_positive)
        bucket_count, positive_weight = bootstrap.weights.shape[1], sample_weight * is_positive
        bucket_totals = [
            np.bincount(bootstrap.bucket_index[mask], positive_weight[mask], bucket_count)
            for mask in period_masks
        ]
        bucket_weights = np.array(bucket_totals) + 1e-12
        period_fractions = bucket_weights.sum(axis=1) / bucket_weights.sum()
        period_scores = [
            self._score_period(
                log_odds[mask],
                is_positive[mask],
                sample_weight[mask],
                bootstrap.take(mask, fraction),
            )
            for mask, fraction in zip(period_masks, period_fractions, strict=True)
        ]
        # A period that is a single group has the same score in every replicate, so its weight in
        # the average must vary.
        return np.average(period_scores, axis=0, weights=bucket_weights @ bootstrap.weights.T)

    def _score_period(
        self,
        log_odds: np.ndarray,
        is_positive: np.ndarray,
        sample_weight: np.ndarray,
        bootstrap: BootstrapWeights,
    ) -> np.ndarray:
        # Only the order relative to positive rows matters, so the negative rows between two
        # consecutive positive ones get the same rank.
        keys = -log_odds.round(9)
        positive_keys = np.unique(keys[is_positive])
        ranks = positive_keys.searchsorted(keys) + positive_keys.searchsorted(keys, side="right")
        shape = 2 * len(positive_keys) + 1, bootstrap.weights.shape[1]
        histograms = [
            csr_array((sample_weight[mask], (ranks[mask], bootstrap.bucket_index[mask])), shape)
            for mask in (is_positive, ~is_positive)
        ]
        scores = []
        for weights, pseudo_counts in zip(bootstrap.weights, bootstrap.pseudo_counts, strict=True):
            positives, negatives = (histogram @ weights for histogram in histograms)
            # The pseudo-count of an error is distributed like the scores of the opposite class.
            errors = pseudo_counts * (1 - np.eye(len(pseudo_counts)))
            false_negatives = errors[self.positive_class].sum()
            false_positives = errors[:, self.positive_class].sum()
            pseudo_positives = false_negatives * _divide_safely(negatives, negatives.sum())
            pseudo_negatives = false_positives * _divide_safely(positives, positives.sum())
            scores.append(self.formula(positives + pseudo_positives, negatives + pseudo_negatives))
        return np.array(scores)

    @property
    def decision_metric(self) -> Metric:
        return get_metric(DECISION_METRICS[self.name], self.positive_class)


def _get_period_masks(targets: OutOfFoldTargets, is_positive: np.ndarray) -> list[np.ndarray]:
    """Return a mask for each period with positive and negative rows, or else one of all rows.

    If periods were pooled, a drifting base rate would count as discrimination.
    """
    periods = targets.fold_index if targets.is_time_ordered else np.zeros_like(targets.fold_index)
    masks = [periods == period for period in np.unique(periods)]
    return [mask for mask in masks if 0 < is_positive[mask].sum() < mask.sum()] or [periods >= 0]


class MeanAUC(Metric):
    """The mean one-vs-rest AUC, which does not depend on a threshold."""

    def score_replicates(
        self, targets: OutOfFoldTargets, predictions: Predictions, bootstrap: BootstrapWeights
    ) -> np.ndarray:
        n_classes = len(predictions.log_probabilities)
        class_scores = [
            get_metric("roc-auc", code).score_replicates(targets, predictions, bootstrap)
            for code in ([1] if n_classes == 2 else range(n_classes))
        ]
        return np.nanmean(class_scores, axis=0)


@dataclass(frozen=True)
class ScorerMetric(Metric):
    """A scikit-learn scorer, applied to precomputed predictions."""

    scorer: Callable[..., float]
    labels: np.ndarray  # the label that the scorer receives for each class code
    accepts_sample_weight: bool = True

    def score_replicates(
        self, targets: OutOfFoldTargets, predictions: Predictions, bootstrap: BootstrapWeights
    ) -> np.ndarray:
        scores = []
        for weights in bootstrap.weights[:MAX_SCORER_REPLICATES]:
            sample_weight = targets.sample_weight * weights[bootstrap.bucket_index]
            indices: np.ndarray | slice = slice(None)
            kwargs = {"sample_weight": sample_weight} if (sample_weight != 1).any() else {}
            if kwargs and not self.accepts_sample_weight:
                indices, kwargs = _repeat_by_weight(sample_weight, targets), {}
            classifier = _PrecomputedClassifier(predictions.take(indices), self.labels)
            y = targets.y[indices]
            try:
                scores.append(self.scorer(classifier, None, self.labels[y], **kwargs))
            except ValueError:
                if len(np.unique(y)) == len(self.labels):
                    raise
                scores.append(np.nan)  # undefined because a class is absent
        return np.array(scores, dtype=float)

    def score_probe_data(self, sample_weight: float = 1.0) -> float:
        """Return the score of fixed, imperfect predictions, which differs between most scorers."""
        rng, n_classes = np.random.default_rng(0), len(self.labels)
        y = np.append(np.arange(n_classes), rng.integers(n_classes, size=20 * n_classes))
        scores = np.eye(n_classes)[:, y] + rng.normal(size=(n_classes, len(y)))
        targets = OutOfFoldTargets.from_labels(y, np.full(len(y), sample_weight))
        return self.score(targets, Predictions(scores.argmax(axis=0), scores))


def _repeat_by_weight(sample_weight: np.ndarray, targets: OutOfFoldTargets) -> np.ndarray:
    """Return row indices repeated in proportion to `sample_weight`.

    Rows of the class with the lowest mean weight occur about once each.
    """
    counts = np.bincount(targets.y)
    mean_weights = np.bincount(targets.y, targets.sample_weight)[counts > 0] / counts[counts > 0]
    rounding_offsets = np.random.default_rng(0).random(len(sample_weight))
    repeats = sample_weight / mean_weights.min() + rounding_offsets
    return np.repeat(np.arange(len(sample_weight)), repeats.astype(int))


class _PrecomputedClassifier(ClassifierMixin, BaseEstimator):
    """Returns precomputed predictions. `X` is None, so a scorer that reads it fails."""

    def __init__(self, predictions: Predictions, labels: np.ndarray) -> None:
        self.predictions, self.labels = predictions, labels
        self.classes_ = np.sort(labels)

    def predict(self, X: None) -> np.ndarray:
        return self.labels[self.predictions.y_pred]

    def predict_proba(self, X: None) -> np.ndarray:
        return self.predictions.probabilities[np.argsort(self.labels)].T


def compute_confusion_matrices(
    targets: OutOfFoldTargets, predictions: Predictions, bootstrap: BootstrapWeights | None = None
) -> np.ndarray:
    """Return weighted counts of shape (replicates, true class, predicted class).

    Without `bootstrap` there is one replicate. Pseudo-counts are not included.
    """
    bootstrap = bootstrap or BootstrapWeights.from_unit_weights(predictions)
    n_classes, bucket_count = len(predictions.log_probabilities), bootstrap.weights.shape[1]
    flat_index = (bootstrap.bucket_index * n_classes + targets.y) * n_classes + predictions.y_pred
    counts = np.bincount(flat_index, targets.sample_weight, bucket_count * n_classes**2)
    return (bootstrap.weights @ counts.reshape(bucket_count, -1)).reshape(-1, n_classes, n_classes)


def _divide_safely(
    numerator: np.ndarray, denominator: np.ndarray, default: float = 0.0
) -> np.ndarray:
    """Return the quotient, or `default` where `denominator` is not positive."""
    result = np.full(np.shape(numerator), default)
    return np.divide(numerator, denominator, out=result, where=denominator > 0)


def compute_recalls(matrices: np.ndarray) -> np.ndarray:
    """Return each class's recall in each confusion matrix, or NaN if the class is absent."""
    return _divide_safely(matrices.diagonal(0, 1, 2), matrices.sum(axis=2), np.nan)


def compute_precisions(matrices: np.ndarray) -> np.ndarray:
    """Return each class's precision in each confusion matrix, or 0 if it is never predicted."""
    return _divide_safely(matrices.diagonal(0, 1, 2), matrices.sum(axis=1))


def _compute_g_mean(matrices: np.ndarray, positive_class: int) -> np.ndarray:
    return (compute_recalls(matrices) ** (1 / matrices.shape[1])).prod(axis=1)


def _compute_balanced_accuracy(matrices: np.ndarray, positive_class: int) -> np.ndarray:
    return compute_recalls(matrices).mean(axis=1)


def _compute_f1(matrices: np.ndarray, positive_class: int) -> np.ndarray:
    actual = matrices[:, positive_class].sum(axis=1)
    predicted = matrices[:, :, positive_class].sum(axis=1)
    return _divide_safely(2 * matrices[:, positive_class, positive_class], actual + predicted)


def _compute_mcc(matrices: np.ndarray, positive_class: int) -> np.ndarray:
    fractions = matrices / matrices.sum(axis=(1, 2), keepdims=True)
    actual, predicted = fractions.sum(axis=2), fractions.sum(axis=1)
    covariance = fractions.trace(0, 1, 2) - (actual * predicted).sum(axis=1)
    variance_product = (1 - (actual**2).sum(axis=1)) * (1 - (predicted**2).sum(axis=1))
    return _divide_safely(covariance, np.sqrt(np.maximum(variance_product, 0)))


def _compute_roc_auc(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    concordant_pairs = negatives @ (positives.cumsum() - positives / 2)
    return _divide_safely(concordant_pairs, positives.sum() * negatives.sum(), np.nan)


def _compute_average_precision(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    precision = _divide_safely(positives.cumsum(), (positives + negatives).cumsum())
    return _divide_safely(precision @ positives, positives.sum(), np.nan)


# Each metric's class, `is_balanced` and `formula`.
_METRICS: dict[str, tuple[Callable[..., Metric], bool, Callable[..., np.ndarray]]] = {
    "g-mean": (ConfusionMetric, True, _compute_g_mean),
    "f1": (ConfusionMetric, False, _compute_f1),
    "roc-auc": (RankingMetric, True, _compute_roc_auc),
    "average-precision": (RankingMetric, False, _compute_average_precision),
    "balanced-accuracy": (ConfusionMetric, True, _compute_balanced_accuracy),
    "mcc": (ConfusionMetric, False, _compute_mcc),
}
_ALIASES = {"gmean": "g-mean", "auc": "roc-auc", "f-measure": "f1", "matthews-corrcoef": "mcc"}
METRIC_NAMES = tuple(_METRICS)
POSITIVE_CLASS_METRICS = ("f1", "roc-auc", "average-precision")  # they refer to one class


def get_metric(name: str, positive_class: int) -> Metric:
    """Return the built-in metric `name`, which is one of `METRIC_NAMES`."""
    metric_class, is_balanced, formula = _METRICS[name]
    return metric_class(name, positive_class, is_balanced, formula)


def get_scoring_name(scoring: Scoring) -> str:
    """Return the canonical name of `scoring`, without validating or calling it."""
    if not isinstance(scoring, str):
        return getattr(scoring, "__name__", None) or repr(scoring)
    name = "-".join(scoring.lower().replace("_", " ").split())
    return _ALIASES.get(name, name)


def resolve_metric(scoring: Scoring, classes: np.ndarray, positive_class: int) -> Metric:
    """Return the metric for one of `METRIC_NAMES`, a scikit-learn scorer, or a scorer's name."""
    name = get_scoring_name(scoring)
    if not isinstance(scoring, str):
        scorer, labels = scoring, classes
    elif name in _METRICS:
        return get_metric(name, positive_class)
    elif name.replace("-", "_") in get_scorer_names():
        scorer, codes = get_scorer(name.replace("-", "_")), np.arange(len(classes))
        labels = (codes == positive_class).astype(int) if len(classes) == 2 else codes
    else:
        raise make_unknown_name_error("metric", scoring, METRIC_NAMES)
    metric = ScorerMetric(name, positive_class, is_balanced=False, scorer=scorer, labels=labels)
    return _validate_scorer(metric)


def _validate_scorer(metric: ScorerMetric) -> ScorerMetric:
    """Return `metric` with `accepts_sample_weight` set. Reject it if every trial would fail."""
    try:
        metric.score_probe_data()
    except InputError:  # such as that of a stored scorer that could not be loaded
        raise
    except Exception as error:
        raise InputError(
            f"The scorer {metric.name} cannot score these classes: {format_exception(error)}. "
            "It must use only the labels and predict or predict_proba, without X."
        ) from error
    try:
        metric.score_probe_data(sample_weight=2.0)
    except TypeError, ValueError:
        return replace(metric, accepts_sample_weight=False)
    return metric
