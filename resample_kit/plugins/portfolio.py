"""The learners of the `auto` ensemble, with initial parameters that depend on the data shape."""

from functools import partial
from typing import Any

from optuna.distributions import FloatDistribution, IntDistribution

from resample_kit.classifiers.boosting import BoostedTrees
from resample_kit.classifiers.forest import Forest
from resample_kit.classifiers.hash_forest import HashForest
from resample_kit.classifiers.kernel import KernelMachine
from resample_kit.classifiers.linear import SparseLinear
from resample_kit.plugins.specs import ClassifierSpec, DataShape

type _Starts = list[dict[str, Any]]

SMALL_MINORITY_ROWS = 300
LARGE_MINORITY_ROWS = 3_000
SMALL_TABLE_ROWS = 2_500
MAX_DENSE_CELLS = 5_000_000  # `auto` does not build a fold's one-hot matrix above this size.
MAX_HASHED_MINORITY_ROWS = 150_000  # summed over the trees; it bounds a hash forest's size
MAX_BOOSTING_CLASSES = 20  # Each class needs one tree per boosting round, and one linear fit.


def _count_minority_rows(shape: DataShape) -> int:
    return shape.n_rows - max(shape.class_counts)


def _is_small(shape: DataShape) -> bool:
    return _count_minority_rows(shape) < SMALL_MINORITY_ROWS or shape.n_rows < SMALL_TABLE_ROWS


def _get_boosting_starts(shape: DataShape) -> _Starts:
    if _is_small(shape):  # too few rows for an early-stopping validation set
        return [{"leaves": 6, "rounds": 80, "min_leaf": 10, "l2": 1, "balance": 0.7}]
    is_large = _count_minority_rows(shape) > LARGE_MINORITY_ROWS
    return [
        {"learning_rate": 0.15, "max_bins": 63, "leaves": 31 if is_large else 10, "majority": 4},
        {"learning_rate": 0.2, "max_bins": 63, "random_cuts": True, "max_features": 0.5},
    ]


def _get_deep_boosting_starts(shape: DataShape) -> _Starts:
    if _count_minority_rows(shape) > LARGE_MINORITY_ROWS:
        return [{"learning_rate": 0.13}]
    return [] if _is_small(shape) else [{}]


def _get_linear_starts(shape: DataShape) -> _Starts:
    if len(shape.class_counts) > MAX_BOOSTING_CLASSES:
        return [{"C": 0.3, "majority": 1}]
    if _is_small(shape):
        return [{"C": 0.3}]
    is_wide = _count_minority_rows(shape) < 10 * shape.n_features
    return [{"C": C, "majority": 6} for C in ([0.5, 0.03] if is_wide else [0.5])]


def _get_kernel_starts(shape: DataShape) -> _Starts:
    """Return a nearly linear model, and a weakly regularized one for nonlinear boundaries."""
    if shape.n_cells > MAX_DENSE_CELLS:
        return []
    return [{"C": 2, "gamma": 0.3, "n_centres": 60}, {"C": 300, "gamma": 0.2}]


def _get_forest_starts(shape: DataShape) -> _Starts:
    if _is_small(shape):
        return [{"majority": 1, "n_trees": 60}]
    return [{"n_trees": 24, "majority": 2, "min_leaf": 5, "max_features": 0.2}]


def _get_deep_forest_starts(shape: DataShape) -> _Starts:
    if _is_small(shape):
        return [{"majority": 4, "min_leaf": 2}]
    return [{"n_trees": 30, "majority": 4, "max_features": 0.25}]


def _get_hash_forest_starts(shape: DataShape) -> _Starts:
    minority_count = _count_minority_rows(shape)
    if shape.n_cells > MAX_DENSE_CELLS or minority_count > LARGE_MINORITY_ROWS:
        return []
    return [{"n_trees": min(150, MAX_HASHED_MINORITY_ROWS // minority_count)}]


_make_learner_spec = partial(ClassifierSpec, keeps_rows=False, cost=10)
_make_boosting_spec = partial(
    _make_learner_spec,
    space={
        "leaves": IntDistribution(3, 63, log=True),
        "min_leaf": IntDistribution(5, 100, log=True),
        "max_features": FloatDistribution(0.2, 1.0),
        "l2": FloatDistribution(0.1, 100, log=True),
    },
    max_classes=MAX_BOOSTING_CLASSES,
)
_make_forest_spec = partial(
    _make_learner_spec,
    space={
        "min_leaf": IntDistribution(1, 16, log=True),
        "majority": FloatDistribution(1, 8, log=True),
    },
    imbalance="resampling",
)
# The deep learners receive no target encodings, which would dominate their splits and mask
# finer interactions.
PORTFOLIO = [
    _make_learner_spec(
        "linear",
        SparseLinear,
        {"C": FloatDistribution(0.003, 10, log=True)},
        starts=_get_linear_starts,
        view="sparse",
        cost=3,
    ),
    _make_boosting_spec("boosting", BoostedTrees, starts=_get_boosting_starts, view="trees"),
    _make_boosting_spec(
        "deep-boosting",
        partial(BoostedTrees, leaves=63, majority=20, l2=1.0, learning_rate=0.08, max_features=0.7),
        starts=_get_deep_boosting_starts,
        view="codes",
    ),
    _make_learner_spec(
        "kernel",
        KernelMachine,
        {
            "C": FloatDistribution(0.3, 1000, log=True),
            "gamma": FloatDistribution(0.05, 5, log=True),
        },
        starts=_get_kernel_starts,
        imbalance="weights",
    ),
    _make_forest_spec("forest", Forest, starts=_get_forest_starts, view="trees"),
    _make_forest_spec(
        "deep-forest", partial(Forest, majority=6), starts=_get_deep_forest_starts, view="codes"
    ),
    _make_learner_spec(
        "hash-forest",
        HashForest,
        {"majority": FloatDistribution(3, 100, log=True)},
        starts=_get_hash_forest_starts,
    ),
]
