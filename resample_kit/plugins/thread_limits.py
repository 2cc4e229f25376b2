"""Limiting estimators that default to all cores, since each search job already has one core."""

import inspect
from collections.abc import Collection, Iterator
from copy import deepcopy
from typing import Any

_THREAD_PARAMETERS = ("n_jobs", "n_threads", "nthread", "nthreads", "num_threads", "thread_count")
# In these libraries an unset thread count means all cores. In scikit-learn it means one.
_ALL_CORES_IF_UNSET = {"lightgbm": "n_jobs", "xgboost": "n_jobs", "catboost": "thread_count"}


def limit_default_threads(estimator: Any, explicit_params: Collection[str] = ()) -> Any:
    """Return `estimator` with 1 for each thread count left at a default that means all cores.

    Nested estimators are included. Parameters named in `explicit_params` are not changed.
    """
    keys = [key for key in _iter_all_core_defaults(estimator) if key not in explicit_params]
    if not keys:
        return estimator
    if any("__" in key for key in keys):  # The factory may share nested estimators with the user.
        estimator = deepcopy(estimator)
    estimator.set_params(**dict.fromkeys(keys, 1))
    return estimator


def restore_thread_counts(estimator: Any, original: object) -> None:
    """Undo `limit_default_threads` for the fitted `estimator`, a copy of `original`."""
    params, original_params = (
        _get_settable_params(value, deep=True) for value in (estimator, original)
    )
    for key in params.keys() & _iter_all_core_defaults(original):
        owner_key, _, name = key.rpartition("__")
        owner, count = params.get(owner_key, estimator), original_params.get(key)
        # Once fitted, XGBoost's `set_params` corrupts constraints that are keyed by name.
        setattr(owner, name, count)
        if owner.get_params().get(name) != count:  # LightGBM stores a second copy
            owner.set_params(**{name: count})


def _iter_all_core_defaults(estimator: object) -> Iterator[str]:
    """Yield the `set_params` key of each thread count that is at an all-cores default."""
    yield from _find_all_core_parameters(estimator)
    for key, value in _get_settable_params(estimator, deep=True).items():
        yield from (f"{key}__{name}" for name in _find_all_core_parameters(value))


def _find_all_core_parameters(estimator: object) -> list[str]:
    params = _get_settable_params(estimator, deep=False)
    thread_counts = {
        name: params[name] for name in _THREAD_PARAMETERS if params.get(name) is not None
    }
    if thread_counts:
        signature = inspect.signature(type(estimator)).parameters
        return [
            name
            for name, count in thread_counts.items()
            if name in signature and count == signature[name].default == -1
        ]
    libraries = {base.__module__.partition(".")[0] for base in type(estimator).__mro__}
    names = [name for library, name in _ALL_CORES_IF_UNSET.items() if library in libraries]
    return names if hasattr(estimator, "set_params") else []


def _get_settable_params(estimator: Any, *, deep: bool) -> dict[str, Any]:
    if isinstance(estimator, type) or not hasattr(estimator, "set_params"):
        return {}
    try:
        return dict(estimator.get_params(deep=deep))
    except AttributeError, TypeError, RuntimeError:  # A search does not require get_params.
        return {}
