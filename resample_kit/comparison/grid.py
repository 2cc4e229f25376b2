"""`compare`: evaluation of every combination of table, classifier, sampler and split."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import batched, product
from numbers import Integral
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from resample_kit.comparison.result import SCORE_COLUMNS, Comparison
from resample_kit.comparison.scoring import iter_repeat_scores
from resample_kit.comparison.split_job import COMPARISON_KEY, SplitJob, SplitResult
from resample_kit.data_checks.dataset_builder import build_dataset
from resample_kit.data_checks.fold_builder import build_folds
from resample_kit.data_checks.split_selection import select_folds
from resample_kit.diagnostics import Diagnostic, emit_warnings
from resample_kit.exceptions import InputError, make_unknown_name_error
from resample_kit.executors.base import WorkerDied
from resample_kit.executors.resources import Resources, resolve_n_jobs
from resample_kit.metrics.scoring import METRIC_NAMES, Metric, resolve_metric
from resample_kit.model_selection.dataset import ColumnRole, Dataset
from resample_kit.model_selection.folds import Folds
from resample_kit.model_selection.splits import CrossValidator
from resample_kit.plugins.registry import Registry
from resample_kit.plugins.spaces import SearchSpace, group_overrides_by_spec
from resample_kit.plugins.specs import NO_RESAMPLING
from resample_kit.schema.target import find_target
from resample_kit.search.config import SearchConfig, compute_data_shape
from resample_kit.search.evaluator import Evaluator, Stage
from resample_kit.search.executor_setup import open_executor
from resample_kit.search.job_scheduler import JobScheduler
from resample_kit.search.raw_columns import attach_raw_columns, resolve_classifier_view

DEFAULT_SAMPLERS = (NO_RESAMPLING, "smote", "gi-smote", "smotecu")
DEFAULT_CLASSIFIERS = ("knn", "logreg")
DEFAULT_FOLDS = 5

type LabeledTable = pd.DataFrame | tuple[ArrayLike, ArrayLike]


@dataclass(frozen=True)
class _PreparedTable:
    folds: Folds  # with the splits of all repeats
    metric: Metric
    configs: list[SearchConfig]


def compare(
    tables: LabeledTable | Mapping[str, LabeledTable],
    samplers: object = DEFAULT_SAMPLERS,
    classifiers: object = DEFAULT_CLASSIFIERS,
    *,
    tuned: bool = False,
    scoring: str = "g-mean",
    cv: CrossValidator = DEFAULT_FOLDS,
    repeats: int = 3,
    n_trials: int = 30,
    params: Mapping[str, object] | None = None,
    positive: Hashable = None,
    group: ColumnRole = None,
    time: ColumnRole = None,
    kinds: Mapping[Any, str] | None = None,
    n_jobs: int | None = -1,
    random_state: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Score each sampler with each classifier on each table, and rank the samplers.

    Parameters
    ----------
    tables : DataFrame, (X, y), or a mapping from names to either
        The target of a data frame is its last column.
    samplers, classifiers : list
        Names, "package.module:Name", specs, classes or instances.
    tuned : bool, default=False
        Whether to tune each sampler's parameters on the training rows of every split.
        The classifier is not tuned, so that any difference is due to the sampler.
    scoring : str, default="g-mean"
        The built-in metric to rank by and to tune for. All built-in metrics are reported.
    cv : int, splitter or list of (train, test) indices, default=5
        The number of folds, or the splits to use.
    repeats : int, default=3
        The number of cross-validation repeats if `cv` is an integer. A splitter defines its own.
    n_trials : int, default=30
        The number of trials of each search, if `tuned`.
    params, positive, group, time, kinds, n_jobs, random_state
        As for `SamplerSearchCV`. They apply to every table.
    progress : callable, optional
        Called as `progress(done, total)` each time a sampler and a classifier finish a split.

    Returns
    -------
    Comparison
        The scores and the rankings.
    """
    _check_integer("repeats", repeats, minimum=1)
    _check_integer("n_trials", n_trials, minimum=1)
    _check_integer("The seed", random_state, minimum=0)
    tables_by_name = tables if isinstance(tables, Mapping) else {"data": tables}
    if not tables_by_name:
        raise InputError("tables must contain at least one table.")
    resources, registry = Resources(resolve_n_jobs(n_jobs)), Registry()
    configs = _build_configs(registry, samplers, classifiers, params or {})

    # All tables are validated before any is evaluated.
    prepared_tables = {}
    diagnostics = [Diagnostic("broken-plugin", str(plugin)) for plugin in registry.broken_plugins]
    for name, table in tables_by_name.items():
        with prefix_input_errors(name):
            X, y = _split_features_and_target(table)
            dataset = build_dataset(X, y, group=group, time=time, kinds=kinds, positive=positive)
            metric = _resolve_builtin_metric(scoring, dataset)
            folds, check_result = select_folds(dataset, cv, random_state, metric)
            folds = _add_repeats(folds, cv, seeds=range(random_state + 1, random_state + repeats))
            _check_overrides(configs, folds)
            table_configs = [resolve_classifier_view(config, X, dataset) for config in configs]
            if any(config.reference.view == "raw" for config in table_configs):
                folds = attach_raw_columns(folds, X, kinds=kinds, group=group)
        prepared_tables[str(name)] = _PreparedTable(folds, metric, table_configs)
        diagnostics += [
            replace(diagnostic, message=f"{name}: {diagnostic}")
            for diagnostic in (*folds.dataset.diagnostics, *check_result.diagnostics)
        ]

    split_count = sum(len(prepared.folds.splits) for prepared in prepared_tables.values())
    finished_count, rows = 0, []
    for name, prepared in prepared_tables.items():
        n_splits = len(prepared.folds.splits)
        jobs = [
            SplitJob(
                config=config,
                split_index=split_index,
                seed=random_state + split_index,
                n_trials=n_trials if tuned else 0,
                n_inner_folds=int(cv) if isinstance(cv, Integral) else DEFAULT_FOLDS,
            )
            for config, split_index in product(prepared.configs, range(n_splits))
        ]
        results = []
        for result in _run_jobs(jobs, prepared, resources):
            results.append(result)
            finished_count += 1
            if progress:
                progress(finished_count, len(configs) * split_count)
        results_by_config = batched(results, n_splits, strict=True)
        for config, config_results in zip(configs, results_by_config, strict=True):
            [sampler] = config.samplers
            key = {"table": name, "classifier": config.reference.name, "sampler": sampler.name}
            rows += [key | row for row in iter_repeat_scores(prepared.folds, list(config_results))]
    emit_warnings(diagnostics)
    notices = [diagnostic.message for diagnostic in diagnostics]
    return Comparison(pd.DataFrame(rows, columns=SCORE_COLUMNS), metric.name, tuned, notices)


@contextmanager
def prefix_input_errors(table_name: object) -> Iterator[None]:
    """Prefix the message of an `InputError` raised within the block with `table_name`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{table_name}: {error}") from error


def _check_integer(name: str, value: int, minimum: int) -> None:
    if not isinstance(value, Integral) or value < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}.")


def _build_configs(
    registry: Registry, samplers: object, classifiers: object, params: Mapping[str, object]
) -> list[SearchConfig]:
    """Return one configuration per combination of a classifier and a sampler."""
    classifier_specs = registry.classifiers.select_specs(classifiers)
    sampler_specs = registry.samplers.select_specs(samplers)
    spec_names = [spec.name for spec in (*classifier_specs, *sampler_specs)]
    overrides = group_overrides_by_spec(params, spec_names)
    return [
        SearchConfig(
            samplers=[sampler],
            reference=classifier,
            named_classifiers=[classifier],
            portfolio=[],
            tune_classifier=False,
            overrides=overrides,
        )
        for classifier, sampler in product(classifier_specs, sampler_specs)
    ]


def _check_overrides(configs: list[SearchConfig], folds: Folds) -> None:
    """Raise `InputError` for an invalid override, which a job would record as a failed sampler."""
    for config in configs:
        for spec in (*config.samplers, config.reference):
            if overrides := config.overrides[spec.name]:
                SearchSpace.from_spec(spec, compute_data_shape(folds), overrides, tuned=True)


def _split_features_and_target(table: LabeledTable) -> tuple[ArrayLike, ArrayLike]:
    if isinstance(table, pd.DataFrame):
        target = find_target(table)
        return table.drop(columns=[target]), table[target]
    if isinstance(table, tuple) and len(table) == 2:
        return table
    raise InputError(f"A table must be a data frame or a pair (X, y), not {type(table).__name__}.")


def _add_repeats(folds: Folds, cv: CrossValidator, seeds: range) -> Folds:
    """Return `folds` with the splits of one more repeat per seed, if `cv` is an integer."""
    splits = list(folds.splits)
    if isinstance(cv, Integral):
        for seed in seeds:
            splits += build_folds(folds.dataset, cv, seed).splits
    return replace(folds, splits=splits)


def _resolve_builtin_metric(scoring: str, dataset: Dataset) -> Metric:
    metric = resolve_metric(scoring, dataset.classes, dataset.positive_class)
    if metric.name not in METRIC_NAMES:
        raise make_unknown_name_error("built-in metric", metric.name, METRIC_NAMES)
    return metric


def _run_jobs(
    jobs: list[SplitJob], table: _PreparedTable, resources: Resources
) -> Iterator[SplitResult]:
    """Yield the results in the order of `jobs`."""
    evaluator = Evaluator(
        stages={COMPARISON_KEY: Stage(table.folds, frozenset())},
        metrics={COMPARISON_KEY: table.metric},
        samplers={spec.name: spec for job in jobs for spec in job.config.samplers},
        classifiers={spec.name: spec for job in jobs for spec in job.config.named_classifiers},
        seed=0,  # each job replaces it
    )
    with open_executor(resources, evaluator) as executor:
        scheduler = JobScheduler(executor)
        for wait_for_result in [scheduler.submit_call(job) for job in jobs]:
            result = wait_for_result()
            if isinstance(result, WorkerDied):
                result = SplitResult.from_failure(result.reason)
            yield result
