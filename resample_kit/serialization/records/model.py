"""Records of the model, its ensemble, its decision rule and its out-of-fold predictions."""

from typing import Any

from resample_kit.serialization.field_types import (
    METADATA_ROUTING,
    Array,
    Boolean,
    Float,
    Integer,
    Labels,
    ListOf,
    Object,
    Optional,
    Parameter,
    Record,
    Scorer,
    String,
    require,
    require_indices,
)


def _check_model(model: Any) -> None:
    class_count = len(model.classes)
    require(len(model.rule.class_weights) == class_count, "rule must have one weight per class")
    for learner in model.ensemble.learners:
        if type(learner).__module__.startswith("resample_kit."):
            is_consistent = len(learner.classes_) == class_count
            require(is_consistent, f"a learner must have {class_count} classes")
    if model.out_of_fold is not None:
        row_count = len(model.out_of_fold.predictions.log_probabilities)
        require(row_count == class_count, f"out_of_fold must have {class_count} classes")
    if (costs := model.rule.costs) is not None:
        indices = [cost.feature_index or 0 for cost in (costs.miss, costs.false_alarm)]
        require(max(indices) < len(model.schema.parsers), "a cost must refer to a feature")
    if model.profile is not None:
        is_consistent = len(model.profile.bins) == len(model.schema.parsers)
        require(is_consistent, "profile and schema must have the same features")


def _check_ensemble(ensemble: Any) -> None:
    require(ensemble.learners, "learners must not be empty")
    is_consistent = len(ensemble.weights.coefficients) == len(ensemble.learners)
    require(is_consistent, "weights must have one entry per learner")
    for learner in ensemble.learners:
        methods = "predict", "predict_proba", "decision_function"
        require(any(hasattr(learner, name) for name in methods), "learners must be classifiers")
    if "raw" in ensemble.views:
        require(ensemble.pipeline.schema.raw_layout, "the raw view requires a raw_layout")
    if "matrix" in ensemble.views:
        require(ensemble.pipeline.matrix_encoder, "the matrix view requires a matrix_encoder")


def _check_routed_ensemble(ensemble: Any) -> None:
    _check_ensemble(ensemble)
    feature_count, alternative = len(ensemble.pipeline.schema.parsers), ensemble.alternative
    require_indices(ensemble.router.feature_index, feature_count, "feature_index")
    is_consistent = len(alternative.pipeline.schema.parsers) == feature_count
    is_consistent &= alternative.weights.intercept.shape == ensemble.weights.intercept.shape
    require(is_consistent, "alternative must have the same features and classes")


def _check_router(router: Any) -> None:
    has_one_criterion = (router.known_hashes is None) != (router.max_value is None)
    require(has_one_criterion, "exactly one of known_hashes and max_value must be set")


def _check_rule(rule: Any) -> None:
    require_indices(rule.positive_class, len(rule.class_weights), "positive_class")
    require_indices(rule.negative_class or 0, len(rule.class_weights), "negative_class")


def _check_predictions(predictions: Any) -> None:
    require_indices(predictions.y_pred, len(predictions.log_probabilities), "y_pred")


def _check_out_of_fold(out_of_fold: Any) -> None:
    class_count, row_count = out_of_fold.predictions.log_probabilities.shape
    require(len(out_of_fold.targets.y) == row_count, "targets must have one row per prediction")
    require_indices(out_of_fold.targets.y, class_count, "y")


MODEL_FIELDS = {
    "schema": Object("schema"),
    "classes": Labels(),
    "ensemble": Object("ensemble", "routed-ensemble"),
    "rule": Object("decision-rule"),
    "scoring": Scorer(),
    "out_of_fold": Optional(Object("out-of-fold-predictions")),
    "profile": Optional(Object("training-profile")),
    "importances": Optional(Object("importances")),
    "subgroups": Optional(Object("subgroup-statistics")),
    "threshold_curve": Optional(Object("threshold-curve")),
    "row_sketch": Optional(Object("row-sketch")),
}
ENSEMBLE_FIELDS = {
    "pipeline": Object("feature-pipeline"),
    "learners": ListOf(Parameter(), "members"),
    "views": ListOf(String("matrix", "codes", "trees", "sparse", "columns", "raw"), "members"),
    "weights": Object("ensemble-weights"),
    "vote_smoothing": Float(finite=True),
    "probability_smoothing": Float(finite=True),
}

RECORDS = [
    Record(
        "model",
        "resample_kit.model:Model",
        MODEL_FIELDS,
        optional=METADATA_ROUTING,
        check=_check_model,
    ),
    Record(
        "ensemble",
        "resample_kit.ensemble.ensemble:Ensemble",
        ENSEMBLE_FIELDS,
        check=_check_ensemble,
    ),
    Record(
        "routed-ensemble",
        "resample_kit.ensemble.routing:RoutedEnsemble",
        ENSEMBLE_FIELDS | {"alternative": Object("ensemble"), "router": Object("router")},
        check=_check_routed_ensemble,
    ),
    Record(
        "router",
        "resample_kit.ensemble.routing:Router",
        {
            "feature_index": Integer(),
            "known_hashes": Optional(Array("u", None)),
            "max_value": Optional(Float(finite=True)),
            "is_primary_for_new_values": Boolean(),
            "masks_new_values": Boolean(),
        },
        check=_check_router,
    ),
    Record(
        "ensemble-weights",
        "resample_kit.ensemble.ensemble:EnsembleWeights",
        {
            "member_indices": Array("i", None),
            "fractions": Array("f", "members", finite=True),
            "coefficients": Array("f", "members", "margins", 1, finite=True),
            "intercept": Array("f", "margins", 1, finite=True),
        },
    ),
    Record(
        "decision-rule",
        "resample_kit.thresholds.rule:DecisionRule",
        {
            "positive_class": Integer(min=0),
            "threshold": Optional(Float(finite=True)),
            "class_weights": Array("f", "classes", 1),
            "objective": Optional(Object("threshold-objective")),
            "nearest_attainable": Optional(Float()),
            "negative_class": Optional(Integer(min=0)),
            "costs": Optional(Object("row-costs")),
        },
        check=_check_rule,
    ),
    Record(
        "row-costs",
        "resample_kit.thresholds.costs:RowCosts",
        {"miss": Object("cost"), "false_alarm": Object("cost"), "is_validated": Boolean()},
    ),
    Record(
        "cost",
        "resample_kit.thresholds.costs:Cost",
        {"value": Float(finite=True), "feature_index": Optional(Integer(min=0))},
    ),
    Record(
        "row-sketch",
        "resample_kit.monitoring.overlap:RowSketch",
        {
            "bucket_sums": Array("f", None, finite=True),
            "collision_rate": Float(finite=True),
            "checksum": String(),
        },
        check=lambda sketch: require(len(sketch.bucket_sums) > 1, "a sketch needs two buckets"),
    ),
    Record(
        "threshold-objective",
        "resample_kit.thresholds.objective:ThresholdObjective",
        {"criterion": String(), "value": Scorer(), "false_alarm_cost": Parameter()},
    ),
    Record(
        "threshold-curve",
        "resample_kit.thresholds.curve:ThresholdCurve",
        {
            "log_odds": Array("f", "rows"),
            "is_positive": Array("b", "rows"),
            "sample_weight": Array("f", "rows", finite=True),
        },
    ),
    Record(
        "out-of-fold-predictions",
        "resample_kit.metrics.out_of_fold:OutOfFoldPredictions",
        {"targets": Object("out-of-fold-targets"), "predictions": Object("predictions")},
        check=_check_out_of_fold,
    ),
    Record(
        "out-of-fold-targets",
        "resample_kit.metrics.out_of_fold:OutOfFoldTargets",
        {
            "y": Array("iu", "rows"),
            "sample_weight": Array("f", "rows", finite=True),
            "groups": Array("iu", "rows"),
            "fold_index": Array("iu", "rows"),
            "row_index": Array("iu", "rows"),
            "is_time_ordered": Boolean(),
        },
    ),
    Record(
        "predictions",
        "resample_kit.metrics.predictions:Predictions",
        {"y_pred": Array("iu", "rows"), "log_probabilities": Array("f", "classes", "rows")},
        check=_check_predictions,
    ),
    Record(
        "estimate",
        "resample_kit.metrics.bootstrap:Estimate",
        {"estimate": Float(), "low": Float(), "high": Float()},
    ),
]
