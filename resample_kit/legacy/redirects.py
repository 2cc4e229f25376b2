"""An import hook for the modules that pickles of formats 1 and 2 name, and that have since moved.

A user's spec, subclass or notebook function is an ordinary pickle, which refers to this package
by module. The hook lets plain `joblib.load` resolve those references. It is installed whenever
the package is imported, so it depends only on the standard library.
"""

import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
lazy from pkgutil import resolve_name

PACKAGE_PREFIX = "resample_kit."

# For each former module, the current location of the names that a user's objects can refer to.
MOVED_NAMES = {
    "columns.sampler": {"TableSampler": "resample_kit:TableSampler"},
    "errors": {
        "InputError": "resample_kit:InputError",
        "Inapplicable": "resample_kit.exceptions:SamplerError",
    },
    "estimator.search_cv": {"SamplerSearchCV": "resample_kit:SamplerSearchCV"},
    "formats.reading": {"read_table": "resample_kit:read_table"},
    "model.checkup": {"Checkup": "resample_kit.monitoring.evaluation:EvaluationReport"},
    "model.operating_points": {
        "OperatingPoint": "resample_kit.thresholds.operating_points:OperatingPoint"
    },
    "notices": {"ResampleKitWarning": "resample_kit:ResampleKitWarning"},
    "registry.builtin_samplers": {
        "smote": "resample_kit.plugins.builtin_samplers:make_smote",
        "borderline_smote": "resample_kit.plugins.builtin_samplers:make_borderline_smote",
        "adasyn": "resample_kit.plugins.builtin_samplers:make_adasyn",
        "smote_enn": "resample_kit.plugins.builtin_samplers:make_smote_enn",
        "smote_tomek": "resample_kit.plugins.builtin_samplers:make_smote_tomek",
        "KMeansSMOTE": "resample_kit.plugins.builtin_samplers:KMeansSMOTE",
    },
    "registry.specs": {
        "ClassifierSpec": "resample_kit:ClassifierSpec",
        "DataShape": "resample_kit:DataShape",
        "SamplerSpec": "resample_kit:SamplerSpec",
    },
    "samplers.fold_cache": {
        "shared_in_fold": "resample_kit:shared_in_fold",
        # The globals of a `shared_in_fold` wrapper that was pickled by value. `NoneType()` is
        # None, which means that no cache is active: the wrapper then calls its function directly,
        # and never computes a key.
        "_current_cache": "types:NoneType",
        "_key": "builtins:hash",
    },
    "samplers.neighbors": {"SharedNeighbors": "resample_kit:SharedNeighbors"},
}

# Every former module must import, even if it is empty: for a function that uses `resample_kit`,
# cloudpickle stores an import of each submodule whose name occurs among the function's names.
FORMER_TOP_LEVEL_MODULES = (
    "columns errors estimator files formats notices registry scoring text validation"
)
FORMER_SUBMODULES = {
    "columns": "addressing assembly cells dates donors encoder extent features frames identifiers "
    "kinds labels levels limits numerals resampling roles rows sampler schema weights",
    "estimator": "attributes preparation search_cv",
    "formats": "arff body cells delimited dialect dtypes formulas layout numerals reading storage "
    "typed workbooks writing",
    "model": "bins calibration checkup classifiers codebook decisions drift ensemble features "
    "forest goals importances learners listing new_rows operating_points predictor profile reasons "
    "remembered rows_kept rules sample scorecard self_paced significance subgroups text tradeoff "
    "training",
    "registry": "addresses builtin_classifiers builtin_samplers configured defaults discovery "
    "factories hooks portfolio source spaces specs",
    "report": "scene",
    "runs": "code deciding folder format1 identity outcomes result together",
    "samplers": "distances fold_cache geometry neighbors polars shortlist threads",
    "scoring": "held_out intervals margins measures metrics",
    "search": "drafts executors explaining plan runner selection subsets tpe tuning",
    "search.executors": "base choice cluster local",
    "validation": "candidates checks copies drift folds leaks made_rows measurements names "
    "near_copies problem quick segments splits table",
}
FORMER_PACKAGE_NOW_MODULE = "model"


class RedirectFinder:
    """A meta path finder and loader of the former modules. An existing module takes precedence."""

    def find_spec(
        self, full_name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not full_name.startswith(PACKAGE_PREFIX):
            return None
        name = full_name.removeprefix(PACKAGE_PREFIX)
        if name != FORMER_PACKAGE_NOW_MODULE and not _is_former_module(name):
            return None
        spec = PathFinder.find_spec(full_name, path)
        if spec is None or spec.origin is None:  # a leftover directory is a namespace package
            return ModuleSpec(full_name, self, is_package=True)  # type: ignore[arg-type]
        if name == FORMER_PACKAGE_NOW_MODULE and spec.submodule_search_locations is None:
            spec.submodule_search_locations = []  # Python only imports submodules of a package
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Use the default module creation."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_resolve_moved_name, module.__name__)


def install_redirects() -> None:
    if not any(isinstance(finder, RedirectFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, RedirectFinder())


def _is_former_module(name: str) -> bool:
    package, _, module = name.rpartition(".")
    modules = FORMER_SUBMODULES.get(package, "") if package else FORMER_TOP_LEVEL_MODULES
    return module in modules.split()


def _resolve_moved_name(module_name: str, name: str) -> object:
    locations = MOVED_NAMES.get(module_name.removeprefix(PACKAGE_PREFIX), {})
    if name not in locations:
        raise AttributeError(f"The former module {module_name!r} has no redirect for {name!r}.")
    return resolve_name(locations[name])
