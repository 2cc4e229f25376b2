"""Imports follow the layers in docs/architecture.md, lazy and function-level ones included."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import resample_kit

PACKAGE = Path(resample_kit.__file__).parent
LAYERS = [
    "__main__",
    "cli",
    "__init__",
    "search_cv comparison testing",
    "runs",
    "legacy",
    "report",
    "results",
    "search",
    "data_checks plugins executors",
    "model_selection",
    "prediction_table",
    "model",
    "monitoring deployment",
    "inspection",
    "distillation",
    "thresholds",
    "resampling",
    "samplers ensemble",
    "classifiers",
    "preprocessing metrics",
    "schema",
    "io neighbors",
    "stored",
    "serialization",
    "utils",
    "exceptions diagnostics",
]
DEPTHS = {name: depth for depth, names in enumerate(LAYERS) for name in names.split()}


def get_module_name(path):
    parts = path.relative_to(PACKAGE).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


MODULES = {get_module_name(path): path for path in PACKAGE.rglob("*.py")}


def iter_imported_modules(path):
    """Yield the package's modules that the file at `path` imports."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, _, name = (prefix + alias.name).partition(".")
                if package == PACKAGE.name:
                    yield name if name in MODULES else name.rpartition(".")[0] or "__init__"


IMPORTS = {name: set(iter_imported_modules(path)) for name, path in MODULES.items()}


def test_packages_import_only_from_lower_layers():
    assert "model_selection.folds" in IMPORTS["search.tuner"]
    violations = []
    for importer, imported_modules in IMPORTS.items():
        for imported in imported_modules:
            source, target = importer.partition(".")[0], imported.partition(".")[0]
            if source != target and DEPTHS[target] <= DEPTHS[source]:
                violations.append((importer, imported))
    assert violations == []


def test_modules_have_no_import_cycle():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(MODULES)
