"""Fitting the selected members on all rows, and assembling the model."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

from sklearn.base import BaseEstimator

from resample_kit.ensemble.ensemble import Ensemble
from resample_kit.exceptions import InputError
from resample_kit.executors.base import WorkerDied
from resample_kit.metrics.out_of_fold import OutOfFoldPredictions
from resample_kit.metrics.scoring import Scoring
from resample_kit.model import Model
from resample_kit.plugins.portfolio import PORTFOLIO
from resample_kit.preprocessing.pipeline import FeaturePipeline, View
from resample_kit.search.candidate import Candidate
from resample_kit.search.config import ResolvedSearchSpace
from resample_kit.search.evaluation_result import ComponentError, EvaluationResult
from resample_kit.search.evaluator import ALL_ROWS, Evaluator
from resample_kit.search.job_environment import configure_job_environment
from resample_kit.search.model_inspection import (
    build_subgroup_statistics,
    build_training_profile,
    submit_importance_jobs,
)
from resample_kit.search.model_search import EnsembleCandidate, EnsemblePool, ModelSearch
from resample_kit.thresholds.rule import fit_decision_rule
from resample_kit.thresholds.validation_sample import build_threshold_curve, subsample_out_of_fold

FINAL_TREE_FACTOR = 2


@dataclass(frozen=True)
class FinalFit:
    model: Model
    members: list[Candidate]
    row_keeping_classifiers: list[str]  # the members' classifiers that retain training rows
    out_of_fold: OutOfFoldPredictions  # of the cross-validated selection


@dataclass(frozen=True)
class _FittedMember:
    learner: BaseEstimator
    keeps_rows: bool


def fit_final_model(search: ModelSearch, scoring: Scoring, negative_class: int | None) -> FinalFit:
    """Select the members, and fit them on all rows.

    A member that succeeded on every fold may still fail on all rows. The selection and its
    cross-validation are then repeated without it, so that the estimate describes the model.
    """
    while True:
        if final_fit := _fit_pool(search, search.select_pool(), scoring, negative_class):
            return final_fit


def _fit_pool(
    search: ModelSearch, pool: EnsemblePool, scoring: Scoring, negative_class: int | None
) -> FinalFit | None:
    """Return None if a member fails, after setting its `final_fit_error`."""
    scheduler, selector, dataset = search.scheduler, pool.selector, search.folds.dataset
    weights = selector.fit_weights(range(len(pool.candidates)), search.max_members)
    entries = [pool.candidates[index] for index in weights.member_indices]
    members = [_get_final_candidate(entry, search.search_space) for entry in entries]
    views = [search.search_space.classifiers[member.classifier].spec.view for member in members]

    # These go first, since a worker that builds the features of all rows may evict its fold.
    wait_for_importances = submit_importance_jobs(search, entries, weights)
    affinity = (search.stage, ALL_ROWS)
    pending_fits = [
        scheduler.submit_call(partial(_fit_member, search.stage, member), affinity)
        for member in members
    ]
    wait_for_pipeline = scheduler.submit_call(partial(_fit_pipeline, search.stage, views), affinity)

    log_probabilities = weights.combine_margins(selector.margins[weights.member_indices])
    rule = fit_decision_rule(search.metric, selector.targets, log_probabilities)
    rule = replace(rule, negative_class=negative_class)
    profile, importances = build_training_profile(search.folds), wait_for_importances()
    subgroups = build_subgroup_statistics(
        search.folds, profile, importances, pool.out_of_fold, rule
    )

    pipeline, fitted_members = wait_for_pipeline(), []
    for entry, wait_for_fit in zip(entries, pending_fits, strict=True):
        result = wait_for_fit()
        if isinstance(result, _FittedMember):
            fitted_members.append(result)
        elif isinstance(result, WorkerDied):
            entry.final_fit_error = f"{entry.candidate.classifier}: {result.reason}"
        else:
            entry.final_fit_error = f"{result.failed_component}: {result.reason}"
    if len(fitted_members) < len(members):
        return None
    if isinstance(pipeline, WorkerDied):
        raise InputError(
            f"The features of all rows could not be built. {pipeline.reason}. "
            "Try fewer jobs, which need less memory, or another classifier."
        )

    model = Model(
        schema=dataset.schema,
        classes=dataset.classes,
        ensemble=Ensemble(pipeline, [fitted.learner for fitted in fitted_members], views, weights),
        rule=rule,
        scoring=scoring,
        out_of_fold=subsample_out_of_fold(
            pool.out_of_fold.targets, pool.out_of_fold.predictions, rule.positive_class
        ),
        profile=profile,
        importances=importances,
        subgroups=subgroups,
        threshold_curve=build_threshold_curve(
            selector.targets, rule.make_predictions(log_probabilities), rule.positive_mask
        ),
    )
    row_keeping_classifiers = {
        member.classifier
        for member, fitted in zip(members, fitted_members, strict=True)
        if fitted.keeps_rows
    }
    return FinalFit(model, members, sorted(row_keeping_classifiers), pool.out_of_fold)


def _get_final_candidate(entry: EnsembleCandidate, search_space: ResolvedSearchSpace) -> Candidate:
    """Return the candidate to fit on all rows, with more trees if `auto` chose their number.

    Further trees only reduce a forest's variance, so the folds can assess it with fewer.
    """
    candidate = entry.early_stopped_candidate
    space, params = search_space.classifiers[candidate.classifier], candidate.classifier_params
    if space.spec in PORTFOLIO and "n_trees" in params.keys() - space.default_params.keys():
        return candidate.with_classifier_params({"n_trees": FINAL_TREE_FACTOR * params["n_trees"]})
    return candidate


def _fit_member(
    stage: str, member: Candidate, evaluator: Evaluator
) -> _FittedMember | EvaluationResult:
    """Return `member` fitted on all rows, or its failure."""
    with configure_job_environment():
        try:
            fitted = evaluator.fit_candidate(member, evaluator.get_fold(stage, ALL_ROWS))
        except ComponentError as error:
            return error.result
    return _FittedMember(fitted.learner, fitted.keeps_rows)


def _fit_pipeline(stage: str, views: Collection[View], evaluator: Evaluator) -> FeaturePipeline:
    """Return the pipeline of all rows, without the encoders that `views` do not use."""
    with configure_job_environment():
        return evaluator.get_fold(stage, ALL_ROWS).train.pipeline.select_views(views)
