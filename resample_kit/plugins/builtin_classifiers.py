"""The built-in classifiers, registered as a plugin."""

from functools import partial
from typing import Any

from imblearn.ensemble import BalancedBaggingClassifier, BalancedRandomForestClassifier
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from resample_kit.classifiers.additive import AdditiveClassifier
from resample_kit.classifiers.histogram_boosting import PrebinnedBoosting
from resample_kit.classifiers.neighbors import NeighborsClassifier
from resample_kit.classifiers.rbf_network import RBFNetwork
from resample_kit.classifiers.self_paced import SelfPacedEnsemble
from resample_kit.plugins.hooks import hookimpl
from resample_kit.plugins.portfolio import PORTFOLIO
from resample_kit.plugins.specs import ClassifierSpec, DataShape

type _Space = dict[str, BaseDistribution]
type _Params = dict[str, Any]

ADDITIVE = ClassifierSpec(
    "additive",
    AdditiveClassifier,
    {
        "max_knots": IntDistribution(6, 48, log=True),
        "smoothing": FloatDistribution(0.5, 2, log=True),
    },
    by_default=False,
    view="columns",
    keeps_rows=False,
    cost=5,
)


def _get_knn_space(shape: DataShape) -> _Space:
    return {
        "n_neighbors": IntDistribution(1, max(5, min(25, shape.smallest_class)), log=True),
        "weights": CategoricalDistribution(["uniform", "distance"]),
    }


def _get_logreg_defaults(shape: DataShape) -> _Params:
    # With a small Hessian, Newton's method finds the same optimum in about half the time.
    is_hessian_small = shape.n_features * (len(shape.class_counts) - 1) <= 100
    return {"solver": "newton-cholesky"} if is_hessian_small else {}


def _get_svm_space(shape: DataShape) -> _Space:
    return {
        "C": FloatDistribution(0.1, 100, log=True),
        "gamma": FloatDistribution(0.05 / shape.n_features, 5 / shape.n_features, log=True),
    }


def _get_svm_starts(shape: DataShape) -> list[_Params]:
    return [{}, {"C": 30, "gamma": 0.2 / shape.n_features}, {"C": 1, "gamma": 4 / shape.n_features}]


def _get_forest_space(shape: DataShape) -> _Space:
    # A split's cost is proportional to the columns examined, so wide tables use a lower fraction.
    sqrt_fraction = round(shape.n_features**-0.5, 3)
    return {
        "n_estimators": IntDistribution(60, 60),
        "min_samples_leaf": IntDistribution(1, 16, log=True),
        "max_features": FloatDistribution(
            min(0.1, sqrt_fraction), min(0.6, round(3 * sqrt_fraction, 3))
        ),
    }


def _get_extra_trees_starts(shape: DataShape) -> list[_Params]:
    distribution = _get_forest_space(shape)["max_features"]
    assert isinstance(distribution, FloatDistribution)
    max_features = min(0.4, distribution.high)
    return [{"n_estimators": 60, "min_samples_leaf": 2, "max_features": max_features}]


@hookimpl
def resample_kit_classifiers() -> list[ClassifierSpec]:
    boosting_space: _Space = {
        "max_iter": IntDistribution(60, 60),
        "learning_rate": FloatDistribution(0.03, 0.3, log=True),
        "max_leaf_nodes": IntDistribution(3, 24, log=True),
        "min_samples_leaf": IntDistribution(5, 40, log=True),
        "max_features": FloatDistribution(0.2, 1.0),
    }
    rbf_space: _Space = {
        "n_centres": IntDistribution(10, 150, log=True),
        "width": FloatDistribution(0.2, 2.0, log=True),
        "alpha": FloatDistribution(1e-4, 1.0, log=True),
    }
    opt_in_spec = partial(ClassifierSpec, by_default=False, keeps_rows=False)
    forest_spec = partial(opt_in_spec, space=_get_forest_space, max_rows=60_000, cost=30)
    return [
        *PORTFOLIO,
        ADDITIVE,
        opt_in_spec(
            "knn", NeighborsClassifier, _get_knn_space, max_rows=60_000, cost=1, keeps_rows=True
        ),
        opt_in_spec(
            "logreg",
            partial(LogisticRegression, max_iter=1000),
            {"C": FloatDistribution(0.003, 100, log=True)},
            defaults=_get_logreg_defaults,
            starts=[{}, {"C": 0.03}],
            cost=1,
        ),
        opt_in_spec(
            "hgb",
            PrebinnedBoosting,
            boosting_space,
            starts=[
                {"max_iter": 60, "max_leaf_nodes": 6, "min_samples_leaf": 10, "max_features": 0.4}
            ],
            cost=30,
        ),
        opt_in_spec(
            "svm", SVC, _get_svm_space, starts=_get_svm_starts, max_rows=20_000, keeps_rows=True
        ),
        forest_spec("extra-trees", ExtraTreesClassifier, starts=_get_extra_trees_starts),
        forest_spec(
            "rf", RandomForestClassifier, starts=[{"n_estimators": 60, "min_samples_leaf": 3}]
        ),
        # The centre of a single-row cluster equals that training row.
        opt_in_spec("rbf-net", RBFNetwork, rbf_space, starts=[{}], cost=5, keeps_rows=True),
        opt_in_spec("balanced-rf", BalancedRandomForestClassifier),
        opt_in_spec("balanced-bagging", partial(BalancedBaggingClassifier, n_estimators=30)),
        opt_in_spec("self-paced", SelfPacedEnsemble, imbalance="resampling"),
    ]
