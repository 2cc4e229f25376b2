"""Conversion of the trials of a format-1 search into the journal entries of format 2."""

from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, distribution_to_json

STEP_TOLERANCE = 1e-8  # as in Optuna


def make_journal_entry(trial: Any, plan: Any) -> dict[str, object]:
    """Return the entry for `trial`. A parameter that Optuna cannot store becomes an attribute."""
    setting, outcome = trial.setting, trial.outcome
    values = {"sampler": setting.sampler, "classifier": setting.classifier}
    values |= _add_prefix(setting.sampler, setting.sampler_params)
    values |= _add_prefix(setting.classifier, setting.classifier_params)
    distributions: dict[str, BaseDistribution] = {
        "sampler": CategoricalDistribution(list(dict.fromkeys(["none", *plan.samplers]))),
        "classifier": CategoricalDistribution([setting.classifier]),
    }
    if setting.sampler in plan.samplers:
        distributions |= _add_prefix(setting.sampler, plan.samplers[setting.sampler].space)
    params = {
        name: value
        for name, value in values.items()
        if name in distributions and _is_storable(value, distributions[name])
    }
    user_attrs = {name: str(value) for name, value in values.items() if name not in params}
    if outcome.reason:
        user_attrs["reason"] = outcome.reason
    return {
        "score": outcome.score,
        "params": params,
        "spaces": {name: distribution_to_json(distributions[name]) for name in params},
        "others": user_attrs,
        "progress": dict(enumerate(outcome.merits, start=1)),
    }


def _add_prefix[Value](prefix: str, values: dict[str, Value]) -> dict[str, Value]:
    return {f"{prefix}.{name}": value for name, value in values.items()}


def _is_storable(value: object, distribution: Any) -> bool:
    """Return whether `distribution` contains `value`, and has a JSON representation."""
    if isinstance(distribution, CategoricalDistribution):
        is_json = all(isinstance(item, str | int | float | None) for item in distribution.choices)
        return is_json and value in distribution.choices
    if not (isinstance(value, int | float) and distribution.low <= value <= distribution.high):
        return False
    step_count = (value - distribution.low) / distribution.step if distribution.step else 0
    return abs(step_count - round(step_count)) < STEP_TOLERANCE
