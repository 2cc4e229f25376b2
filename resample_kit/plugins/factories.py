"""Inspecting and calling factories, and creating them from estimator instances."""

import inspect
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

from sklearn.base import clone

from resample_kit.exceptions import InputError, format_exception
from resample_kit.plugins.thread_limits import limit_default_threads
from resample_kit.samplers.gi_smote import GISMOTE
from resample_kit.stored import Stored

Factory = Callable[..., Any]


class PrototypeFactory(Stored):
    """A factory that returns copies of an estimator that the user configured."""

    def __init__(self, prototype: object) -> None:
        self.prototype = clone(prototype, safe=False)  # Cloning discards any training rows.

    def __call__(self, **params: Any) -> Any:
        estimator = deepcopy(self.prototype)
        if "random_state" in params:
            seed = params.pop("random_state")
            params |= dict.fromkeys(self._get_unset_seed_keys(), seed)
        if "sampling_strategy" in params:
            params[self._get_strategy_key()] = params.pop("sampling_strategy")
        if params:
            estimator.set_params(**params)
        return estimator

    def __repr__(self) -> str:
        return repr(self.prototype)

    def get_tunable_params(self) -> dict[str, Any]:
        """Return the prototype's parameters, except a seed or a strategy that the user set."""
        params = _drop_gi_smote_ratio(self._get_prototype_params(), type(self.prototype))
        params.pop("random_state", None)
        strategies = [params.get(key) for key in ("sampling_strategy", self._get_strategy_key())]
        if strategies != ["auto", "auto"]:
            params.pop("sampling_strategy", None)
        if self._get_unset_seed_keys():
            params["random_state"] = None
        return params

    def _get_prototype_params(self) -> dict[str, Any]:
        if hasattr(self.prototype, "get_params") and hasattr(self.prototype, "set_params"):
            return dict(self.prototype.get_params())
        return {}

    def _get_strategy_key(self) -> str:
        # SMOTEENN and SMOTETomek ignore their sampling_strategy if their `smote` parameter is set.
        nested_key = "smote__sampling_strategy"
        return nested_key if nested_key in self._get_prototype_params() else "sampling_strategy"

    def _get_unset_seed_keys(self) -> list[str]:
        params = self._get_prototype_params()
        return [key for key in params if key.endswith("random_state") and params[key] is None]


def make_factory(estimator: Any) -> Factory:
    """Return a factory of copies of `estimator`.

    An estimator that cannot be copied, such as those of smote-variants, is reconstructed from
    its `get_params()`.
    """
    try:
        factory = PrototypeFactory(estimator)
        factory()
    except Exception as error:
        if not hasattr(estimator, "get_params"):
            raise InputError(
                f"{estimator!r} cannot be copied ({format_exception(error)}). "
                "Pass its class instead."
            ) from error
        constructor: Factory = type(estimator)
        names = get_factory_parameters(constructor)
        params = {name: value for name, value in estimator.get_params().items() if name in names}
        return partial(constructor, **params)
    return factory


def get_factory_target(factory: Factory) -> object:
    """Return the estimator that `factory` copies, or else the class or function that it calls."""
    return getattr(factory, "prototype", getattr(factory, "func", factory))


def get_factory_parameters(factory: Factory) -> dict[str, Any]:
    """Return the default of each named parameter of `factory`, or None for a required one."""
    if isinstance(factory, PrototypeFactory):
        return factory.get_tunable_params()
    defaults: dict[str, Any] = {}
    for parameter in _iter_signature_parameters(factory):
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            default = None if parameter.default is parameter.empty else parameter.default
            defaults.setdefault(parameter.name, default)
    return _drop_gi_smote_ratio(defaults, getattr(factory, "func", factory))


def build_estimator(
    factory: Factory, params: dict[str, Any], seed: int | None, *, limit_threads: bool = True
) -> Any:
    """Return `factory(**params)`, passing `seed` as `random_state` if the factory accepts it.

    With `limit_threads`, a thread count left at a default that means all cores is set to 1.
    """
    is_seeded = "random_state" in get_factory_parameters(factory)
    estimator = factory(**({"random_state": seed} | params if is_seeded else params))
    return limit_default_threads(estimator, params) if limit_threads else estimator


def _drop_gi_smote_ratio(params: dict[str, Any], constructor: object) -> dict[str, Any]:
    """Remove GISMOTE's `ratio`, because a search passes the ratio as a `sampling_strategy`.

    If the user set `ratio`, remove `sampling_strategy` too, so that no ratio is searched.
    """
    is_gi_smote = isinstance(constructor, type) and issubclass(constructor, GISMOTE)
    if is_gi_smote and params.pop("ratio", None) is not None:
        params.pop("sampling_strategy", None)
    return params


def _iter_signature_parameters(factory: Factory) -> Iterator[inspect.Parameter]:
    """Yield the parameters of `factory`, assuming that a class forwards `**kwargs` to its base."""
    for constructor in getattr(factory, "__mro__", [factory]):
        parameters = inspect.signature(constructor).parameters.values()
        yield from parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            return
