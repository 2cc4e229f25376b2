"""Adding the ensemble and the estimate of the alternative scenario to a tuning result."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np

from resample_kit.data_checks.split_selection import AlternativeScenario
from resample_kit.diagnostics import Diagnostic
from resample_kit.ensemble.routing import RoutedEnsemble
from resample_kit.exceptions import InputError
from resample_kit.metrics.bootstrap import Bootstrap
from resample_kit.plugins.registry import Registry
from resample_kit.plugins.specs import NO_RESAMPLING
from resample_kit.search.tuner import ExecutionContext, Tuner
from resample_kit.search.tuning_result import TuningResult

CACHE_PREFIX = "alternative-"
TIMEOUT_FRACTION = 1 / 3  # of a run's timeout, for the alternative scenario


def run_scenarios(
    run_search: Callable[[ExecutionContext], TuningResult],
    tuner: Tuner,
    scenario: AlternativeScenario | None,
    context: ExecutionContext,
) -> TuningResult:
    """Return the result of `run_search`, whose model also serves `scenario` if there is one."""
    if scenario is None:
        return run_search(context)
    result = run_search(_limit_timeout(context, 1 - TIMEOUT_FRACTION))
    return _add_alternative_scenario(result, tuner, scenario, context)


def _limit_timeout(context: ExecutionContext, fraction: float) -> ExecutionContext:
    timeout = context.resources.timeout
    resources = replace(context.resources, timeout=timeout and timeout * fraction)
    return replace(context, resources=resources)


def _add_alternative_scenario(
    result: TuningResult, tuner: Tuner, scenario: AlternativeScenario, context: ExecutionContext
) -> TuningResult:
    """Repeat the model search on the folds of `scenario`, and route its rows to that ensemble.

    Both ensembles are calibrated, so they share the decision rule of `result`.
    """
    if result.stop_reason == "interrupt":
        return result
    config = replace(tuner.config, samplers=Registry().samplers.select_specs([NO_RESAMPLING]))
    tuner = replace(tuner, folds=scenario.folds, config=config, n_trials=1)
    report_progress = context.progress
    context = replace(
        _limit_timeout(context, TIMEOUT_FRACTION),
        on_trial=lambda trial: None,
        progress=lambda step, done, total: report_progress(
            f"{step.removeprefix(CACHE_PREFIX)} (second ensemble)", done, total
        ),
    )
    try:
        alternative = tuner.run(context, CACHE_PREFIX)
    except KeyboardInterrupt:
        return replace(result, stop_reason="interrupt")
    except InputError as error:
        dependence = scenario.dependence
        rows = dependence.describe_rows(has_new_values=not dependence.expects_new_values)
        diagnostic = Diagnostic("alternative-failed", f"No model was fitted for {rows}: {error}")
        return replace(result, diagnostics=[*result.diagnostics, diagnostic])

    model = copy(result.final_fit.model)
    model.ensemble = RoutedEnsemble.from_ensembles(
        model.ensemble, alternative.final_fit.model.ensemble, scenario.router
    )
    targets = alternative.targets
    is_scored = scenario.select_scored_rows(targets.row_index)
    if len(np.unique(targets.y[is_scored])) < len(model.classes):
        is_scored[:] = True
    log_probabilities = alternative.predictions.log_probabilities[:, is_scored]
    predictions = model.rule.make_predictions(log_probabilities)
    bootstrap = Bootstrap(targets.take(is_scored), tuner.metric, tuner.seed)
    return replace(
        result,
        final_fit=replace(result.final_fit, model=model),
        alternative_estimate=bootstrap.estimate_cv_score(predictions),
        stop_reason=result.stop_reason or alternative.stop_reason,
    )
