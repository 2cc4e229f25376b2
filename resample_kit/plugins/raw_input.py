"""Detection of the classifiers that need the table's own columns, not an encoded matrix."""

from collections.abc import Mapping
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from resample_kit.plugins.factories import Factory

# Parameters of scikit-learn, LightGBM, XGBoost and CatBoost that refer to columns.
COLUMN_PARAMETERS = {
    "monotonic_cst",
    "monotone_constraints",
    "categorical_features",
    "categorical_feature",
    "cat_features",
    "interaction_cst",
    "interaction_constraints",
    "feature_types",
}


def build_default_estimator(factory: Factory) -> Any:
    """Return `factory()`, or None if that fails, for example because it requires an argument."""
    try:
        return factory()
    except Exception:
        return None


def contains_pipeline(estimator: object) -> bool:
    """Return whether `estimator` does its own preprocessing, possibly in a nested estimator."""
    components = [estimator, *_get_params(estimator).values()]
    return any(isinstance(component, Pipeline | ColumnTransformer) for component in components)


def refers_to_columns(estimator: object, overrides: Mapping[str, Any]) -> bool:
    """Return whether a parameter has column names or indices, and not a keyword such as "auto"."""
    return any(
        key.rpartition("__")[2] in COLUMN_PARAMETERS
        and value is not None
        and not (isinstance(value, str) and value.isidentifier())
        for key, value in (_get_params(estimator) | dict(overrides)).items()
    )


def reads_categorical_dtype(estimator: object) -> bool:
    """Return whether `estimator` treats pandas' categorical columns as categories."""
    params = _get_params(estimator)
    is_lightgbm = any(base.__module__.startswith("lightgbm.") for base in type(estimator).__mro__)
    keyword = params.get("categorical_features")
    is_from_dtype = isinstance(keyword, str) and keyword == "from_dtype"
    return is_lightgbm or is_from_dtype or params.get("enable_categorical") is True


def _get_params(estimator: Any) -> dict[str, Any]:
    try:
        return dict(estimator.get_params())
    except AttributeError, TypeError, RuntimeError:  # A search does not require get_params.
        return {}
