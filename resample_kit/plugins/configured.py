"""Samplers with fixed parameters: for a trial and the export, or for the user's code."""

from copy import deepcopy
from typing import Any

import numpy as np
from imblearn.base import BaseSampler
from imblearn.over_sampling import KMeansSMOTE
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from resample_kit.neighbors.shared import SharedNeighbors
from resample_kit.plugins import builtin_samplers
from resample_kit.plugins.factories import Factory, build_estimator
from resample_kit.plugins.source_code import format_estimator_source
from resample_kit.plugins.specs import NO_RESAMPLING, RATIO_PARAM, STRATEGY_PARAM, SamplerSpec
from resample_kit.resampling.parameter_mapping import CountsByClassCode, encode_sampling_strategies
from resample_kit.samplers.gi_smote import GISMOTE
from resample_kit.samplers.ratio import ClassRatio
from resample_kit.stored import Stored


class ConfiguredSampler(Stored, BaseEstimator):
    """Builds a sampler at fit time, when a class ratio can be converted to row counts.

    Parameters
    ----------
    factory : callable
        The factory of a `SamplerSpec`.
    params : dict
        The keyword arguments of `factory`.
    ratio : float, optional
        As in `ClassRatio`. Ignored if `params` contains `sampling_strategy`.
    kind : {"over", "under", "combined", "clean"}, default="over"
        As in `SamplerSpec`.
    random_state : int, optional
        Passed to `factory` if it accepts `random_state`.
    classes : ndarray, optional
        The label of each class code, for a user's `sampling_strategy` that is keyed by label.
    """

    def __init__(
        self,
        factory: Factory,
        params: dict[str, Any],
        ratio: float | None = None,
        kind: str = "over",
        random_state: int | None = None,
        classes: np.ndarray | None = None,
    ) -> None:
        self.factory = factory
        self.params = params
        self.ratio = ratio
        self.kind = kind
        self.random_state = random_state
        self.classes = classes

    def fit_resample(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Resample numeric rows with any labels. The underlying sampler receives class codes."""
        classes, codes = np.unique(y, return_inverse=True)
        rows, codes = self._build_for_classes(codes, classes).fit_resample(np.asarray(X), codes)
        return rows, classes[np.asarray(codes, dtype=np.intp)]

    def build_sampler(self, codes: np.ndarray) -> Any:
        """Return the underlying sampler, configured for rows with the class codes `codes`."""
        return self._build_for_classes(codes, self.classes)

    def _build_for_classes(self, codes: np.ndarray, classes: np.ndarray | None) -> Any:
        params = deepcopy(self.params)  # Nested samplers are modified in place below.
        if self.ratio is not None and STRATEGY_PARAM not in params:
            target_counts = ClassRatio(self.ratio, under=self.kind == "under")(codes)
            params[STRATEGY_PARAM] = CountsByClassCode(target_counts)
        sampler = build_estimator(self.factory, params, self.random_state)
        if classes is not None:
            encode_sampling_strategies(sampler, classes)
        return sampler


def configure_sampler(
    spec: SamplerSpec, params: dict[str, Any], seed: int, classes: np.ndarray | None = None
) -> ConfiguredSampler | None:
    """Return the sampler for a trial's `params`, which may include the ratio. None for "none"."""
    if spec.name == NO_RESAMPLING:
        return None
    factory_params = dict(params)
    ratio = factory_params.pop(RATIO_PARAM, None) if spec.supports_ratio else None
    return ConfiguredSampler(
        spec.factory,
        factory_params,
        ratio=ratio,
        kind=spec.resolved_kind,
        random_state=seed,
        classes=None if classes is None else np.asarray(classes),
    )


def build_standalone_sampler(
    spec: SamplerSpec, params: dict[str, Any], seed: int, n_classes: int | None = None
) -> Any:
    """Return a trial's sampler for numeric rows with any labels, or None for "none".

    If `n_classes` is 2, a ratio below 1 becomes imbalanced-learn's float `sampling_strategy`,
    which rounds the row count down, whereas a trial rounds it to the nearest integer.
    """
    configured = configure_sampler(spec, params, seed)
    if configured is None:
        return None
    params, ratio = configured.params, configured.ratio
    sampler = build_estimator(spec.factory, params, seed, limit_threads=False)
    if not isinstance(sampler, BaseSampler):  # A plugin's sampler expects class codes and counts.
        return configured
    if ratio is not None and STRATEGY_PARAM not in params:
        if isinstance(sampler, GISMOTE):
            return sampler.set_params(ratio=ratio)
        strategy = _convert_ratio(ratio, under=spec.resolved_kind == "under", n_classes=n_classes)
        params = params | {STRATEGY_PARAM: strategy}
        sampler = build_estimator(spec.factory, params, seed, limit_threads=False)
    return _remove_search_components(sampler)


def format_sampler_source(
    spec: SamplerSpec, params: dict[str, Any], seed: int, n_classes: int
) -> list[str]:
    """Return `[import_line, expression]` for the result of `build_standalone_sampler`.

    Return `[]` for "none", and if a component, such as a lambda, is not importable.
    """
    sampler = build_standalone_sampler(spec, params, seed, n_classes)
    return [] if sampler is None else format_estimator_source(sampler)


def _convert_ratio(ratio: float, *, under: bool, n_classes: int | None) -> str | float | ClassRatio:
    """Return the simplest `sampling_strategy` that is equivalent to `ratio`."""
    if ratio == 1:
        return "auto"
    return float(ratio) if n_classes == 2 and ratio < 1 else ClassRatio(ratio, under)


def _remove_search_components(sampler: BaseSampler) -> BaseSampler:
    """Replace the components that serve only a search with imbalanced-learn's equivalents."""
    if type(sampler) is builtin_samplers.KMeansSMOTE:
        return KMeansSMOTE(**sampler.get_params(deep=False))
    neighbor_counts = {
        key: value.n_neighbors - 1
        for key, value in sampler.get_params().items()
        if isinstance(value, SharedNeighbors)
    }
    return sampler.set_params(**neighbor_counts)
