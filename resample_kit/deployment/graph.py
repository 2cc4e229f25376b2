"""The converters of the ensemble and the decision rule, which complete a `ModelGraph`."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from resample_kit.deployment.expressions import (
    Expression,
    ModelGraph,
    compute_exp,
    compute_log,
    fill_missing,
    is_missing,
    look_up_value,
    select_where,
    sum_terms,
    to_expression,
)
from resample_kit.deployment.features import FeatureExpressions
from resample_kit.deployment.inputs import build_category_tables, convert_schema
from resample_kit.deployment.learners import convert_learner
from resample_kit.deployment.training_values import TrainingValues
from resample_kit.ensemble.ensemble import Ensemble
from resample_kit.ensemble.routing import RoutedEnsemble, Router, hash_values
from resample_kit.exceptions import InputError
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.thresholds.costs import Cost
from resample_kit.thresholds.rule import DecisionRule


def build_model_graph(
    ensemble: Ensemble, rule: DecisionRule, classes: np.ndarray, training_values: TrainingValues
) -> ModelGraph:
    """Return the graph from typed inputs to predictions, or raise `InputError`."""
    if type(ensemble) not in (Ensemble, RoutedEnsemble):
        raise InputError(f"Cannot export {type(ensemble).__name__}. Tune again, or use model.zip.")
    inputs, values = convert_schema(ensemble.pipeline.schema)
    if isinstance(ensemble, RoutedEnsemble):
        probabilities = _convert_routed_ensemble(ensemble, values, training_values)
    else:
        probabilities = _convert_ensemble(ensemble, values, training_values)
    class_index = _convert_rule(rule, probabilities, values)
    categories = build_category_tables(probabilities, training_values)
    training_values.check_complete()
    return ModelGraph(inputs, categories, probabilities, class_index, classes)


def _convert_routed_ensemble(
    ensemble: RoutedEnsemble, values: list[Expression], training_values: TrainingValues
) -> list[Expression]:
    """Evaluate both ensembles for every row, and select one."""
    router, index = ensemble.router, ensemble.router.feature_index
    values_if_new = list(values)
    if router.masks_new_values:
        values_if_new[index] = values[index] * np.nan
    primary_values, alternative_values = values, values_if_new
    if router.is_primary_for_new_values:
        primary_values, alternative_values = values_if_new, values
    primary = _convert_ensemble(ensemble, primary_values, training_values)
    alternative = _convert_ensemble(ensemble.alternative, alternative_values, training_values)
    is_alternative = _convert_router(router, values[index], training_values) > 0.5
    return [select_where(is_alternative, *pair) for pair in zip(alternative, primary, strict=True)]


def _convert_router(
    router: Router, value: Expression, training_values: TrainingValues
) -> Expression:
    """Return 1 where `Router.select_alternative` is true, and otherwise 0."""
    if_new, if_known = (
        float(not router.is_primary_for_new_values),
        float(router.is_primary_for_new_values),
    )
    if router.known_hashes is None:
        assert router.max_value is not None
        route = select_where(value > router.max_value, if_new, if_known)
        return select_where(is_missing(value), 0, route)
    keys = training_values.list_parsed_values(router.feature_index)
    keys = keys[np.isin(hash_values(keys), router.known_hashes)]
    parser = training_values.schema.parsers[router.feature_index]
    if not isinstance(parser, CategoricalParser):  # a category is recorded with its name
        training_values.record_disclosure(parser.name, len(keys), len(router.known_hashes))
    return look_up_value(value, keys, np.full(len(keys), if_known), if_new)


def _convert_ensemble(
    ensemble: Ensemble, values: list[Expression], training_values: TrainingValues
) -> list[Expression]:
    """Mirror `compute_margins` and `EnsembleWeights.combine_margins`."""
    features = FeatureExpressions(ensemble.pipeline, values, training_values)
    member_margins = []
    for learner, view in zip(ensemble.learners, ensemble.views, strict=True):
        margins = convert_learner(learner, features, view)
        if len(margins) > 1 and hasattr(learner, "predict_proba"):
            smoothing = ensemble.probability_smoothing
            margins = [
                compute_log((probability + smoothing) / (1 - probability + smoothing))
                for probability in _compute_softmax(margins)
            ]
        member_margins.append(margins)

    weights, probabilities = ensemble.weights, []
    for index, class_margins in enumerate(zip(*member_margins, strict=True)):
        pairs = zip(class_margins, weights.coefficients[:, index, 0], strict=True)
        log_odds = sum_terms([weights.intercept[index, 0], *(m * weight for m, weight in pairs)])
        probabilities.append(1 / (compute_exp(0 - log_odds) + 1))
    if len(probabilities) == 1:
        return [1 - probabilities[0], probabilities[0]]
    return _normalize_values(probabilities)


def _compute_softmax(scores: Sequence[Expression]) -> list[Expression]:
    maximum = reduce(lambda first, second: select_where(first < second, second, first), scores)
    return _normalize_values([compute_exp(score - maximum) for score in scores])


def _normalize_values(values: Sequence[Expression]) -> list[Expression]:
    total = sum_terms(values)
    return [value / total for value in values]


def _convert_rule(
    rule: DecisionRule, probabilities: Sequence[Expression], values: Sequence[Expression]
) -> Expression:
    """Mirror `DecisionRule.predict_classes`."""

    def select_best_class(mask: np.ndarray) -> Expression:
        scores = {
            code: probabilities[code] * rule.class_weights[code, 0]
            for code in np.flatnonzero(mask).tolist()
        }
        (first_code, best_score), *others = scores.items()
        class_index = to_expression(first_code)
        for code, score in others:
            is_better = score > best_score
            class_index = select_where(is_better, code, class_index)
            best_score = select_where(is_better, score, best_score)
        return class_index

    def convert_cost(cost: Cost) -> Expression:
        if cost.feature_index is None:
            return to_expression(cost.value)
        value = fill_missing(values[cost.feature_index], cost.value)
        return select_where(value > 0, value, 0)

    mask = rule.positive_mask
    probability = sum_terms(probabilities[code] for code in np.flatnonzero(mask).tolist())
    if rule.costs is not None:
        miss, false_alarm = convert_cost(rule.costs.miss), convert_cost(rule.costs.false_alarm)
        is_positive = probability * miss > (1 - probability) * false_alarm
    elif rule.threshold is not None:
        is_positive = probability > rule.threshold
    else:
        return select_best_class(np.ones_like(mask))
    return select_where(is_positive, select_best_class(mask), select_best_class(~mask))
