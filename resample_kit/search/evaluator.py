"""Fitting a candidate on the training rows of a fold, and predicting its test rows.

Both searches and the final fit use the `Evaluator`, in whichever process runs the job.
"""

import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from imblearn.pipeline import Pipeline
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import has_fit_parameter

from resample_kit.classifiers.base import Learner
from resample_kit.classifiers.label_encoded import encode_class_weights
from resample_kit.classifiers.row_retention import retains_training_rows
from resample_kit.exceptions import SamplerError
from resample_kit.metrics.margins import compute_margins
from resample_kit.metrics.scoring import Metric
from resample_kit.model_selection.folds import Folds
from resample_kit.plugins.configured import configure_sampler
from resample_kit.plugins.factories import build_estimator
from resample_kit.plugins.specs import ClassifierSpec, SamplerSpec
from resample_kit.preprocessing.pipeline import FeatureMatrices, FeaturePipeline, View
from resample_kit.preprocessing.training_set import TrainingSet
from resample_kit.resampling.codecs import Codec, ViewCodec, make_codec
from resample_kit.resampling.encoded import ResamplingResult, resample_encoded
from resample_kit.resampling.feature_sampler import take_rows
from resample_kit.schema.frames import to_frame
from resample_kit.search.cache_keys import format_stable_repr
from resample_kit.search.candidate import Candidate, Params
from resample_kit.search.evaluation_result import ComponentError
from resample_kit.search.fitting import fit_classifier
from resample_kit.search.low_fidelity import configure_low_fidelity
from resample_kit.search.monotone import MonotoneConstraints
from resample_kit.search.pipeline_steps import FittedHead, PipelineSplit
from resample_kit.utils.fold_cache import FoldCache, use_fold_cache
from resample_kit.utils.polars import is_polars

ALL_ROWS = -1  # the fold index of the final fit


@dataclass(frozen=True)
class Stage:
    """The folds that one of the searches runs on, and the views that its classifiers take."""

    folds: Folds
    views: frozenset[View]
    caches_all_folds: bool = True  # otherwise a worker caches only the latest fold's features
    max_numeric_features: int | None = None  # the limit for every view but `matrix`


@dataclass(frozen=True, kw_only=True)
class FittedCandidate:
    candidate: Candidate
    spec: ClassifierSpec
    learner: BaseEstimator  # takes the view of `spec`
    classifier: BaseEstimator  # `learner`, or the steps of a pipeline that follow the sampler
    keeps_rows: bool
    resampling_seconds: float


@dataclass(frozen=True)
class FoldData:
    """The features of one fold, which are built once for all candidates."""

    classes: np.ndarray
    training_set: TrainingSet
    train: FeatureMatrices
    test: FeatureMatrices
    cache: FoldCache = field(default_factory=FoldCache)
    # The model search's fits, by the `format_stable_repr` of the candidate.
    fitted_candidates: dict[str, FittedCandidate] = field(default_factory=dict)
    # The latest result of `Evaluator.get_candidate_fold`, by `PipelineSplit.head_key`.
    pipeline_folds: dict[str, FoldData] = field(default_factory=dict)

    # Set in the result of `Evaluator.get_candidate_fold` for a user's pipeline.
    head: FittedHead | None = None
    head_test: Any = None  # the test rows, transformed by `head`
    codec: Codec | None = None


@dataclass
class Evaluator:
    """The state of a worker. Each worker has one copy, and builds each fold on first use."""

    stages: Mapping[str, Stage]
    metrics: Mapping[str, Metric]
    samplers: Mapping[str, SamplerSpec]
    classifiers: Mapping[str, ClassifierSpec]
    seed: int  # shared by all candidates, so that their scores differ only by their parameters
    constraints: MonotoneConstraints = field(default_factory=MonotoneConstraints)
    # Jobs override this scikit-learn option, which a user's pipeline may rely on.
    transform_output: str = field(default_factory=lambda: get_config()["transform_output"])
    _folds: dict[tuple[str, int], FoldData] = field(default_factory=dict, init=False)
    _splits: dict[str, PipelineSplit] = field(default_factory=dict, init=False)

    def get_fold(self, stage: str, fold_index: int) -> FoldData:
        if (stage, fold_index) not in self._folds:
            if not self.stages[stage].caches_all_folds:
                self._folds = {
                    (name, index): fold
                    for (name, index), fold in self._folds.items()
                    if name != stage
                }
            self._folds[stage, fold_index] = _build_fold(self.stages[stage], fold_index)
        return self._folds[stage, fold_index]

    def clear_folds(self) -> None:
        self._folds.clear()

    def get_candidate_fold(self, candidate: Candidate, fold: FoldData) -> FoldData:
        """Return `fold` as the candidate's sampler sees it, or raise ComponentError.

        For a user's pipeline, that is the output of the steps before the sampler. They are fitted
        once, unless the candidates differ in their parameters.
        """
        if self.classifiers[candidate.classifier].view != "raw" or fold.head:
            return fold
        split = self._get_split(candidate)
        if split.head_key not in fold.pipeline_folds:
            fold.pipeline_folds.clear()
            with _attribute_errors_to(candidate.classifier):
                fold.pipeline_folds[split.head_key] = _build_pipeline_fold(fold, split, self.seed)
        return fold.pipeline_folds[split.head_key]

    def build_learner(self, candidate: Candidate, fold: FoldData) -> BaseEstimator:
        """Return the unfitted classifier, or the steps of a pipeline that follow the sampler."""
        spec = self.classifiers[candidate.classifier]
        split = self._get_split(candidate) if spec.view == "raw" else None
        with _attribute_errors_to(spec.name):
            if split:
                learner = split.build_tail()
            else:
                params = get_view_params(spec, fold.train.pipeline) | candidate.classifier_params
                learner = build_estimator(spec.factory, params, self.seed)
                encode_class_weights(learner, fold.classes)
            _request_one_score_per_class(learner)
        return learner

    def fit_candidate(
        self,
        candidate: Candidate,
        fold: FoldData,
        low_fidelity: bool = False,
        *,
        detect_rows: bool = True,
    ) -> FittedCandidate:
        """Resample the training rows of `fold` and fit the classifier, or raise ComponentError.

        Without `detect_rows`, which pickles the classifier, `keeps_rows` is only its spec's value.
        """
        fold = self.get_candidate_fold(candidate, fold)
        spec, training_set = self.classifiers[candidate.classifier], fold.training_set
        donor_indices: np.ndarray | slice = slice(None)
        with use_fold_cache(fold.cache):
            if candidate.resamples:
                start_time = time.perf_counter()
                resampled = self._resample_fold(candidate, fold)
                resampling_seconds = time.perf_counter() - start_time
                X = (fold.codec or ViewCodec(fold.train, spec.view)).decode(resampled)
                y, donor_indices = resampled.y, resampled.donor_indices
            else:
                X = fold.head.X if fold.head else fold.train[spec.view]
                y, resampling_seconds = training_set.y, 0.0

            learner = self.build_learner(candidate, fold)
            with _attribute_errors_to(spec.name):
                if low_fidelity:
                    sample_rows = configure_low_fidelity(learner, y)
                    X, y = take_rows(X, sample_rows), y[sample_rows]
                    donor_indices = np.arange(len(training_set.y))[donor_indices][sample_rows]
                if not (candidate.resamples or isinstance(learner, Learner)):
                    X, y = _copy_features(X), y.copy()
                fit_params: dict[str, np.ndarray] = {}
                if self.constraints and self.constraints.is_supported_by(spec):
                    X, fit_params = self.constraints.constrain_learner(
                        learner, X, fold.train, spec.view
                    )
                if not fold.head and has_fit_parameter(learner, "validation"):
                    fit_params["validation"] = training_set.validation_mask[donor_indices]
                weights = training_set.sample_weight
                learner = classifier = fit_classifier(
                    learner,
                    X,
                    y,
                    sample_weight=None if weights is None else weights[donor_indices],
                    seed=self.seed,
                    classes=fold.classes if fold.head else None,
                    fit_params=fit_params,
                )
                if fold.head:
                    tail_steps = self._get_split(candidate).list_tail_steps(classifier)
                    learner = Pipeline([*fold.head.transformers, *tail_steps])
                keeps_rows = spec.keeps_rows
                if keeps_rows is None and detect_rows and not low_fidelity:
                    keeps_rows = retains_training_rows(learner, _select_numeric_columns(X), y)
        return FittedCandidate(
            candidate=candidate,
            spec=spec,
            learner=learner,
            classifier=classifier,
            keeps_rows=bool(keeps_rows),
            resampling_seconds=resampling_seconds,
        )

    def predict_margins(self, fitted: FittedCandidate, fold: FoldData) -> np.ndarray:
        """Return the margins of the test rows of `fold`, or raise ComponentError."""
        fold = self.get_candidate_fold(fitted.candidate, fold)
        with use_fold_cache(fold.cache), _attribute_errors_to(fitted.spec.name):
            X = _copy_features(fold.head_test if fold.head else fold.test[fitted.spec.view])
            margins = compute_margins(fitted.classifier, X, len(fold.classes))
            if not np.isfinite(margins).all() or margins.shape[1:] != X.shape[:1]:
                raise SamplerError("The classifier did not return a finite score per row")
        return margins

    def _get_split(self, candidate: Candidate) -> PipelineSplit:
        spec, params = self.classifiers[candidate.classifier], candidate.classifier_params
        key = format_stable_repr((spec.name, params))
        if key not in self._splits:
            with _attribute_errors_to(spec.name):
                estimator = build_estimator(spec.factory, params, self.seed)
                self._splits[key] = PipelineSplit.from_estimator(estimator, self.transform_output)
        return self._splits[key]

    def _resample_fold(self, candidate: Candidate, fold: FoldData) -> ResamplingResult:
        with (
            _attribute_errors_to(candidate.sampler),
            warnings.catch_warnings(record=True) as caught_warnings,
        ):
            warnings.simplefilter("always", UserWarning)
            spec, encoder = self.samplers[candidate.sampler], fold.train.pipeline.matrix_encoder
            assert encoder is not None
            sampler = configure_sampler(spec, candidate.sampler_params, self.seed, fold.classes)
            y, sample_weight = fold.training_set.y, fold.training_set.sample_weight
            resampled = resample_encoded(sampler, encoder, fold.train.encoded, y, sample_weight)
            if not resampled.is_changed:
                details = [str(warning.message) for warning in caught_warnings[:1]]
                raise SamplerError(" ".join(["The sampler changed nothing.", *details]))
        return resampled


def _build_fold(stage: Stage, fold_index: int) -> FoldData:
    dataset = stage.folds.dataset
    train_rows: np.ndarray | slice = slice(None)
    test_rows: np.ndarray | slice = slice(0)
    if fold_index != ALL_ROWS:
        train_rows, test_rows = stage.folds.splits[fold_index]
    subset = dataset.take(train_rows)
    training_set = TrainingSet.from_rows(
        subset.table, subset.y, subset.sample_weight, subset.split_groups, subset.times
    )
    test_table = dataset.table.take(test_rows)
    if "raw" in stage.views:  # a user's pipeline builds its own features
        train = FeaturePipeline(dataset.schema).transform(subset.table)
    else:
        # Only the portfolio's folds take shortcuts: `best_estimator_` must reproduce its trial.
        is_exact = fold_index == ALL_ROWS or stage.max_numeric_features is None
        train = FeaturePipeline(dataset.schema).fit_transform(
            training_set,
            stage.views,
            max_numeric_features=stage.max_numeric_features,
            test_rows=None if is_exact else test_table,
        )
    test = train.pipeline.transform(test_table)
    return FoldData(dataset.classes, training_set, train, test)


def _build_pipeline_fold(fold: FoldData, split: PipelineSplit, seed: int) -> FoldData:
    """Return `fold` transformed by the head of `split`."""
    training_set = fold.training_set
    head = split.fit_head(
        fold.train.raw,
        training_set.y,
        classes=fold.classes,
        sample_weight=training_set.sample_weight,
        seed=seed,
    )
    codec = make_codec(head.X)
    head_test = head.transform(fold.test.raw) if len(fold.test.rows) else None
    test = fold.test if head_test is None else codec.encode(head_test)
    groups = np.arange(len(head.y))  # a sampler in the head changes the rows
    training_set = TrainingSet.from_rows(codec.train.rows, head.y, head.sample_weight, groups)
    return FoldData(
        fold.classes, training_set, codec.train, test, head=head, head_test=head_test, codec=codec
    )


def get_view_params(spec: ClassifierSpec, pipeline: FeaturePipeline) -> Params:
    """Return the parameters that describe the columns of the classifier's view."""
    if spec.view not in ("codes", "columns") or not spec.has_parameter("categorical_features"):
        return {}
    columns = pipeline.categorical_columns if spec.view == "codes" else pipeline.nominal_columns
    return {"categorical_features": columns or None}


def _copy_features(X: Any) -> Any:
    """Return a copy, since a third-party classifier may modify its input."""
    return X.clone() if is_polars(X) else X.copy()


def _select_numeric_columns(X: Any) -> Any:
    if issparse(X):
        return X.tocsr()
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        return X
    return to_frame(X).select_dtypes(["number", "bool"]).to_numpy(float, na_value=np.nan)


def _request_one_score_per_class(classifier: BaseEstimator) -> None:
    for name, value in getattr(classifier, "get_params", dict)().items():
        if name.endswith("decision_function_shape") and value == "ovo":
            classifier.set_params(**{name: "ovr"})


@contextmanager
def _attribute_errors_to(component: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise ComponentError(component, error) from error
