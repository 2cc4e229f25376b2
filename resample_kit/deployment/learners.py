"""The converters of the classifiers. Each returns what `decision_function` does, per score."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from resample_kit.classifiers.additive import AdditiveClassifier
from resample_kit.classifiers.boosting import BoostedTrees
from resample_kit.classifiers.forest import Forest
from resample_kit.classifiers.hash_forest import HashForest
from resample_kit.classifiers.kernel import KernelMachine
from resample_kit.classifiers.linear import SparseLinear
from resample_kit.deployment.expressions import (
    Expression,
    TreeNodes,
    apply_operator,
    compute_exp,
    compute_log,
    interpolate_value,
    look_up_value,
    select_where,
    split_columns,
    stack_columns,
    sum_terms,
)
from resample_kit.deployment.features import FeatureExpressions
from resample_kit.deployment.trees import flatten_booster, flatten_forest, predict_hash_trees
from resample_kit.diagnostics import format_option
from resample_kit.exceptions import InputError
from resample_kit.preprocessing.pipeline import View

type Scores = list[Expression]


def convert_learner(learner: object, features: FeatureExpressions, view: View) -> Scores:
    # By exact type, since a subclass may predict differently.
    if (converter := CONVERTERS.get(type(learner))) is None:
        option = format_option("--classifier", "estimator=")
        raise InputError(
            f"Cannot export a model that contains {type(learner).__name__}. Tune again with "
            f"{option} auto, additive or logreg, or use the model in Python."
        )
    return converter(learner, features, view)


def _convert_additive(
    learner: AdditiveClassifier, features: FeatureExpressions, view: View
) -> Scores:
    scores = []
    for index, intercept in enumerate(learner.intercept_):
        terms = [intercept]
        for effect, column in zip(learner.effects_, features.get_view(view), strict=True):
            convert_effect = look_up_value if effect.is_categorical else interpolate_value
            values, missing_value = effect.values[:, index], effect.missing_value[index]
            terms.append(convert_effect(column, effect.keys, values, missing_value=missing_value))
        scores.append(sum_terms(terms))
    return scores


def _convert_logistic_regression(
    learner: LogisticRegression, features: FeatureExpressions, view: View
) -> Scores:
    return _convert_linear_layer(learner.coef_.T, learner.intercept_, features, view)


def _convert_sparse_linear(
    learner: SparseLinear, features: FeatureExpressions, view: View
) -> Scores:
    return _convert_linear_layer(learner.coefficients_, learner.intercept_, features, view)


def _convert_linear_layer(
    coefficients: np.ndarray, intercepts: np.ndarray, features: FeatureExpressions, view: View
) -> Scores:
    scores = []
    for weights, intercept in zip(coefficients.T.astype(float), intercepts, strict=True):
        if view == "sparse":
            scores.append(features.multiply_sparse_view(weights) + intercept)
        else:
            pairs = zip(features.get_view(view), weights, strict=True)
            scores.append(sum_terms([intercept, *(column * weight for column, weight in pairs)]))
    return scores


def _convert_kernel_machine(
    learner: KernelMachine, features: FeatureExpressions, view: View
) -> Scores:
    X, centers, gamma = stack_columns(features.get_view(view)), learner.centers_, learner.gamma_
    row_norms = (X * X) @ np.full((centers.shape[1], 1), gamma)
    kernel = compute_exp(X @ (2 * gamma * centers.T) - row_norms - gamma * (centers**2).sum(axis=1))
    coefficients = learner.coefficients_.reshape(len(centers), -1)
    return split_columns(kernel @ coefficients + learner.intercept_, coefficients.shape[1])


def _convert_boosted_trees(
    learner: BoostedTrees, features: FeatureExpressions, view: View
) -> Scores:
    totals = _sum_trees(flatten_booster(learner.booster_), features.get_view(view))
    return [total + offset for total, offset in zip(totals, learner.score_offset_, strict=True)]


def _convert_forest(learner: Forest, features: FeatureExpressions, view: View) -> Scores:
    votes = _sum_trees(flatten_forest(learner), features.get_view(view))
    return _convert_votes(votes, learner.vote_smoothing_)


def _convert_hash_forest(learner: HashForest, features: FeatureExpressions, view: View) -> Scores:
    X = apply_operator("float32", stack_columns(features.get_view(view)))
    leaf_classes = predict_hash_trees(learner, X)
    tree_count = len(learner.split_columns_)
    votes = [
        select_where(abs(leaf_classes - code) < 0.5, 1, 0) @ np.ones((tree_count, 1)) / tree_count
        for code in range(len(learner.classes_))
    ]
    return _convert_votes(votes, learner.vote_smoothing_)


def _convert_votes(votes: list[Expression], smoothing: float) -> Scores:
    scores = [compute_log(vote + 2 * smoothing / len(votes)) for vote in votes]
    return [scores[1] - scores[0]] if len(scores) == 2 else scores


def _sum_trees(nodes: TreeNodes, columns: list[Expression]) -> Scores:
    totals = Expression("trees", (stack_columns(columns),), nodes)
    return split_columns(totals, nodes.leaf_values.shape[1])


CONVERTERS: dict[type, Callable[[Any, FeatureExpressions, View], Scores]] = {
    AdditiveClassifier: _convert_additive,
    LogisticRegression: _convert_logistic_regression,
    SparseLinear: _convert_sparse_linear,
    KernelMachine: _convert_kernel_machine,
    BoostedTrees: _convert_boosted_trees,
    Forest: _convert_forest,
    HashForest: _convert_hash_forest,
}
