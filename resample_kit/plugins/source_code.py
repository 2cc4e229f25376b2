"""Generating Python source code that reconstructs an estimator."""

import inspect
import sys
from dataclasses import is_dataclass
from itertools import accumulate
from typing import Any

import numpy as np

type _Imports = dict[str, set[str]]  # the imported names, by module


def format_estimator_source(estimator: object) -> list[str]:
    """Return `[import_line, expression]`, or `[]` if a component has no source representation."""
    imports: _Imports = {}
    try:
        expression = _format_expression(estimator, imports)
    except LookupError:
        return []
    statements = [
        f"from {module} import {', '.join(sorted(names))}" for module, names in imports.items()
    ]
    return ["; ".join(sorted(statements)), expression]


def _format_expression(value: object, imports: _Imports) -> str:
    """Return an expression for `value`. scikit-learn's `repr` would wrap and truncate it."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if isinstance(value, dict):
        entries = (
            f"{_format_expression(key, imports)}: {_format_expression(item, imports)}"
            for key, item in value.items()
        )
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list | tuple):
        items = ", ".join(_format_expression(item, imports) for item in value)
        if isinstance(value, list):
            return f"[{items}]"
        return f"({items},)" if len(value) == 1 else f"({items})"
    if inspect.isclass(value) or inspect.isfunction(value):
        return _add_import(value, imports)
    arguments = (
        f"{name}={_format_expression(argument, imports)}"
        for name, argument in _get_non_default_arguments(value).items()
    )
    return f"{_add_import(type(value), imports)}({', '.join(arguments)})"


def _get_non_default_arguments(value: Any) -> dict[str, Any]:
    if not (is_dataclass(value) or hasattr(value, "get_params")):
        raise LookupError(value)
    arguments = vars(value) if is_dataclass(value) else value.get_params(deep=False)
    return {
        name: arguments[name]
        for name, parameter in inspect.signature(type(value)).parameters.items()
        if name in arguments and repr(arguments[name]) != repr(parameter.default)
    }


def _add_import(definition: Any, imports: _Imports) -> str:
    """Add a class or function to `imports`, from the outermost package that exports it.

    Return its name. Raise LookupError if it is not importable.
    """
    name: str = definition.__name__
    for module in accumulate(definition.__module__.split("."), "{}.{}".format):
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is definition:
            imports.setdefault(module, set()).add(name)
            return name
    raise LookupError(definition)
