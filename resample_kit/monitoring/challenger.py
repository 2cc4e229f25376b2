"""Paired comparison of two models on the same labeled rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from resample_kit.exceptions import InputError, format_values
from resample_kit.metrics.binary import (
    binarize_one_vs_rest,
    binarize_predictions,
    get_report_metric,
)
from resample_kit.metrics.bootstrap import Bootstrap
from resample_kit.metrics.costs import TotalCost
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scorecard import ONE_VS_REST_METRICS, Scorecard, list_all_class_metrics
from resample_kit.metrics.scoring import Metric, RankingMetric, get_metric
from resample_kit.monitoring.overlap import RowSketch
from resample_kit.monitoring.reservoir import EvaluationSample
from resample_kit.schema.labels import find_class
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.schema.schema import Schema
from resample_kit.thresholds.rule import DecisionRule


@dataclass(frozen=True, kw_only=True)
class Predictor:
    """The parts of a model that an evaluation applies to rows."""

    schema: Schema
    classes: np.ndarray
    rule: DecisionRule
    predict_parsed: Callable[[ParsedTable], Predictions]
    row_sketch: RowSketch | None


@dataclass(frozen=True)
class Comparator:
    """Converts the predictions of the `other` model to the evaluated model's classes."""

    other: Predictor
    # The other model's code of each evaluated class. None unless both have the same classes.
    class_order: np.ndarray | None
    positive_mask: np.ndarray  # over the other model's classes

    @classmethod
    def from_predictors(cls, model: Predictor, other: Predictor) -> Comparator:
        matches = [find_class(label, model.classes.tolist()) for label in other.classes.tolist()]
        codes = np.array([-1 if code is None else code for code in matches])
        if model.rule.negative_class is None:
            positive_mask = codes == model.rule.positive_class
        else:
            positive_mask = codes != model.rule.negative_class
        if positive_mask.all() or not positive_mask.any():
            raise InputError(
                f"The models cannot be compared: one predicts {format_values(model.classes)} and "
                f"the other {format_values(other.classes)}. Tune both for the same target."
            )
        has_same_classes = sorted(codes) == list(range(len(model.classes)))
        return cls(other, codes.argsort() if has_same_classes else None, positive_mask)

    def predict_parsed(self, table: ParsedTable) -> Predictions:
        """Return predictions of the evaluated model's classes, or else of positive and negative."""
        predictions = self.other.predict_parsed(table)
        if self.class_order is None:
            return binarize_predictions(predictions, self.positive_mask)
        y_pred = self.class_order.argsort()[predictions.y_pred]
        return Predictions(y_pred, predictions.log_probabilities[self.class_order])

    def estimate_differences(
        self, sample: EvaluationSample, rule: DecisionRule, metric: Metric, width_factor: float
    ) -> Scorecard:
        """Return each score of the evaluated model minus that of the other, with `metric` first."""
        targets, predictions, other = sample.targets, sample.predictions, sample.other_predictions
        differences = {}
        if self.class_order is not None:
            for scorer in list_all_class_metrics(targets, predictions, metric):
                bootstrap = Bootstrap(targets, scorer, seed=0)
                differences[scorer.name] = bootstrap.estimate_difference(
                    predictions, other, width_factor
                )
            other = binarize_predictions(other, rule.positive_mask)
        targets, predictions = binarize_one_vs_rest(targets, predictions, rule.positive_mask)
        if targets.y.min() == targets.y.max():
            return {}
        scorers = [
            get_report_metric(name, 1) for name in ONE_VS_REST_METRICS if name != "base-rate"
        ]
        if rule.minimizes_cost:
            scorers.append(TotalCost.from_error_costs(sample.error_costs))
        # A bootstrap for a ranking metric has fewer replicates, because they are expensive.
        ranking_bootstrap = Bootstrap(targets, get_metric("roc-auc", 1), seed=0)
        default_bootstrap = Bootstrap(targets, get_metric("f1", 1), seed=0)
        for scorer in scorers:
            if np.isfinite([scorer.score(targets, side) for side in (predictions, other)]).all():
                is_ranking = isinstance(scorer, RankingMetric)
                bootstrap = ranking_bootstrap if is_ranking else default_bootstrap
                differences[scorer.name] = bootstrap.with_metric(scorer).estimate_difference(
                    predictions, other, width_factor
                )
        return dict(sorted(differences.items(), key=lambda item: item[0] != metric.name))
