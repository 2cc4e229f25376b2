"""Confidence intervals of scores, by a Bayesian cluster bootstrap."""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import BootstrapWeights, Metric, RankingMetric
from resample_kit.stored import Stored

REPLICATE_COUNT = 1000
BUCKET_COUNT = 400
# With fewer groups in a class, the skewness of the replicates is noise.
MIN_GROUPS_FOR_SKEWNESS = 7
# Folds share training rows, so their errors are correlated, which a bootstrap of the test rows
# cannot detect (Bates, Hastie and Tibshirani, 2023). Set by the simulations in studies/.
CV_WIDTH_FACTOR = 1.2
SCORE_BOUNDS = (-1, 0, 1)


@dataclass(frozen=True)
class Estimate(Stored):
    """A score with its 95% confidence interval.

    Attributes
    ----------
    estimate : float
        The point estimate.
    low, high : float
        The bounds of the interval.
    """

    estimate: float
    low: float
    high: float


class Bootstrap:
    """One set of replicates for all predictions of `targets`, so that differences are paired."""

    def __init__(self, targets: OutOfFoldTargets, metric: Metric, seed: int) -> None:
        self.targets, self.metric = targets, metric
        rng = np.random.default_rng(seed)
        class_counts = np.bincount(targets.y)
        n_classes = len(class_counts)
        groups = np.unique(targets.groups, return_inverse=True)[1]
        self.min_group_count = min(
            len(np.unique(groups[targets.y == code])) for code in range(n_classes)
        )

        # Groups are assigned to buckets round-robin, smallest class first. That is as accurate as
        # one weight per group, at a constant cost.
        min_class_count = np.full(groups.max() + 1, class_counts.max())
        np.minimum.at(min_class_count, groups, class_counts[targets.y])
        group_ranks = np.argsort(np.lexsort((rng.random(len(min_class_count)), min_class_count)))
        is_expensive = n_classes > 20 or isinstance(metric, RankingMetric)
        replicate_count = REPLICATE_COUNT // 3 if is_expensive else REPLICATE_COUNT
        weights = rng.exponential(size=(replicate_count, BUCKET_COUNT))

        # The Jeffreys prior adds half a correct and half an incorrect prediction per class, so
        # that a recall of 10 out of 10 still has an interval.
        identity = np.eye(n_classes)
        prior = (identity + (1 - identity) / (n_classes - 1)) / 2
        pseudo_counts = rng.gamma(prior, size=(replicate_count, n_classes, n_classes))
        mean_weights = np.bincount(targets.y, targets.sample_weight) / class_counts
        self.weights = BootstrapWeights(
            group_ranks[groups] % BUCKET_COUNT, weights, pseudo_counts * mean_weights[:, None]
        )

    def with_metric(self, metric: Metric) -> Bootstrap:
        """Return a bootstrap of `metric` that has the same replicates."""
        bootstrap = copy(self)
        bootstrap.metric = metric
        return bootstrap

    def estimate_score(self, predictions: Predictions, width_factor: float = 1.0) -> Estimate:
        """Return the score of `predictions`, with an interval widened by `width_factor`."""
        score = self.metric.score(self.targets, predictions)
        replicates = self.metric.score_replicates(self.targets, predictions, self.weights)
        return self.compute_interval(score, replicates, width_factor)

    def estimate_difference(
        self, predictions: Predictions, baseline: Predictions, width_factor: float = 1.0
    ) -> Estimate:
        """Return the score of `predictions` minus that of `baseline`, with a paired interval."""
        metric, targets = self.metric, self.targets
        difference = metric.score(targets, predictions) - metric.score(targets, baseline)
        # Pseudo-counts are not paired: two classifiers that agree on every observed minority row
        # may still disagree on new ones.
        unpaired = replace(self.weights, pseudo_counts=self.weights.pseudo_counts[::-1])
        replicates = metric.score_replicates(targets, predictions, self.weights)
        replicates = replicates - metric.score_replicates(targets, baseline, unpaired)
        return self.compute_interval(difference, replicates, width_factor, bounds=())

    def estimate_cv_score(self, predictions: Predictions) -> Estimate:
        """Return the expected score of a model fitted on all rows, from out-of-fold predictions."""
        return self.estimate_score(predictions, width_factor=CV_WIDTH_FACTOR)

    def compute_interval(
        self,
        score: float,
        replicates: np.ndarray,
        width_factor: float = 1.0,
        bounds: tuple[float, ...] = SCORE_BOUNDS,
    ) -> Estimate:
        """Return the interval of `score`, clipped at any of `bounds` that no replicate crosses."""
        low, high = np.nanquantile(replicates, [0.025, 0.975])
        # With few groups a bootstrap interval is too narrow, by the ratio of Student's t quantile
        # to the normal one.
        degrees_of_freedom = max(self.min_group_count - 1, 2)
        quantile_ratio = stdtrit(degrees_of_freedom, 0.975) / ndtri(0.975)
        width_factor *= quantile_ratio * np.sqrt((degrees_of_freedom + 2) / degrees_of_freedom)
        low = score - width_factor * max(score - low, 0)
        high = score + width_factor * max(high - score, 0)
        if self.min_group_count < MIN_GROUPS_FOR_SKEWNESS:
            half_width = max(score - low, high - score)
            low, high = score - half_width, score + half_width
        for bound in bounds:
            low = max(low, bound) if min(score, np.nanmin(replicates)) >= bound else low
            high = min(high, bound) if max(score, np.nanmax(replicates)) <= bound else high
        return Estimate(score, float(low), float(high))

    def compute_chance_score(self, predictions: Predictions) -> float:
        """Return the mean score of random permutations of `predictions`."""
        rng, row_count = np.random.default_rng(0), len(predictions.y_pred)
        scores = [
            self.metric.score(self.targets, predictions.take(rng.permutation(row_count)))
            for _ in range(20 if row_count < 10_000 else 2)
        ]
        return float(np.mean(scores))
