"""`SamplerSearchCV`: the entry point of a search, for Python and for the command line."""

import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import optuna
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from resample_kit.diagnostics import Diagnostic, emit_warnings
from resample_kit.executors.cluster import connect_client, get_scheduler_address
from resample_kit.executors.resources import Resources, resolve_n_jobs
from resample_kit.metrics.bootstrap import Estimate
from resample_kit.metrics.out_of_fold import OutOfFoldPredictions
from resample_kit.metrics.scoring import Scoring
from resample_kit.model import Model
from resample_kit.model_selection.splits import CrossValidator
from resample_kit.monitoring.overlap import RowSketch
from resample_kit.plugins.configured import build_standalone_sampler, configure_sampler
from resample_kit.plugins.registry import Registry
from resample_kit.report.details import SearchDetails
from resample_kit.report.summary import list_notices
from resample_kit.resampling.table_sampler import TableSampler
from resample_kit.results.record import JSONObject
from resample_kit.results.run_result import RunResult, SamplerEstimate
from resample_kit.runs import layout
from resample_kit.runs.directory import RunDirectory, make_conflict_error, open_run_directory
from resample_kit.runs.exports import export_run, serialize_export
from resample_kit.runs.fingerprint import RunSetup, make_run_setup
from resample_kit.runs.journal import Journal, build_study, make_journal_entry
from resample_kit.runs.result_builder import build_result
from resample_kit.runs.rule_update import TrainingRows, apply_search_rule
from resample_kit.runs.tables import build_held_out_table, build_trial_table
from resample_kit.search.evaluation_result import EvaluationResult
from resample_kit.search.scenarios import run_scenarios
from resample_kit.search.trial_scheduler import silence_optuna
from resample_kit.search.tuner import ExecutionContext, Tuner, ignore_progress
from resample_kit.search.tuning_result import TuningResult
from resample_kit.search_cv.best_estimator import build_best_estimator
from resample_kit.search_cv.call_digest import compute_call_digest
from resample_kit.search_cv.preparation import prepare_tuner
from resample_kit.stored import Stored
from resample_kit.utils.json_text import format_json
from resample_kit.utils.signals import defer_first_interrupt
lazy from resample_kit.report.details_builder import compute_search_details

type ProgressCallback = Callable[[str, int, int], None]


class SamplerSearchCV(Stored, ClassifierMixin, BaseEstimator):
    """Tune samplers for a classifier, fit the best model, and cross-validate both.

    Parameters
    ----------
    estimator : str, ClassifierSpec or classifier, default="auto"
        A name such as "knn", a "package.module:Name", a joblib file, or any scikit-learn
        classifier. A pipeline receives the raw columns, and the sampler goes in its step named
        "sampler", or else before its final step.
        "auto" tunes the samplers for kNN, and fits an ensemble from a portfolio of learners.
    samplers : list or str, optional
        Names, "package.module:Name", `SamplerSpec`s, classes or objects with `fit_resample`,
        or "all". By default, the main built-in samplers and those of every installed plugin.
    scoring : str or scorer, default="g-mean"
        "g-mean", "f1", "roc-auc", "average-precision", "balanced-accuracy", "mcc", or any
        scikit-learn scorer.
    n_trials : int, default=60
        The number of trials. It is increased to cover each sampler's default parameters, and the
        trials of an existing export in `run_dir`.
    cv : int, splitter or list of (train, test) indices, default=5
        With an integer, duplicate rows and the rows of a group are kept in one fold.
    n_jobs : int, default=-1
        The number of cores to use, with joblib's conventions. The result does not depend on it.
    random_state : int or None, default=0
        The seed of the folds, the search, the samplers and the learners.
    params : dict, optional
        Fixes or narrows parameters: `{"gi-smote.k1": 5, "gi-smote.sigma1": (0.1, 0.6)}`.
        A tuple is a range and a list is a set of choices.
    tune_classifier : bool, default=False
        Whether to tune the classifier's parameters too. It requires an `estimator` other than
        "auto".
    ensemble : int, default=10
        The maximum number of ensemble members. With 1, the model is one sampler and one
        classifier.
    nested : bool, default=False
        Whether to estimate the score by repeating the entire search inside each fold.
    positive : label, optional
        The class that F1, AUC and average precision refer to. By default, the least frequent, or
        with more than two classes and a `scoring` of all of them, every class but the majority.
    group, time : column name or False, optional
        `group` keeps each group in one fold, and `time` trains on earlier rows only. By default,
        the data checks detect such columns. False declares that the rows are independent.
    weight : column name, optional
        A column of sample weights, in place of `sample_weight` in `fit`.
    rule : dict, optional
        The operating point, as for `Model.with_rule`: `{"recall": 0.9}`. By default, the rule
        that maximizes `scoring`.
    kinds : dict, optional
        Column types that override inference: `{"zip": "category", "notes": "ignored"}`.
    monotone : dict, optional
        Columns in which the positive class's probability must be monotone, all else being equal:
        `{"debt": "increasing", "income": "decreasing"}`.
    timeout : float, optional
        The time limit of the search in seconds, excluding the final fit.
    scheduler : str, distributed.Client or Dask cluster, optional
        A Dask cluster to run on, in place of this machine's cores.
    in_flight : int, default=8
        The maximum number of concurrent trials. Unlike `n_jobs`, it affects the result.

    Attributes
    ----------
    best_estimator_ : imblearn.pipeline.Pipeline
        The classifier with the best sampler, fitted on all rows. It takes raw rows, and can be
        cloned and refitted, although a refit does not apply `monotone`. Absent under "auto".
    best_sampler_ : TableSampler
        The best sampler with its tuned parameters. It takes and returns raw rows.
    samplers_ : dict
        Each sampler with its tuned parameters, as a standalone sampler for numeric rows.
    sampler_estimate_ : SamplerEstimate
        The classifier's expected score on new data with `best_sampler_`, as `estimate`, `low` and
        `high`. Its `smote` and `threshold` give the same for default SMOTE and a moved threshold.
    best_params_ : dict
        The best trial's sampler name and parameters, and its classifier.
    best_score_ : float
        That trial's score, including selection bias, which `sampler_estimate_` excludes.
    estimate_ : Estimate
        The expected score of `model_` on new data, as `estimate`, `low` and `high`.
    verdict_ : str
        Whether resampling helped.
    model_ : Model
        The fitted model, to which `predict`, `predict_proba` and `score` delegate.
    result_ : dict
        The content of result.json.
    held_out_ : DataFrame
        The out-of-fold probabilities from which `estimate_` is computed, as in held_out.csv.
    trials_ : DataFrame
        One row per trial, as in trials.csv.
    study_ : optuna.Study
        The sampler trials.
    run_dir_ : Path or None
        The run directory, if `fit` was given one.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        The number of columns in `X`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names of `X`. Defined only if all of them are strings.
    """

    def __init__(
        self,
        estimator: object = "auto",
        samplers: Sequence[object] | str | None = None,
        scoring: Scoring = "g-mean",
        n_trials: int = 60,
        cv: CrossValidator = 5,
        n_jobs: int | None = -1,
        random_state: int | None = 0,
        *,
        params: Mapping[str, object] | None = None,
        tune_classifier: bool = False,
        ensemble: int = 10,
        nested: bool = False,
        positive: Hashable = None,
        group: Hashable = None,
        time: Hashable = None,
        weight: Hashable = None,
        rule: Mapping[str, float | str] | None = None,
        kinds: Mapping[Any, str] | None = None,
        monotone: Mapping[Any, str] | None = None,
        timeout: float | None = None,
        scheduler: object = None,
        in_flight: int = 8,
    ) -> None:
        self.estimator = estimator
        self.samplers = samplers
        self.scoring = scoring
        self.n_trials = n_trials
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.params = params
        self.tune_classifier = tune_classifier
        self.ensemble = ensemble
        self.nested = nested
        self.positive = positive
        self.group = group
        self.time = time
        self.weight = weight
        self.rule = rule
        self.kinds = kinds
        self.monotone = monotone
        self.timeout = timeout
        self.scheduler = scheduler
        self.in_flight = in_flight

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        run_dir: str | Path | None = None,
        overwrite: bool = False,
        report: bool = True,
        progress: ProgressCallback | None = None,
    ) -> Self:
        """Run the search and fit the model.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The raw rows.
        y : array-like of shape (n_samples,)
            The class labels.
        groups : array-like of shape (n_samples,), optional
            Group labels. The rows of a group are kept in one fold.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.
        run_dir : str or Path, optional
            A directory that stores each finished trial, so that the same call resumes the search,
            and to which the result is exported as by `save`. "{fingerprint}" in its name is
            replaced by a digest of the data and the parameters.
        overwrite : bool, default=False
            Whether to discard any run in `run_dir` and start again.
        report : bool, default=True
            Whether to write report.html to `run_dir`. An existing report is always updated.
        progress : callable, optional
            Called as `progress(step, done, total)`.

        Returns
        -------
        self : SamplerSearchCV
        """
        progress = progress or ignore_progress
        n_jobs, registry = resolve_n_jobs(self.n_jobs), Registry()
        params = self.get_params(deep=False)
        progress("Checking the table", 0, 1)
        tuner, data_checks = prepare_tuner(
            params, X, y, groups=groups, sample_weight=sample_weight, registry=registry
        )
        target = getattr(y, "name", None)
        setup = make_run_setup(
            tuner, registry, target=None if target is None else str(target), is_nested=self.nested
        )
        call_digest = compute_call_digest(params, X, y)
        progress("Checking the table", 1, 1)

        call_diagnostics: list[Diagnostic] = []  # specific to this call, so they are not exported
        with ExitStack() as stack:
            stack.enter_context(silence_optuna())
            client = stack.enter_context(connect_client(self.scheduler))
            directory = None
            if run_dir is not None:
                path = Path(str(run_dir).replace("{fingerprint}", setup.fingerprint))
                directory = stack.enter_context(open_run_directory(path, setup, overwrite))
                tuner, call_diagnostics = _include_previous_trials(tuner, directory)
            evaluation_results: dict[str, EvaluationResult] = {}
            context = ExecutionContext(
                resources=Resources(n_jobs, client, self.timeout),
                cache=directory.cache if directory else evaluation_results,
                progress=progress,
            )
            if directory:
                context = _add_journal(context, tuner, directory)
            run_search = partial(tuner.run_nested, cv=self.cv) if self.nested else tuner.run
            tuning = run_scenarios(run_search, tuner, data_checks.alternative, context)

            stack.enter_context(defer_first_interrupt())
            dataset, model = tuner.folds.dataset, tuning.final_fit.model
            best_estimator, estimator_diagnostics = build_best_estimator(tuner, tuning, X)
            plugin_diagnostics = [
                Diagnostic("broken-plugin", str(plugin)) for plugin in registry.broken_plugins
            ]
            result = build_result(
                tuning,
                dataset=dataset,
                data_checks=data_checks,
                setup=setup,
                diagnostics=[
                    *dataset.diagnostics,
                    *plugin_diagnostics,
                    *tuning.diagnostics,
                    *estimator_diagnostics,
                ],
            )
            model.row_sketch = RowSketch.from_table(dataset.table)
            model, result, rule_diagnostics = apply_search_rule(
                model,
                result,
                rule=self.rule,
                has_explicit_positive=self.positive is not None,
                previous_result=directory.previous_result if directory else None,
                training_rows=TrainingRows(
                    dataset, OutOfFoldPredictions(tuning.targets, tuning.predictions)
                ),
            )
            call_diagnostics += rule_diagnostics

            self.run_dir_ = directory.path if directory else None
            self._setup, self._call_digest = setup.to_json(), call_digest
            self._evaluation_results = evaluation_results
            self._set_model_attributes(model, result, X)
            self._set_search_attributes(tuning, tuner.seed)
            if best_estimator is not None:
                self.best_estimator_ = best_estimator
            elif hasattr(self, "best_estimator_"):
                del self.best_estimator_
            if directory and tuning.stop_reason and directory.has_better_export(result):
                result = replace(result, model_bytes=len(serialize_export(model)))
                message = (
                    f"This search stopped early, so {directory.path} keeps its earlier and better "
                    "export. Let the search complete to replace it."
                )
                call_diagnostics.append(Diagnostic("previous-export-kept", message))
            elif directory:
                progress("Saving", 0, 1)
                result = self._export_run(directory, result, report)
                progress("Saving", 1, 1)
        result = replace(result, notices=[*result.notices, *map(str, call_diagnostics)])
        self.result_ = result.to_json()
        emit_warnings(Diagnostic("result-notice", notice) for notice in list_notices(result))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict classes by the decision rule, which need not select the most probable class.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The raw rows.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        return self.model_.predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict probabilities that are calibrated to the class frequencies before resampling.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The raw rows.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        check_is_fitted(self)
        return self.model_.predict_proba(X)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Score the model by `scoring`.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The raw rows.
        y : array-like of shape (n_samples,)
            The true labels.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.

        Returns
        -------
        score : float
        """
        check_is_fitted(self)
        return self.model_.score(X, y, sample_weight)

    def fit_resample(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[Any, ...]:
        """Resample with `best_sampler_`, after `fit` unless it ran on this data and parameters.

        Parameters
        ----------
        X : data frame or array of shape (n_samples, n_features)
            The raw rows.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.

        Returns
        -------
        resampled : tuple
            The resampled `X` and `y`, followed by the weights if `sample_weight` was given.
        """
        call_digest = compute_call_digest(self.get_params(deep=False), X, y)
        if getattr(self, "_call_digest", None) != call_digest:
            self.fit(X, y, sample_weight=sample_weight)
        return self.best_sampler_.fit_resample(X, y, sample_weight)

    def save(self, path: str | Path, *, overwrite: bool = False, report: bool = True) -> Path:
        """Write the run directory.

        Parameters
        ----------
        path : str or Path
            The directory, which is created if necessary.
        overwrite : bool, default=False
            Whether to replace another search, or a better export of this one.
        report : bool, default=True
            Whether to write report.html. An existing report is always updated.

        Returns
        -------
        path : Path
        """
        check_is_fitted(self)
        setup, result = RunSetup.from_json(self._setup), RunResult.from_json(self.result_)
        with open_run_directory(Path(path), setup, overwrite) as directory:
            if directory.has_better_export(result):
                raise make_conflict_error(directory.path, "contains a better export of this search")
            for key, evaluation_result in getattr(self, "_evaluation_results", {}).items():
                directory.cache[key] = evaluation_result
            build_study(self._journal_entries, directory.path / layout.JOURNAL_FILE)
            self.result_ = self._export_run(directory, result, report).to_json()
        return directory.path

    @property
    def sampler_estimate_(self) -> SamplerEstimate:
        check_is_fitted(self)
        if (content := self.result_["sampler"].get("estimate")) is None:
            raise AttributeError("This stored search has no sampler_estimate_. Fit it again.")
        return SamplerEstimate.from_json(content)

    @property
    def study_(self) -> optuna.Study:
        check_is_fitted(self)
        return build_study(self._journal_entries)

    def prepare_for_storage(self) -> Self:
        """Return a copy that refers to neither the training rows nor a cluster connection."""
        if hasattr(self, "_tuning"):
            self._get_search_details()
        stored = copy(self)
        stored.scheduler = get_scheduler_address(self.scheduler)
        for name in ("_tuning", "_evaluation_results"):
            if hasattr(stored, name):
                delattr(stored, name)
        if hasattr(self, "best_sampler_"):  # once fitted, it has the lineage of each row
            stored.best_sampler_ = clone(self.best_sampler_)
        return stored

    def _set_model_attributes(self, model: Model, result: RunResult, X: Any) -> None:
        self.model_, self.result_ = model, result.to_json()
        self.classes_, self.verdict_ = model.classes_, result.verdict
        self.best_score_ = result.score.search_best
        self.estimate_ = Estimate(result.score.estimate, result.score.low, result.score.high)
        self.n_features_in_ = X.shape[1] if issparse(X) else len(model.schema.column_types)
        column_names = list(getattr(X, "columns", ()))
        if column_names and all(isinstance(name, str) for name in column_names):
            self.feature_names_in_ = np.array(column_names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _set_search_attributes(self, tuning: TuningResult, seed: int) -> None:
        model, spaces = self.model_, tuning.search_space.samplers
        candidates = [trial.candidate for trial in tuning.sampler_search.best_trials.values()]
        best_candidate = candidates[0]
        sampler = configure_sampler(
            spaces[best_candidate.sampler].spec, best_candidate.sampler_params, seed, model.classes
        )
        self.best_sampler_ = TableSampler(sampler, model.schema.column_types)
        self.samplers_ = {
            candidate.sampler: build_standalone_sampler(
                spaces[candidate.sampler].spec, candidate.sampler_params, seed, len(model.classes)
            )
            for candidate in candidates
            if candidate.resamples
        }
        self.best_params_ = {
            "sampler": best_candidate.sampler,
            **best_candidate.sampler_params,
            "classifier": best_candidate.classifier,
        }
        for name, value in best_candidate.classifier_params.items():
            self.best_params_[f"classifier__{name}"] = value
        self.trials_ = build_trial_table(tuning)
        self.held_out_: pd.DataFrame | None = build_held_out_table(tuning)
        self._tuning = tuning
        self._report_details: JSONObject | None = None
        self._journal_entries = [
            make_journal_entry(trial, tuning.search_space) for trial in tuning.sampler_search.trials
        ]

    def _get_search_details(self) -> SearchDetails | None:
        """Return the report's search details, or None if the search was stored without them."""
        if self._report_details is None:
            if not hasattr(self, "_tuning"):
                return None
            details = compute_search_details(self._tuning, RunResult.from_json(self.result_))
            self._report_details = json.loads(format_json(details.to_json()))  # without arrays
        return SearchDetails.from_json(self._report_details)

    def _export_run(self, directory: RunDirectory, result: RunResult, report: bool) -> RunResult:
        tables = {layout.TRIALS_FILE: self.trials_}
        if self.held_out_ is not None:
            tables[layout.HELD_OUT_FILE] = self.held_out_
        return export_run(
            directory.path,
            model=self.model_,
            result=result,
            details=self._get_search_details() if report or directory.has_report else None,
            sampler=clone(self.best_sampler_),
            estimator=getattr(self, "best_estimator_", None),
            tables=tables,
        )

    def __sklearn_clone__(self) -> Self:
        """Share a Dask client with the clone, since a connection cannot be copied."""
        disconnected = copy(self).set_params(scheduler=None)
        return BaseEstimator.__sklearn_clone__(disconnected).set_params(scheduler=self.scheduler)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


def _include_previous_trials(
    tuner: Tuner, directory: RunDirectory
) -> tuple[Tuner, list[Diagnostic]]:
    """Increase `n_trials` to that of the export in `directory`, so that no trial is discarded."""
    trial_count = directory.previous_result.trials.total if directory.previous_result else 0
    if trial_count <= tuner.n_trials:
        return tuner, []
    message = f"{directory.path} already has {trial_count:,} trials, so all of them are used."
    return replace(tuner, n_trials=trial_count), [Diagnostic("previous-trials-used", message)]


def _add_journal(
    context: ExecutionContext, tuner: Tuner, directory: RunDirectory
) -> ExecutionContext:
    """Return `context` with a callback that appends each trial to a new study.journal."""
    journal = Journal(directory.path / layout.JOURNAL_FILE)
    return replace(
        context,
        on_trial=lambda trial: journal.add_entry(make_journal_entry(trial, tuner.search_space)),
    )
