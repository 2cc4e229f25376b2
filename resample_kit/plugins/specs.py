"""Specs: the declarations by which a plugin provides a sampler or a classifier."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal, get_args

from imblearn import FunctionSampler
from imblearn.under_sampling.base import BaseCleaningSampler, BaseUnderSampler
from optuna.distributions import BaseDistribution, FloatDistribution
from sklearn.pipeline import Pipeline

from resample_kit.plugins.factories import Factory, get_factory_parameters, get_factory_target
from resample_kit.preprocessing.pipeline import View
from resample_kit.samplers.smotecu import SMOTECU

SamplerKind = Literal["over", "under", "combined", "clean"]
Imbalance = Literal["weights", "resampling"]
Params = Mapping[str, Any]
Distributions = Mapping[str, BaseDistribution]

NO_RESAMPLING = "none"
SAMPLER_STEP = "sampler"  # the step of a user's pipeline that the tuned sampler replaces
RATIO_PARAM = "ratio"
STRATEGY_PARAM = "sampling_strategy"
# The ratio's range limits over-sampling to this multiple of the input rows, or to
# MIN_ROW_BUDGET rows if that is more.
MAX_GROWTH_FACTOR = 4
MIN_ROW_BUDGET = 10_000
_KIND_BY_BASE_CLASS: dict[type, SamplerKind] = {
    BaseUnderSampler: "under",
    BaseCleaningSampler: "clean",
    FunctionSampler: "combined",
    SMOTECU: "combined",
}


@dataclass(frozen=True)
class DataShape:
    """The minimum size of the training folds, for search spaces that depend on it.

    Parameters
    ----------
    class_counts : tuple of int
        The minimum row count of each class over the training folds.
    n_features : int
        The number of encoded columns.
    """

    class_counts: tuple[int, ...]
    n_features: int

    @property
    def n_rows(self) -> int:
        """The sum of `class_counts`."""
        return sum(self.class_counts)

    @property
    def n_cells(self) -> int:
        """The product of `n_rows` and `n_features`."""
        return self.n_rows * self.n_features

    @property
    def smallest_class(self) -> int:
        """The minimum of `class_counts`."""
        return min(self.class_counts)

    def count_rows_at_ratio(self, ratio: float) -> int:
        """Return the row count after over-sampling each class to `ratio` times the largest."""
        target_count = round(ratio * max(self.class_counts))
        return sum(max(count, target_count) for count in self.class_counts)

    def neighbors(self, max_count: int, min_count: int = 1) -> int:
        """Return the largest neighbour count that the smallest class supports.

        Parameters
        ----------
        max_count : int
            The upper bound of the result.
        min_count : int, default=1
            The lower bound of the result.

        Returns
        -------
        int
            `smallest_class - 1`, clamped to the bounds.
        """
        return max(min_count, min(max_count, self.smallest_class - 1))


TYPICAL_SHAPE = DataShape((900, 100), 10)


@dataclass(frozen=True)
class Spec:
    """The base class of `SamplerSpec` and `ClassifierSpec`.

    Parameters
    ----------
    name : str
        The name by which users select it.
    factory : callable
        `factory(**params)` returns an instance. It receives the seed if it accepts
        `random_state`.
    space : mapping of Optuna distributions, or a function of a `DataShape` that returns one
        The parameters to search.
    defaults : mapping, or a function of a `DataShape` that returns one
        The default parameters, where they differ from the factory's defaults.
    starts : sequence of mappings, or a function of a `DataShape` that returns one
        Parameter sets that often score well: the initial trials when it is tuned, and a
        classifier's entries in the `auto` portfolio.
    by_default : bool, default=True
        Whether it is included in a search that names no samplers, or in the `auto` classifier.
    max_rows, max_classes, min_class_rows : int, optional
        Limits on the data that it can process in reasonable time. It is excluded from a search
        that violates one.
    cost : float, default=1.0
        Its approximate run time relative to a logistic regression. More expensive trials are
        pruned more aggressively. It is declared, so that results do not depend on timing.
    """

    name: str
    factory: Factory
    space: Distributions | Callable[[DataShape], Distributions] | None = None
    _: KW_ONLY
    defaults: Params | Callable[[DataShape], Params] | None = None
    starts: Sequence[Params] | Callable[[DataShape], Sequence[Params]] = ()
    by_default: bool = True
    max_rows: int | None = None
    max_classes: int | None = None
    min_class_rows: int | None = None
    cost: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise TypeError(f"A spec's name must be a non-empty string; got {self.name!r}.")
        if not callable(self.factory):
            raise TypeError(f"The factory of {self.name!r} must be a class or a function.")

    def validate_declarations(self, shape: DataShape) -> None:
        """Evaluate every declaration for `shape`, so that errors are raised before a search."""
        get_factory_parameters(self.factory)
        self.get_space(shape)
        self.get_defaults(shape)
        self.get_starts(shape)
        self.get_exclusion_reason(shape, shape.n_rows)

    def has_parameter(self, name: str) -> bool:
        """Return whether the factory has a named parameter `name`."""
        return name in get_factory_parameters(self.factory)

    def get_space(self, shape: DataShape) -> dict[str, BaseDistribution]:
        """Return `space`, evaluated for `shape`."""
        space = dict(_evaluate_declaration(self.space, shape) or {})
        for name, distribution in space.items():
            if not isinstance(distribution, BaseDistribution):
                raise TypeError(f"{name!r} must be an Optuna distribution; got {distribution!r}")
        return space

    def get_defaults(self, shape: DataShape) -> dict[str, Any]:
        """Return `defaults`, evaluated for `shape`."""
        return dict(_evaluate_declaration(self.defaults, shape) or {})

    def get_starts(self, shape: DataShape) -> list[dict[str, Any]]:
        """Return `starts`, evaluated for `shape`."""
        return [dict(params) for params in _evaluate_declaration(self.starts, shape)]

    def get_exclusion_reason(self, shape: DataShape, row_count: int) -> str | None:
        """Return the limit that `row_count` rows in folds of `shape` violate, or None."""
        if self.max_rows and row_count > self.max_rows:
            return f"too slow for more than {self.max_rows:,} rows"
        if self.max_classes and len(shape.class_counts) > self.max_classes:
            return f"handles at most {self.max_classes} classes"
        if self.min_class_rows and shape.smallest_class < self.min_class_rows:
            return f"needs {self.min_class_rows} rows of each class in every training fold"
        return None


@dataclass(frozen=True, kw_only=True)
class SamplerSpec(Spec):
    """The spec of a sampler: any object with `fit_resample(X, y)`.

    If the factory accepts `sampling_strategy`, the search tunes the class ratio and passes the
    target row count of each class to resample.

    Parameters
    ----------
    name, factory, space, defaults, starts, by_default, max_rows, max_classes, min_class_rows, cost
        As in `Spec`.
    kind : {"over", "under", "combined", "clean"}, optional
        Whether it adds rows, removes rows, does both, or removes noisy rows. By default it is
        inferred from the imbalanced-learn base class, or else "over".
    share : float, default=0.0
        The fraction of the trials reserved for this sampler, regardless of its scores.
    """

    kind: SamplerKind | None = None
    share: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind not in (None, *get_args(SamplerKind)):
            raise ValueError(f"kind must be one of {get_args(SamplerKind)}; got {self.kind!r}.")
        if not 0 <= self.share <= 1:
            raise ValueError(f"share must be between 0 and 1; got {self.share!r}.")

    @cached_property
    def resolved_kind(self) -> SamplerKind:
        """`kind`, or the kind inferred from the factory."""
        if self.kind:
            return self.kind
        target = get_factory_target(self.factory)
        for base in (target if isinstance(target, type) else type(target)).__mro__:
            if base in _KIND_BY_BASE_CLASS:
                return _KIND_BY_BASE_CLASS[base]
        return "over"

    @cached_property
    def supports_ratio(self) -> bool:
        """Whether the search tunes a class ratio and passes it as `sampling_strategy`."""
        accepts_counts = self.has_parameter(STRATEGY_PARAM) and self.resolved_kind != "clean"
        return accepts_counts and not self.has_parameter(RATIO_PARAM)

    def get_space(self, shape: DataShape) -> dict[str, BaseDistribution]:
        space = super().get_space(shape)
        if self.supports_ratio:
            space.setdefault(RATIO_PARAM, self._get_ratio_distribution(shape))
        return space

    def get_defaults(self, shape: DataShape) -> dict[str, Any]:
        return ({RATIO_PARAM: 1.0} if self.supports_ratio else {}) | super().get_defaults(shape)

    def _get_ratio_distribution(self, shape: DataShape) -> FloatDistribution:
        majority_count = max(shape.class_counts)
        low = min(round(max(0.3, 1.1 * shape.smallest_class / majority_count), 2), 1)
        # Above 1, under-sampling makes trials cheaper and over-sampling makes them more expensive.
        if self.resolved_kind == "under":
            return FloatDistribution(low, 2.5, log=True)
        # Over-sampling many minority classes would multiply the row count.
        row_budget = max(MAX_GROWTH_FACTOR * shape.n_rows, MIN_ROW_BUDGET)
        max_ratio = row_budget / (len(shape.class_counts) - 1) / majority_count
        high = min(1.6, float(f"{max_ratio:.2g}"))
        return FloatDistribution(min(low, high if low == 1 else high / 3), high, log=True)


@dataclass(frozen=True, kw_only=True)
class ClassifierSpec(Spec):
    """The spec of a scikit-learn classifier.

    Parameters
    ----------
    name, factory, space, defaults, starts, by_default, max_rows, max_classes, min_class_rows
        As in `Spec`.
    view : {"matrix", "trees", "codes", "sparse", "raw"}, default="matrix"
        The feature representation that it receives. The default is a finite, scaled matrix.
        "raw" is the table's own columns, with the original labels.
    imbalance : {"weights", "resampling"}, optional
        Its built-in handling of class imbalance. By default "resampling" if it has a `sampler`
        or a `sampling_strategy`, as imbalanced-learn's ensembles and pipelines do, and "weights"
        if its `class_weight` is set.
    keeps_rows : bool, optional
        Whether it retains training rows once fitted. By default a fitted instance is inspected.
    cost : float, default=20.0
        As in `Spec`.
    """

    view: View = "matrix"
    imbalance: Imbalance | None = None
    keeps_rows: bool | None = None
    cost: float = 20.0

    def __post_init__(self) -> None:
        super().__post_init__()
        choices_by_field = {"view": get_args(View), "imbalance": (None, *get_args(Imbalance))}
        for name, choices in choices_by_field.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}; got {getattr(self, name)!r}.")

    @cached_property
    def resolved_imbalance(self) -> Imbalance | None:
        """`imbalance`, or the value inferred from the factory's parameters."""
        if self.imbalance:
            return self.imbalance
        params = get_factory_parameters(self.factory)
        prototype: Any = getattr(self.factory, "prototype", None)
        if hasattr(prototype, "get_params"):
            params |= prototype.get_params()
        if isinstance(prototype, Pipeline):
            params = {key: params[key] for key in params if key.split("__")[0] != SAMPLER_STEP}
        if any(
            key.split("__")[-1] in ("sampler", STRATEGY_PARAM) or hasattr(value, "fit_resample")
            for key, value in params.items()
        ):
            return "resampling"
        if any(key.endswith("class_weight") and value for key, value in params.items()):
            return "weights"
        return None


def _evaluate_declaration(declaration: object, shape: DataShape) -> Any:
    return declaration(shape) if callable(declaration) else declaration
