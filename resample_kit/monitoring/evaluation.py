"""Evaluation of a fitted model on new rows, against its out-of-fold performance.

Four families of tests are run: on the scores, the subgroups, the class fractions and the columns.
Each has a part of the overall type I error rate, and a minimum effect size.
"""

from collections.abc import Callable, Iterable
from dataclasses import asdict, astuple, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from resample_kit.diagnostics import format_option, merge_batch_diagnostics
from resample_kit.exceptions import InputError
from resample_kit.inspection.profile import TrainingProfile
from resample_kit.inspection.subgroups import compute_class_design_effects
from resample_kit.metrics.binary import binarize_one_vs_rest
from resample_kit.metrics.bootstrap import Estimate
from resample_kit.metrics.costs import CostSummary, summarize_costs
from resample_kit.metrics.out_of_fold import OutOfFoldPredictions
from resample_kit.metrics.scorecard import Scorecard, compute_calibration_table, compute_scorecard
from resample_kit.metrics.scoring import METRIC_NAMES, Metric
from resample_kit.monitoring.batches import Batch, BatchReader
from resample_kit.monitoring.breakdown import (
    BinnedColumn,
    bin_raw_column,
    find_weak_subgroups,
    score_each_bin,
)
from resample_kit.monitoring.challenger import Predictor
from resample_kit.monitoring.drift import add_new_classes, detect_class_drift, detect_column_drift
from resample_kit.monitoring.reservoir import EvaluationSample, collect_sample
from resample_kit.monitoring.verdict import (
    derive_unlabeled_verdict,
    derive_verdict,
    format_overlap,
    summarize_drift,
)
from resample_kit.thresholds.rule import DecisionRule

SCORE_ERROR_RATE = 0.01  # family-wise, over all tested metrics
MIN_SCORE_DECREASE = 0.02
SCORE_COLUMNS = ["estimate", "low", "high", "promised", "promised_low", "promised_high"]


@dataclass(frozen=True, repr=False)
class EvaluationReport:
    """The result of `Model.evaluate`.

    A table is None if it requires labels and there are none, or if it requires column statistics
    that the model does not store.

    Attributes
    ----------
    verdict : str
        One sentence on whether the model performs as expected.
    holds : bool or None
        False if a score or a subgroup is significantly worse than expected, and None if these rows
        are too few for the test, or include the model's training rows.
    rows, labelled : int
        The number of rows, and the number that have a label and a positive weight.
    flag_rate : float
        The fraction of rows that are predicted positive.
    metrics : dict of str to float
        Each score, under the same name as in result.json.
    scores : DataFrame or None
        Each score with its 95% interval, its expected value (`promised`), and whether it is
        significantly lower than that (`fell`).
    calibration : DataFrame or None
        The `predicted` and the `observed` fraction of positive rows in each probability bin.
    subgroups : DataFrame or None
        The scores for each category or range of the columns in `by`.
    weak_subgroups : DataFrame or None
        Like `Model.weak_subgroups_`, with the expected score (`promised`), and whether the
        subgroup is significantly worse than that (`new`).
    classes : DataFrame or None
        Each class's fraction of these rows (`share`) and of the training rows (`before`), and
        whether it has `drifted` or is `new`. The rows of a new class are not scored.
    drift : DataFrame or None
        Each drifted column, with its most shifted category or range, and that subgroup's fraction
        of these rows (`share`) and of the training rows (`before`).
    cost : CostSummary or None
        The total cost of the errors, if the model's rule has costs.
    difference : dict of str to Estimate, or None
        Each score minus that of the model `against`, with a paired 95% interval.
    training_overlap : float
        The estimated fraction of the labeled rows that were training rows. It is 0 unless it is
        significant, so it says nothing about a single row.
    notices : list of str
        The messages of the diagnostics about the input.
    """

    rows: int
    labelled: int
    flag_rate: float
    drift: pd.DataFrame | None
    notices: list[str]
    metrics: dict[str, float] = field(default_factory=dict)
    scores: pd.DataFrame | None = None
    calibration: pd.DataFrame | None = None
    subgroups: pd.DataFrame | None = None
    weak_subgroups: pd.DataFrame | None = None
    classes: pd.DataFrame | None = None
    cost: CostSummary | None = None
    difference: Scorecard | None = None
    training_overlap: float = 0.0
    holds: bool | None = None
    verdict: str = ""

    def to_dict(self) -> dict[str, Any]:
        """Convert the report to JSON-compatible values.

        Returns
        -------
        dict
            The attributes, with each table as a list of one dictionary per row.
        """
        attributes = {"verdict": self.verdict, "holds": self.holds} | vars(self)
        if self.difference is None:
            del attributes["difference"]
        return {name: _convert_to_json(value) for name, value in attributes.items()}

    def __repr__(self) -> str:
        return f"EvaluationReport({self.verdict!r})"


@dataclass(frozen=True, kw_only=True)
class PerformanceBaseline:
    """The metric, and the out-of-fold results that labeled rows are compared with."""

    metric: Metric
    scores: Scorecard
    subgroup_scores: pd.DataFrame | None
    out_of_fold: OutOfFoldPredictions | None


def build_evaluation_report(
    reader: BatchReader,
    batches: Iterable[Batch],
    get_baseline: Callable[[], PerformanceBaseline],
) -> EvaluationReport:
    """Return the report on `batches`. `get_baseline` is called only if some rows have labels."""
    sample = collect_sample(reader.iter_samples(batches))
    labeled = sample.take((sample.y >= 0) & (sample.sample_weight > 0))
    if reader.new_class_counts and not len(labeled.y):
        raise reader.make_unknown_labels_error()
    if reader.comparator and not len(labeled.y):
        raise InputError(
            "Comparing two models requires labels, and these rows have none. "
            f"Give {format_option('--target', 'y')}."
        )
    is_predicted_positive = reader.model.rule.positive_mask[sample.y_pred]
    diagnostics = [*merge_batch_diagnostics(reader.diagnostics), *reader.diagnose_new_classes()]
    report = EvaluationReport(
        rows=round(sample.sampling_weight.sum()),
        labelled=round(labeled.sampling_weight.sum()),
        flag_rate=float(np.average(is_predicted_positive, weights=sample.sampling_weight)),
        drift=None if reader.profile is None else detect_column_drift(reader.profile, sample),
        notices=[diagnostic.message for diagnostic in diagnostics],
    )
    if not report.labelled:
        return replace(report, verdict=derive_unlabeled_verdict(report.drift))
    return _add_labeled_results(report, reader, labeled, get_baseline())


def _add_labeled_results(
    report: EvaluationReport,
    reader: BatchReader,
    sample: EvaluationSample,
    baseline: PerformanceBaseline,
) -> EvaluationReport:
    """Return `report` with the tables that require labels, and with the verdict."""
    profile, rule = reader.profile, reader.model.rule
    design_effect = 1.0
    if not sample.has_explicit_groups and profile and baseline.out_of_fold:
        # Assume that the new rows are as correlated as the training rows.
        design_effect = _compute_training_design_effect(profile, baseline.out_of_fold, rule)
    targets, predictions, width_factor = sample.targets, sample.predictions, design_effect**0.5
    positive_mask = rule.positive_mask
    binary_targets, binary_predictions = binarize_one_vs_rest(targets, predictions, positive_mask)
    scorecard = compute_scorecard(
        targets, predictions, baseline.metric, width_factor, positive_mask
    )
    scores = _compare_scores(scorecard, baseline.scores, baseline.metric.name)

    breakdown_names = [str(name) for name in reader.breakdown_columns]
    breakdown = list(map(bin_raw_column, breakdown_names, sample.breakdown_values.T, strict=True))
    features = map(BinnedColumn, reader.bins, sample.bin_indices.T, strict=True)
    columns = [column for column in features if column.bins.has_subgroups]
    feature_names = {column.bins.column for column in columns}
    columns += [column for column in breakdown if column.bins.column not in feature_names]
    weak_subgroups = find_weak_subgroups(
        columns,
        sample,
        rule=rule,
        expected_scores=baseline.subgroup_scores,
        min_design_effect=design_effect,
    )

    class_distribution = profile.class_distribution if profile else None
    class_drift = detect_class_drift(class_distribution, sample, reader.model.classes)
    class_drift = add_new_classes(class_drift, report.labelled, reader.new_class_counts)
    training_overlap = _estimate_overlap(reader.model, sample.row_hashes[:, 0])
    holds, verdict = derive_verdict(
        scores=scores,
        weak_subgroups=weak_subgroups,
        drift_summary=summarize_drift(report.drift, class_drift),
        breakdown_columns=breakdown_names,
        min_class_count=int(np.bincount(binary_targets.y, minlength=2).min()),
        training_overlap=training_overlap,
    )
    if rule.minimizes_cost:
        cost = summarize_costs(binary_targets, binary_predictions, sample.error_costs, width_factor)
        report = replace(report, cost=cost)
    if comparator := reader.comparator:
        difference = comparator.estimate_differences(sample, rule, baseline.metric, width_factor)
        other_overlap = _estimate_overlap(comparator.other, sample.row_hashes[:, 1])
        notices = [
            f"The comparison is biased towards {name} model: {format_overlap(overlap)}. Compare on "
            "rows that neither model was trained on."
            for name, overlap in (("this", training_overlap), ("the other", other_overlap))
            if overlap
        ]
        report = replace(report, difference=difference, notices=[*report.notices, *notices])
    return replace(
        report,
        metrics={name: score.estimate for name, score in scorecard.items()},
        scores=scores,
        calibration=compute_calibration_table(
            binary_targets,
            binary_predictions.probabilities[1],
            sampling_weight=sample.sampling_weight,
            width_factor=width_factor,
        ),
        subgroups=score_each_bin(breakdown, sample, rule, baseline.metric, width_factor),
        weak_subgroups=weak_subgroups,
        classes=class_drift,
        training_overlap=training_overlap,
        holds=holds,
        verdict=verdict,
    )


def _estimate_overlap(model: Predictor, row_hashes: np.ndarray) -> float:
    return 0.0 if model.row_sketch is None else model.row_sketch.estimate_overlap(row_hashes)


def _compute_training_design_effect(
    profile: TrainingProfile, out_of_fold: OutOfFoldPredictions, rule: DecisionRule
) -> float:
    """Return the larger of the design effects of the positive rows' errors and of the labels."""
    probabilities = rule.sum_positive_probabilities(out_of_fold.predictions.probabilities)
    is_positive = rule.positive_mask[out_of_fold.targets.y]
    _, error_effect = compute_class_design_effects(out_of_fold.targets, probabilities, is_positive)
    return float(max(error_effect, profile.class_distribution.compute_design_effect()))


def _compare_scores(observed: Scorecard, expected: Scorecard, tuned_metric: str) -> pd.DataFrame:
    """Return the `scores` table, with a one-sided test of each monitored metric."""
    undefined = Estimate(np.nan, np.nan, np.nan)
    records = [
        (*astuple(score), *astuple(expected.get(name, undefined)))
        for name, score in observed.items()
    ]
    frame = pd.DataFrame(records, pd.Index([*observed], name="metric"), SCORE_COLUMNS)
    # A custom scorer is not tested: it may be a sum over rows, which grows with their number.
    tested = {"roc-auc", "recall", "precision"} | ({tuned_metric} & set(METRIC_NAMES))
    decrease = frame["promised"] - frame["estimate"]
    half_width = np.hypot(
        frame["promised"] - frame["promised_low"], frame["high"] - frame["estimate"]
    )
    critical_value = half_width * ndtri(SCORE_ERROR_RATE / len(tested)) / ndtri(0.025)
    is_significant = frame.index.isin(tested) & (decrease > critical_value)
    return frame.assign(fell=is_significant & (decrease >= MIN_SCORE_DECREASE))


def _convert_to_json(value: object) -> object:
    if isinstance(value, pd.DataFrame):
        frame = value.reset_index(drop=value.index.name is None)
        return frame.astype(object).where(frame.notna(), None).to_dict("records")
    if isinstance(value, dict):
        return {name: _convert_to_json(item) for name, item in value.items()}
    return asdict(value) if isinstance(value, Estimate | CostSummary) else value
