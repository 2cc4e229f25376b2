"""A spec's search space for one search: bounded by the data, with the user's overrides applied."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from resample_kit.exceptions import InputError, make_unknown_name_error
from resample_kit.plugins.factories import get_factory_parameters
from resample_kit.plugins.specs import RATIO_PARAM, STRATEGY_PARAM, DataShape, Spec


@dataclass(frozen=True)
class SearchSpace[S: Spec]:
    spec: S
    distributions: dict[str, BaseDistribution]  # the searched parameters
    fixed_params: dict[str, Any]  # the parameters that are the same in every trial
    default_params: dict[str, Any]  # `fixed_params`, and the default of each searched parameter
    starts: list[dict[str, Any]]  # the searched parameters of each initial trial

    @classmethod
    def from_spec(
        cls, spec: S, shape: DataShape, overrides: Mapping[str, Any], *, tuned: bool
    ) -> SearchSpace[S]:
        """Return the search space of `spec` for `shape`.

        Each of `overrides` is a fixed value, a `(low, high)` range, a list of choices or a
        distribution. If `tuned` is false, only overridden parameters are searched.
        """
        declared = spec.get_space(shape)
        factory_defaults = get_factory_parameters(spec.factory)
        spec_defaults = spec.get_defaults(shape)
        defaults = factory_defaults | spec_defaults
        is_ratio_managed = RATIO_PARAM not in factory_defaults
        distributions = dict(declared) if tuned else {}
        fixed = {name: value for name, value in spec_defaults.items() if name not in distributions}
        for name, override in overrides.items():
            if name not in (valid_names := declared | defaults):
                raise make_unknown_name_error(f"parameter of {spec.name}", name, valid_names)
            key = f"{spec.name}.{name}"
            if name == RATIO_PARAM and is_ratio_managed:
                _check_ratio(key, override)
            distributions.pop(name, None)
            fixed.pop(name, None)
            if isinstance(override, list) and len(override) == 1:  # This can fix a tuple value.
                [fixed[name]] = override
            elif isinstance(override, tuple | list | BaseDistribution):
                distributions[name] = _to_distribution(
                    key, override, declared.get(name), defaults.get(name)
                )
            else:
                fixed[name] = override
        # An explicit sampling_strategy takes precedence, so the ratio would have no effect.
        if STRATEGY_PARAM in distributions | fixed and is_ratio_managed:
            if RATIO_PARAM in overrides:
                raise InputError(f"{spec.name} takes {RATIO_PARAM} or {STRATEGY_PARAM}, not both.")
            distributions.pop(RATIO_PARAM, None)
            fixed.pop(RATIO_PARAM, None)
        searched_defaults = {
            name: _clamp_to_distribution(defaults.get(name), distribution)
            for name, distribution in distributions.items()
        }
        starts = [
            {
                name: _clamp_to_distribution(start.get(name, defaults.get(name)), distribution)
                for name, distribution in distributions.items()
            }
            for start in spec.get_starts(shape)
        ]
        return cls(spec, distributions, fixed, fixed | searched_defaults, starts)

    @property
    def name(self) -> str:
        return self.spec.name


def group_overrides_by_spec(
    params: Mapping[str, Any], names: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """Convert `{"gi-smote.k1": 5}` to `{"gi-smote": {"k1": 5}}`, with an entry for each name.

    Spec names are case-insensitive, and `Name` also matches the spec `package:Name`.
    """
    overrides: dict[str, dict[str, Any]] = {name: {} for name in names}
    aliases = {name.split(":")[-1].lower(): name for name in names}
    aliases |= {name.lower(): name for name in names} | {name: name for name in names}
    for key, override in params.items():
        prefix, separator, parameter = key.rpartition(".")
        if not separator:
            raise InputError(
                f"Prefix the parameter {key!r} with a sampler or classifier name, "
                f"as in '{names[-1]}.{key}'."
            )
        if not (name := aliases.get(prefix) or aliases.get(prefix.lower())):
            noun = "sampler or classifier in this search called"
            raise make_unknown_name_error(noun, prefix, names)
        overrides[name][parameter] = override
    return overrides


def format_distribution(distribution: BaseDistribution) -> str:
    if isinstance(distribution, CategoricalDistribution):
        return " | ".join(map(str, distribution.choices))
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    if distribution.single():
        return f"{distribution.low:g}"
    return f"{distribution.low:g} to {distribution.high:g}"


def _is_finite_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _check_ratio(key: str, override: Any) -> None:
    if isinstance(override, BaseDistribution):
        return
    values = override if isinstance(override, tuple | list) else [override]
    if not all(_is_finite_number(value) and value > 0 for value in values):
        raise InputError(f"{key} must be a positive number; got {override!r}.")


def _to_distribution(
    key: str,
    override: Sequence[Any] | BaseDistribution,
    declared: BaseDistribution | None,
    default: object,
) -> BaseDistribution:
    """Convert `override`. A range takes its type and scale from `declared`, or else `default`."""
    if isinstance(override, BaseDistribution):
        return override
    if isinstance(override, list) and override:
        return CategoricalDistribution(override)
    is_pair = len(override) == 2 and all(map(_is_finite_number, override))
    if not is_pair or list(override) != sorted(override):
        raise InputError(
            f"The range of {key} must be two numbers, the lower first; got {override!r}."
        )
    low, high = override
    log = getattr(declared, "log", False) and low > 0
    is_integer = isinstance(low, Integral) and isinstance(high, Integral)
    if isinstance(declared, IntDistribution) and not is_integer:
        raise InputError(f"The range of {key} must have integer bounds; got {low} to {high}.")
    is_float = isinstance(declared, FloatDistribution) if declared else isinstance(default, float)
    if is_integer and not is_float:
        return IntDistribution(low, high, log=log)
    return FloatDistribution(low, high, log=log)


def _clamp_to_distribution(default: object, distribution: BaseDistribution) -> Any:
    """Return the value of `distribution` that is nearest to `default`."""
    if isinstance(distribution, CategoricalDistribution):
        return default if default in distribution.choices else distribution.choices[0]
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    low, high, step = distribution.low, distribution.high, distribution.step
    target = default if isinstance(default, int | float) else (low + high) / 2
    value = min(max(target, low), high)
    if step:
        value = low + round((value - low) / step) * step
    return float(value) if isinstance(distribution, FloatDistribution) else value
