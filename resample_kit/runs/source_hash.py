"""A hash of the source code of a user's sampler or classifier.

Such code is edited between runs without any change of version number. For code in a module, the
hash covers that source file and the local files that it imports. A script or a notebook also
contains the call to the search, which may change, so there it covers only the definition and the
global variables that it refers to.
"""

import hashlib
import sys
import tokenize
from collections.abc import Collection, Iterator
from functools import partial
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, LazyImportType, ModuleType

import numpy as np
from optuna.distributions import CategoricalDistribution

from resample_kit.plugins.factories import PrototypeFactory
from resample_kit.search.cache_keys import format_stable_repr

# The versions of these are compared instead.
VERSIONED_MODULES = sys.stdlib_module_names | {
    "resample_kit",
    "imblearn",
    "sklearn",
    "lightgbm",
    "optuna",
    "numpy",
    "scipy",
    "pandas",
}


def hash_source_code(*values: object) -> str:
    """Return a hash of the code behind `values`, or "" if it is all in `VERSIONED_MODULES`."""
    hasher = _SourceHasher()
    hasher.add_value(values)
    return hasher.digest.hexdigest()[:16] if hasher.has_user_code else ""


class _SourceHasher:
    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.has_user_code = False
        self._visited_values: dict[int, object] = {}  # the references prevent the reuse of an id
        self._visited_paths: set[Path] = set()

    def add_value(self, value: object) -> None:
        if isinstance(value, LazyImportType):
            value = value.resolve()
        if isinstance(value, Number | str | bytes | np.ndarray | CodeType | None):
            self.digest.update(format_stable_repr(value).encode() + b"\n")
        elif id(value) not in self._visited_values:
            self._visited_values[id(value)] = value
            if isinstance(value, ModuleType):
                self._add_module(value.__name__)
            elif isinstance(value, type | FunctionType):
                self._add_definition(value)
            else:
                for component in _list_components(value):
                    self.add_value(component)

    def _add_definition(self, definition: type | FunctionType) -> None:
        self.add_value([getattr(definition, name, None) for name in ("__bases__", "__wrapped__")])
        module_name = definition.__module__ or "builtins"
        if module_name.partition(".")[0] in VERSIONED_MODULES:
            return
        self.has_user_code = True
        if module_name != "__main__" and _get_source_path(module_name):
            self._add_module(module_name)
        elif isinstance(definition, type):
            for name, member in vars(definition).items():
                if callable(member) or not name.startswith("__"):
                    self.add_value((name, member))
        else:
            names = _iter_global_names(definition.__code__)
            self.add_value({name: definition.__globals__.get(name) for name in names})
            self.add_value([cell.cell_contents for cell in definition.__closure__ or ()])
            self.add_value([definition.__defaults__, definition.__kwdefaults__])
            self.add_value(definition.__code__)

    def _add_module(self, name: str) -> None:
        path = _get_source_path(name)
        if path and name.partition(".")[0] not in VERSIONED_MODULES:
            package_depth = name.count(".") + (path.stem == "__init__")
            self._add_file(path, import_root=path.parents[package_depth])

    def _add_file(self, path: Path, import_root: Path) -> None:
        if path in self._visited_paths or path.suffix != ".py" or not path.is_file():
            return
        self._visited_paths.add(path)
        lines = _read_logical_lines(path)
        self.digest.update(repr(lines).encode())
        names = {token for line in lines if "import" in line for token in line}
        for imported_path in _iter_imported_paths(path, names, import_root):
            if imported_path != _get_source_path("__main__"):  # it only shares an imported name
                self._add_file(imported_path, import_root)


def _list_components(value: object) -> list[object]:
    """Return the objects inside `value` that may be, or refer to, a user's code."""
    match value:
        case list() | tuple():
            return [*value]
        case set() | frozenset():
            return sorted(value, key=repr)
        case dict():
            return [*value.items()]
        case partial():
            return [value.func, value.args, value.keywords]
        case property():
            return [value.fget]
        case PrototypeFactory():
            return [value.prototype]
        case CategoricalDistribution():
            return [value.choices]
    wrapped_functions = [getattr(value, name, None) for name in ("__func__", "__wrapped__")]
    params = value.get_params() if hasattr(value, "get_params") else None
    return [type(value), *wrapped_functions, params]


def _iter_global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_global_names(constant)


def _read_logical_lines(path: Path) -> list[list[str]]:
    """Return the tokens of each logical line, which excludes comments and whitespace."""
    lines: list[list[str]] = [[]]
    with tokenize.open(path) as file:
        for token in tokenize.generate_tokens(file.readline):
            if token.type == tokenize.NEWLINE:
                lines.append([])
            elif token.type in (tokenize.INDENT, tokenize.DEDENT):
                lines[-1].append(tokenize.tok_name[token.type])
            elif token.type not in (tokenize.COMMENT, tokenize.NL):
                lines[-1].append(token.string)
    return lines


def _iter_imported_paths(path: Path, tokens: Collection[str], import_root: Path) -> Iterator[Path]:
    """Yield the local files that `path` may import, given the `tokens` of its import statements."""
    names = sorted(token for token in tokens if token.isidentifier())
    for package_directory in path.parents[: path.parents.index(import_root)]:
        yield from _iter_package_paths(package_directory, names)
    if not import_root.name.endswith("-packages"):  # its other entries are unrelated libraries
        for name in names:
            if name not in VERSIONED_MODULES:
                yield import_root / f"{name}.py"
                yield from _iter_package_paths(import_root / name, names)


def _iter_package_paths(directory: Path, names: Collection[str]) -> Iterator[Path]:
    if directory.is_dir():
        yield directory / "__init__.py"
        for name in names:
            yield directory / f"{name}.py"
            yield from _iter_package_paths(directory / name, names)


def _get_source_path(module_name: str) -> Path | None:
    file_name = getattr(sys.modules.get(module_name), "__file__", None)
    return Path(file_name) if file_name else None
