"""By-value pickling of code that uses deferred annotations or `lazy` imports.

cloudpickle 3.1 evaluates a function's annotations, which fails for a name imported under
`TYPE_CHECKING`, and copies `lazy` imports unresolved, which cannot be pickled.
"""

import builtins
import io
import operator
import sys
from annotationlib import Format, ForwardRef, get_annotations
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any

import cloudpickle


class CodePickler(cloudpickle.Pickler):
    """A cloudpickle pickler whose output needs no part of this package to load."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            return self._reduce_function(value)
        if isinstance(value, LazyImportType):
            return _reduce_lazy_import(value)
        if isinstance(value, ForwardRef):  # a dataclass field's type, with its module's globals
            return ForwardRef, (value.__forward_arg__,)
        return super().reducer_override(value)

    def _reduce_function(self, function: FunctionType) -> Any:
        try:
            reduced = super().reducer_override(function)
        except NameError, AttributeError, ImportError:  # raised by an annotation
            function = _copy_with_string_annotations(function)
        else:
            if reduced is NotImplemented:  # pickled by reference
                return reduced
        # cloudpickle finds the submodules that a function needs only if they are imported.
        _resolve_lazy_globals(function)
        return super().reducer_override(function)


def pickle_with_code(value: object) -> bytes:
    """Return a pickle of `value` that includes the code of anything that is not importable."""
    buffer = io.BytesIO()
    CodePickler(buffer).dump(value)
    return buffer.getvalue()


def _copy_with_string_annotations(function: FunctionType) -> FunctionType:
    copy = FunctionType(
        function.__code__,
        function.__globals__,
        name=function.__name__,
        argdefs=function.__defaults__,
        closure=function.__closure__,
        kwdefaults=function.__kwdefaults__,
    )
    for attribute in ("__module__", "__qualname__", "__doc__", "__dict__"):
        setattr(copy, attribute, getattr(function, attribute))
    copy.__annotations__ = get_annotations(function, format=Format.STRING)
    return copy


def _resolve_lazy_globals(function: FunctionType) -> None:
    """Import the `lazy` globals that `function` references, and their `lazy` submodules."""
    names = set(_iter_referenced_names(function.__code__))
    namespace = function.__globals__
    for name in sorted(names & namespace.keys()):
        if isinstance(namespace[name], LazyImportType):
            with suppress(ImportError):
                namespace[name] = namespace[name].resolve()
        if isinstance(namespace[name], ModuleType):
            _import_lazy_submodules(namespace[name].__name__, names)


def _iter_referenced_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_referenced_names(constant)


def _import_lazy_submodules(package: str, attribute_names: set[str]) -> None:
    prefix = f"{package}."
    for module in sorted(sys.lazy_modules):
        attribute = module.removeprefix(prefix).partition(".")[0]
        if module.startswith(prefix) and attribute in attribute_names:
            with suppress(ImportError):
                import_module(module)


def _reduce_lazy_import(lazy_import: LazyImportType) -> tuple[Any, ...]:
    try:
        return operator.getitem, ([lazy_import.resolve()], 0)
    except ModuleNotFoundError as error:
        # An optional dependency that is not installed: the copy also fails only on first use.
        return builtins.__lazy_import__, (error.name,)
