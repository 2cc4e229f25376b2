"""Plugin discovery, and resolution of names, classes and instances to specs."""

import inspect
import sys
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module, metadata
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import cloudpickle
import joblib
import pluggy

from resample_kit.exceptions import InputError, format_exception, make_unknown_name_error
from resample_kit.plugins import hooks
from resample_kit.plugins.factories import Factory, make_factory
from resample_kit.plugins.raw_input import build_default_estimator, contains_pipeline
from resample_kit.plugins.specs import (
    NO_RESAMPLING,
    TYPICAL_SHAPE,
    ClassifierSpec,
    SamplerSpec,
    Spec,
)

BUILTIN_PACKAGE = "resample-kit"
RESERVED_NAMES = ("all", "auto")
PICKLE_SUFFIXES = (".joblib", ".pkl", ".pickle")


@dataclass(frozen=True)
class Provider:
    """The distribution that provides a spec."""

    package: str
    version: str


@dataclass(frozen=True)
class BrokenPlugin:
    """A plugin, or one of its specs, that failed to register."""

    name: str
    package: str
    reason: str

    def __str__(self) -> str:
        return f"The plugin {self.name!r} of the package {self.package} is broken: {self.reason}"


class SpecCatalog[S: Spec]:
    """The sampler specs or the classifier specs, by name."""

    def __init__(
        self, role: str, spec_type: type[S], required_method: str, registry: Registry
    ) -> None:
        self.role = role
        self.spec_type = spec_type
        self.required_method = required_method
        self.specs: dict[str, S] = {}
        self.providers = registry.providers
        self.broken_plugins = registry.broken_plugins

    def add_spec(self, spec: S, provider: Provider) -> None:
        """Register `spec`, or record it in `broken_plugins` if it is invalid."""
        name = spec.name.lower()
        try:
            if name in self.providers or name in RESERVED_NAMES:
                owner = self.providers[name].package if name in self.providers else BUILTIN_PACKAGE
                raise InputError(f"the name {name!r} is already used by {owner}")
            spec.validate_declarations(TYPICAL_SHAPE)
        except Exception as error:
            reason = format_exception(error)
            self.broken_plugins.append(BrokenPlugin(name, provider.package, reason))
        else:
            self.specs[name] = replace(spec, name=name)
            self.providers[name] = provider

    def select_specs(self, selection: object) -> list[S]:
        """Return the specs for an argument of `resolve_spec`, or for a list or tuple of them.

        None selects the specs that have `by_default` set. "all" selects every sampler.
        """
        if selection is None:
            return [spec for spec in self.specs.values() if spec.by_default]
        selected: dict[str, S] = {}
        for item in selection if isinstance(selection, list | tuple) else [selection]:
            is_all = isinstance(item, str) and item.lower() == "all" and self.role == "sampler"
            for spec in self.specs.values() if is_all else [self.resolve_spec(item)]:
                if selected.setdefault(spec.name, spec) != spec:  # two instances of one class
                    name = f"{spec.name}-{len(selected) + 1}"
                    selected[name] = replace(spec, name=name)
        if not selected:
            raise InputError(f"Specify at least one {self.role}.")
        return list(selected.values())

    def resolve_spec(self, value: Any) -> S:
        """Return the spec for a name, a `package.module:Name`, a spec, a factory or an instance.

        A classifier may also be the path of a joblib file.
        """
        if self.role == "classifier" and _is_pickle_path(value):
            return self.resolve_spec(_load_object(Path(value)))
        if isinstance(value, str):
            if ":" not in value:
                return self._get_registered_spec(value.strip().lower())
            return replace(self.resolve_spec(_import_object(value)), name=value)
        if isinstance(value, self.spec_type):
            if value.name == NO_RESAMPLING and value != self.specs.get(NO_RESAMPLING):
                raise InputError(f"The name {NO_RESAMPLING!r} is reserved. Choose another name.")
            return value
        if inspect.isfunction(value) or isinstance(value, partial):
            function: Any = getattr(value, "func", value)
            return self._make_spec(function.__name__, value)
        if not hasattr(value, self.required_method):
            raise InputError(
                f"{value!r} is not a {self.role}: it has no {self.required_method} method."
            )
        if isinstance(value, type):
            registered = (spec for spec in self.specs.values() if spec.factory is value)
            return next(registered, None) or self._make_spec(value.__name__, value)
        return self._make_spec(type(value).__name__, make_factory(value))

    def _make_spec(self, name: str, factory: Factory) -> S:
        spec: Any = self.spec_type(name, factory)
        if self.role == "classifier" and contains_pipeline(build_default_estimator(factory)):
            return replace(spec, view="raw")
        return spec

    def _get_registered_spec(self, name: str) -> S:
        if name in self.specs:
            return self.specs[name]
        for plugin in self.broken_plugins:
            if name in (plugin.name.lower(), plugin.package.lower()):
                raise InputError(f"{plugin}. Repair or reinstall it.")
        # A plugin that failed to load may have provided the name.
        error = make_unknown_name_error(self.role, name, self.specs)
        raise InputError(" ".join([str(error), *(f"{plugin}." for plugin in self.broken_plugins)]))


class Registry:
    """The built-in and installed plugins. Those that fail are listed in `broken_plugins`."""

    def __init__(self) -> None:
        self.broken_plugins: list[BrokenPlugin] = []
        # Samplers and classifiers share one namespace, so that `name.parameter` is unambiguous.
        self.providers: dict[str, Provider] = {}
        self.samplers = SpecCatalog("sampler", SamplerSpec, "fit_resample", self)
        self.classifiers = SpecCatalog("classifier", ClassifierSpec, "predict", self)

        builtin_provider = Provider(BUILTIN_PACKAGE, metadata.version(BUILTIN_PACKAGE))
        for module in ("builtin_samplers", "builtin_classifiers"):
            self._register_plugin(import_module(f"{__package__}.{module}"), builtin_provider)
        entry_points = metadata.entry_points(group=hooks.PROJECT_NAME)
        for entry_point in sorted(entry_points, key=_get_load_order):
            if distribution := entry_point.dist:
                provider = Provider(distribution.name, distribution.version)
                self._load_entry_point(entry_point, provider)

    def _load_entry_point(self, entry_point: metadata.EntryPoint, provider: Provider) -> None:
        try:
            self._register_plugin(entry_point.load(), provider)
        except (Exception, SystemExit) as error:
            reason = format_exception(error)
            self.broken_plugins.append(BrokenPlugin(entry_point.name, provider.package, reason))

    def _register_plugin(self, plugin: object, provider: Provider) -> None:
        # Each plugin has a separate manager, because pluggy aborts a hook call for all plugins
        # if one of them raises.
        manager = pluggy.PluginManager(hooks.PROJECT_NAME)
        manager.add_hookspecs(hooks)
        manager.register(plugin, provider.package)
        _check_hooks(plugin, [caller.name for caller in manager.get_hookcallers(plugin) or ()])
        hook_results: list[tuple[SpecCatalog, list[Any]]] = [
            (self.samplers, manager.hook.resample_kit_samplers()),
            (self.classifiers, manager.hook.resample_kit_classifiers()),
        ]
        entries = [
            (catalog, spec)
            for catalog, results in hook_results
            for specs in results
            for spec in specs
        ]
        for catalog, spec in entries:
            if not isinstance(spec, catalog.spec_type):
                raise TypeError(f"its hook returned {spec!r}, not a {catalog.spec_type.__name__}")
        for catalog, spec in entries:
            catalog.add_spec(spec, provider)


def _get_load_order(entry_point: metadata.EntryPoint) -> tuple[str, str]:
    return entry_point.dist.name if entry_point.dist else "", entry_point.name


def _check_hooks(plugin: object, implemented_hooks: list[str]) -> None:
    for name in implemented_hooks:
        if name not in hooks.HOOK_NAMES:
            raise make_unknown_name_error("hook", name, hooks.HOOK_NAMES)
    for name in hooks.HOOK_NAMES:
        if hasattr(plugin, name) and name not in implemented_hooks:
            raise InputError(f"{name} lacks @hookimpl")
    if not implemented_hooks:
        raise InputError("its entry point must name a module with a @hookimpl function")


def _is_pickle_path(value: object) -> bool:
    is_file_name = isinstance(value, str) and value.lower().endswith(PICKLE_SUFFIXES)
    return is_file_name or isinstance(value, Path)


def _load_object(path: Path) -> object:
    """Return the content of the joblib file `path`."""
    if not path.is_file():
        raise InputError(f"There is no classifier file at {path}.")
    _search_working_directory()
    known_modules = set(sys.modules)
    try:
        loaded = joblib.load(path)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot load {path}: {format_exception(error)}. It must be written by joblib.dump, "
            "and its classes and functions must be importable. Those of a script or a notebook "
            "are not: move them to a module, and pass the pipeline as module:name."
        ) from error
    for module_name in sys.modules.keys() - known_modules:
        _pickle_local_module_by_value(module_name)
    return loaded


def _import_object(import_path: str) -> object:
    """Return the object named by `import_path`, which has the form `package.module:Name`."""
    _search_working_directory()
    try:
        imported = resolve_name(import_path)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot import {import_path!r}: {format_exception(error)}. "
            "Check the spelling, and that its package is installed."
        ) from error
    _pickle_local_module_by_value(import_path.partition(":")[0])
    return imported


def _search_working_directory() -> None:
    """Add the working directory to `sys.path`, as `python -m` does, but last, to shadow nothing."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def _pickle_local_module_by_value(module_name: str) -> None:
    """A module in the working directory may not be importable where the export is loaded."""
    module = sys.modules[module_name]
    if Path(getattr(module, "__file__", None) or "").parent == Path.cwd():
        cloudpickle.register_pickle_by_value(module)
