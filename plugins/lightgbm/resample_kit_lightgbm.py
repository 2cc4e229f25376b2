"""LightGBM as a resample-kit classifier."""

from typing import Any

from optuna.distributions import FloatDistribution, IntDistribution

from resample_kit import ClassifierSpec, hookimpl


def make_lightgbm(
    n_estimators: int = 100,
    learning_rate: float = 0.1,
    num_leaves: int = 31,
    max_depth: int = -1,
    min_child_samples: int = 20,
    colsample_bytree: float = 1.0,
    reg_alpha: float = 0.0,
    reg_lambda: float = 0.0,
    class_weight: Any = None,
    random_state: int | None = None,
) -> Any:
    """Return a single-threaded `LGBMClassifier` with LightGBM's default parameters."""
    params = dict(locals())
    # Every search loads this plugin, but few need the library.
    from lightgbm import LGBMClassifier

    # Trials run in parallel. Without force_col_wise, LightGBM picks a data layout by timing.
    return LGBMClassifier(**params, n_jobs=1, verbose=-1, deterministic=True, force_col_wise=True)


@hookimpl
def resample_kit_classifiers() -> list[ClassifierSpec]:
    space = {
        "learning_rate": FloatDistribution(0.02, 0.3, log=True),
        "num_leaves": IntDistribution(3, 48, log=True),
        "min_child_samples": IntDistribution(3, 40, log=True),
        "colsample_bytree": FloatDistribution(0.3, 1.0),
        "reg_lambda": FloatDistribution(0.01, 10.0, log=True),
    }
    shallow = {"num_leaves": 6, "min_child_samples": 10, "colsample_bytree": 0.5}
    return [
        ClassifierSpec(
            "lightgbm",
            make_lightgbm,
            space,
            starts=[shallow],
            view="trees",
            cost=10,
            keeps_rows=False,
        )
    ]
