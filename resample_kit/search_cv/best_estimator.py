"""Building `best_estimator_`: the classifier with the tuned sampler, fitted on all rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from imblearn.pipeline import Pipeline
from scipy.sparse import csr_matrix, issparse
from sklearn import config_context

from resample_kit.diagnostics import Diagnostic
from resample_kit.exceptions import format_exception
from resample_kit.model_selection.dataset import Dataset
from resample_kit.plugins.configured import configure_sampler
from resample_kit.plugins.factories import build_estimator
from resample_kit.plugins.specs import SAMPLER_STEP
from resample_kit.plugins.thread_limits import restore_thread_counts
from resample_kit.preprocessing.transformers import ColumnAdapter, TableEncoder
from resample_kit.resampling.codecs import make_codec
from resample_kit.resampling.encoded import resample_encoded
from resample_kit.resampling.feature_sampler import FeatureSampler
from resample_kit.schema.frames import to_frame
from resample_kit.schema.raw_layout import convert_frame, get_container
from resample_kit.search.candidate import Candidate
from resample_kit.search.evaluator import Evaluator, get_view_params
from resample_kit.search.fitting import fit_classifier
from resample_kit.search.job_environment import configure_job_environment
from resample_kit.search.pipeline_steps import PipelineSplit, make_unique_name
from resample_kit.search.tuner import Tuner
from resample_kit.search.tuning_result import TuningResult
from resample_kit.utils.sampling import sample_by_class


def build_best_estimator(
    tuner: Tuner, tuning: TuningResult, X: Any
) -> tuple[Pipeline | None, list[Diagnostic]]:
    """Return the best trial as a pipeline that is fitted on the included rows of `X`."""
    if tuning.search_space.is_auto:  # it would be a kNN, which holds the rows
        return None, []
    evaluator, dataset = tuner.evaluator, tuner.folds.dataset
    candidate = tuning.sampler_search.ranking[0].candidate
    specs = evaluator.classifiers[candidate.classifier], evaluator.samplers.get(candidate.sampler)
    max_rows = min([len(dataset.y), *(spec.max_rows for spec in specs if spec and spec.max_rows)])
    diagnostics = []
    if max_rows < len(dataset.y):
        sizes = np.ceil(dataset.class_counts * max_rows / len(dataset.y)).astype(int)
        dataset = dataset.take(sample_by_class(dataset.y, sizes, evaluator.seed))
        message = (
            f"The best estimator is fitted on a stratified sample of {len(dataset.y):,} rows, "
            "which is the limit of its classifier or sampler."
        )
        diagnostics.append(Diagnostic("best-estimator-subsampled", message))
    try:
        with configure_job_environment(), config_context(assume_finite=False):
            return _fit_pipeline(evaluator, candidate, dataset, X), diagnostics
    except Exception as error:  # the search's other results are still valid
        message = (
            f"There is no best estimator, because {candidate.classifier} with {candidate.sampler} "
            f"failed on all rows: {format_exception(error)}"
        )
        return None, [Diagnostic("best-estimator-failed", message)]


def _fit_pipeline(evaluator: Evaluator, candidate: Candidate, dataset: Dataset, X: Any) -> Pipeline:
    """Fit step by step as a trial does, since a pipeline cannot pass on resampled weights."""
    spec, seed, classes = (
        evaluator.classifiers[candidate.classifier],
        evaluator.seed,
        dataset.classes,
    )
    split = _split_classifier(evaluator, candidate, dataset)
    weights = dataset.sample_weight
    head = split.fit_head(
        _take_input_rows(X, dataset.row_indices),
        dataset.y,
        classes=classes,
        sample_weight=None if weights is None else weights / weights.mean(),
        seed=seed,
    )
    codec, sampler = make_codec(head.X), None
    if candidate.resamples:
        sampler_spec = evaluator.samplers[candidate.sampler]
        sampler = configure_sampler(sampler_spec, candidate.sampler_params, seed, classes)
    encoder = codec.train.pipeline.matrix_encoder
    assert encoder is not None
    resampled = resample_encoded(sampler, encoder, codec.train.encoded, head.y, head.sample_weight)
    features = codec.decode(resampled)
    fit_params: dict[str, np.ndarray] = {}

    params = get_view_params(spec, codec.train.pipeline) | candidate.classifier_params
    unlimited = build_estimator(spec.factory, params, seed, limit_threads=False)
    if spec.view == "raw":
        tail = split.build_tail()
    else:
        tail = build_estimator(spec.factory, params, seed)
        if evaluator.constraints:
            features, fit_params = evaluator.constraints.constrain_learner(
                tail, features, codec.train, spec.view
            )
    weights = head.sample_weight
    tail = fit_classifier(
        tail,
        features,
        resampled.y,
        sample_weight=None if weights is None else weights[resampled.donor_indices],
        seed=seed,
        classes=classes,
        fit_params=fit_params,
    )
    unlimited_tail = PipelineSplit.from_estimator(unlimited).build_tail()
    restore_thread_counts(tail, unlimited_tail if spec.view == "raw" else unlimited)
    sampler_step = SAMPLER_STEP, FeatureSampler(sampler, seed)
    return Pipeline([*head.steps, sampler_step, *split.list_tail_steps(tail)])


def _split_classifier(
    evaluator: Evaluator, candidate: Candidate, dataset: Dataset
) -> PipelineSplit:
    """Return the steps of the candidate's classifier, for an input with all columns."""
    spec, schema = evaluator.classifiers[candidate.classifier], dataset.schema
    if schema.raw_layout is None:
        time_column = dataset.time_column or None
        encoder = TableEncoder(spec.view, dict(schema.column_types), time_column)
        return PipelineSplit([("encoder", encoder)], [("classifier", None)])
    estimator = build_estimator(spec.factory, candidate.classifier_params, evaluator.seed)
    split = PipelineSplit.from_estimator(estimator, evaluator.transform_output)
    raw_names = [str(label) for label in schema.raw_layout.template.columns]
    excluded_names = [name for name in schema.column_types if name not in raw_names]
    if schema.raw_layout.container == "sparse" or not excluded_names:
        return split
    name = make_unique_name("drop", [*split.head, *split.tail])
    return replace(split, head=[(name, ColumnAdapter(excluded_names)), *split.head])


def _take_input_rows(X: Any, row_indices: np.ndarray) -> Any:
    if issparse(X):
        return csr_matrix(X)[row_indices]
    return convert_frame(to_frame(X).take(row_indices), get_container(X))
