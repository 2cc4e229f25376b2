"""Representations of parameter values that are equal across processes, for use in cache keys.

`repr` is not enough. It includes memory addresses, without which all lambdas look the same, and it
truncates large arrays and estimators.
"""

import hashlib
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType

import joblib
import numpy as np
import pandas as pd
from optuna.distributions import CategoricalDistribution
from scipy.sparse import issparse

MAX_DEPTH = 16  # bounds the traversal of large object graphs

_ADDRESS_PATTERN = re.compile(r" at 0x\w+")


def strip_addresses(text: str) -> str:
    """Return `text` without the memory addresses of default representations."""
    return _ADDRESS_PATTERN.sub("", text)


def format_stable_repr(value: object) -> str:
    """Return a representation of `value` that does not depend on the process.

    It equals `repr(value)` for plain data. A function is identified by its name, bytecode, defaults
    and closure, and an object with the default `repr` by its class and state.
    """
    return _format_value(value, ancestor_ids=())


def _format_value(value: object, ancestor_ids: tuple[int, ...]) -> str:
    if isinstance(value, str | bytes | int | float | type | None):
        return repr(value)
    if id(value) in ancestor_ids or len(ancestor_ids) > MAX_DEPTH:
        return "..."
    format_child = partial(_format_value, ancestor_ids=(*ancestor_ids, id(value)))

    def join_children(children: Iterable[object]) -> str:
        return ", ".join(map(format_child, children))

    match value:
        case list():
            return f"[{join_children(value)}]"
        case tuple():
            return f"({join_children(value)}{',' if len(value) == 1 else ''})"
        case set() | frozenset() if value:  # the iteration order depends on the hash seed
            return f"{{{', '.join(sorted(map(format_child, value)))}}}"
        case dict():
            items = (f"{format_child(key)}: {format_child(item)}" for key, item in value.items())
            return f"{{{', '.join(items)}}}"
        case ModuleType():
            return f"<module {value.__name__}>"
        case CodeType():
            return _hash_text(join_children([value.co_code, value.co_consts, value.co_names]))
        case FunctionType():
            digest = _hash_text(join_children(_list_function_parts(value)))
            return f"<function {value.__module__}.{value.__qualname__} {digest}>"
        case MethodType():
            return f"<method {join_children([value.__func__, value.__self__])}>"
        case partial():
            return f"partial({join_children([value.func, value.args, value.keywords])})"
        case CategoricalDistribution():
            return f"CategoricalDistribution(choices={format_child(value.choices)})"
    return _format_instance(value, format_child)


def _format_instance(value: object, format_child: Callable[[object], str]) -> str:
    class_name = type(value).__qualname__
    if isinstance(value, np.ndarray) and value.dtype == object:
        return f"array({format_child(value.tolist())})"
    if isinstance(value, np.ndarray):
        digest = hashlib.sha256(value.tobytes()).hexdigest()[:16]
        return f"<array {value.dtype} {value.shape} {digest}>"
    if isinstance(value, pd.DataFrame | pd.Series) or issparse(value):
        return f"<{class_name} {joblib.hash(value)}>"
    if callable(get_params := getattr(value, "get_params", None)):
        attributes = get_params()
    elif is_dataclass(value):
        names = [field.name for field in fields(value) if field.repr or field.compare]
        attributes = {name: getattr(value, name) for name in names}
    elif not _ADDRESS_PATTERN.search(text := repr(value)):
        return text
    else:
        try:
            return f"{strip_addresses(text)}({format_child(value.__getstate__())})"
        except TypeError:  # an extension type that does not expose its state
            return strip_addresses(text)
    arguments = (f"{name}={format_child(item)}" for name, item in attributes.items())
    return f"{class_name}({', '.join(arguments)})"


def _list_function_parts(function: FunctionType) -> list[object]:
    parts: list[object] = [function.__code__, function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable is not bound yet
            parts.append(cell.cell_contents)
    return parts


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
