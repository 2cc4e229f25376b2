"""Validating a search's parameters and data, and building its `Tuner`."""

import secrets
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

from numpy.typing import ArrayLike

from resample_kit.data_checks.dataset_builder import build_dataset
from resample_kit.data_checks.split_selection import DataCheckResult, select_folds
from resample_kit.exceptions import InputError
from resample_kit.metrics.scoring import resolve_metric
from resample_kit.plugins.registry import Registry
from resample_kit.search.config import SearchConfig
from resample_kit.search.monotone import MonotoneConstraints
from resample_kit.search.raw_columns import attach_raw_columns, resolve_classifier_view
from resample_kit.search.tuner import Tuner
from resample_kit.thresholds.costs import check_cost_columns
from resample_kit.thresholds.objective import ThresholdObjective
from resample_kit.thresholds.positive_classes import select_negative_class

MAX_TIMEOUT = 1_000_000  # seconds
DEFAULT_CV = 5
SEED_BITS = 31


def prepare_tuner(
    params: Mapping[str, Any],
    X: ArrayLike,
    y: ArrayLike,
    *,
    groups: ArrayLike | None,
    sample_weight: ArrayLike | None,
    registry: Registry,
) -> tuple[Tuner, DataCheckResult]:
    """Return the tuner for `params`, the parameters of a `SamplerSearchCV`, and the data checks."""
    _check_numeric_params(params)
    objective = None if params["rule"] is None else ThresholdObjective.from_rule(params["rule"])
    config = SearchConfig.from_arguments(
        registry,
        params["samplers"],
        params["estimator"],
        tune_classifier=params["tune_classifier"],
        params=params["params"],
    )
    dataset = build_dataset(
        X,
        y,
        groups=groups,
        sample_weight=sample_weight,
        kinds=params["kinds"],
        group=params["group"],
        time=params["time"],
        weight=params["weight"],
        positive=params["positive"],
    )
    config = resolve_classifier_view(config, X, dataset)
    constraints = MonotoneConstraints.from_argument(params["monotone"], dataset)
    constraints.check_classifiers(config.named_classifiers)
    config = replace(config, portfolio=constraints.select_portfolio(config.portfolio))
    dataset = replace(
        dataset, declared_features=dataset.declared_features | {*constraints.directions}
    )
    random_state = params["random_state"]
    seed = secrets.randbits(SEED_BITS) if random_state is None else int(random_state)
    metric = resolve_metric(params["scoring"], dataset.classes, dataset.positive_class)
    if objective and objective.criterion == "metric":  # fail before the search, and not after it
        resolve_metric(objective.value, dataset.classes, dataset.positive_class)
    # A switch between two ensembles could violate a constraint on the column that selects one.
    can_route = bool(config.portfolio) and not constraints
    folds, data_checks = select_folds(dataset, params["cv"], seed, metric, can_route=can_route)
    if config.reference.view == "raw":
        folds = attach_raw_columns(folds, X, kinds=params["kinds"], group=params["group"])
    constraints.check_columns(folds.dataset.schema)  # the data checks may have removed a feature
    if objective:
        check_cost_columns(objective, folds.dataset.schema, folds.dataset.table)
    negative_class = select_negative_class(dataset.population_counts, metric)
    tuner = Tuner(
        folds=folds,
        config=config,
        scoring=params["scoring"],
        metric=metric,
        n_trials=params["n_trials"],
        max_members=params["ensemble"],
        in_flight=params["in_flight"],
        seed=seed,
        constraints=constraints,
        negative_class=negative_class if params["positive"] is None else None,
        tests_all_folds=not (isinstance(params["cv"], Integral) and params["cv"] == DEFAULT_CV),
    )
    return tuner, data_checks


def _check_numeric_params(params: Mapping[str, Any]) -> None:
    for name in ("n_trials", "ensemble", "in_flight"):
        if not isinstance(params[name], Integral) or params[name] < 1:
            raise InputError(f"{name} must be an integer of at least 1; got {params[name]!r}.")
    seed, timeout = params["random_state"], params["timeout"]
    if seed is not None and not (isinstance(seed, Integral) and 0 <= int(seed) < 2**SEED_BITS):
        raise InputError(f"The seed must be an integer from 0 to 2**{SEED_BITS} - 1; got {seed!r}.")
    if timeout is not None and not (isinstance(timeout, Real) and 0 < float(timeout) < MAX_TIMEOUT):
        raise InputError(f"timeout must be between 0 and {MAX_TIMEOUT:,} seconds; got {timeout!r}.")
