"""Which edits to a sampler's source code invalidate its cached trials."""

import sys
from importlib import import_module

import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline

from resample_kit.plugins.registry import Registry
from resample_kit.runs.source_hash import hash_source_code

FILES = {
    "edited/__init__.py": "from .sampler import CustomSampler\n",
    "edited/sampler.py": """
from edited_settings import NOISE
from . import helpers
SCALE = 1
class CustomSampler:  # a comment
    def fit_resample(self, X, y):
        from edited.late import SHIFT
""",
    "edited/helpers.py": "WIDTH = 2\n",
    "edited/late.py": "SHIFT = 3\n",
    "edited/train.py": "TRIALS = 4\n",
    "edited_settings.py": "NOISE = 5\n",
}
SCRIPT = """
import numpy as np
TRIALS, SCALE, SETTINGS, CENTER = 4, 1, {"noise": 5}, np.array([6.0])
def scale_rows(X, width=2):
    return [X * SCALE for _ in CENTER]
class CustomSampler:  # a comment
    shift = 3
    @staticmethod
    def get_noise():
        return SETTINGS["noise"]
    def fit_resample(self, X, y):
        return scale_rows(X), y
"""
EDITS = [("1", True), ("2", True), ("3", True), ("5", True), ("4", False), ("comment", False)]


@pytest.mark.parametrize(("old_text", "changes_hash"), EDITS)
def test_module_hash_covers_its_local_imports(old_text, changes_hash, tmp_path, monkeypatch):
    def compute_hash(new_text):
        for name, source in FILES.items():
            (tmp_path / name).write_text(source.replace(old_text, new_text))
        pipeline = make_pipeline(import_module("edited").CustomSampler(), SMOTE())
        return hash_source_code(Registry().samplers.resolve_spec(pipeline).factory)

    (tmp_path / "edited").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    try:
        assert (compute_hash(old_text) != compute_hash("77")) == changes_hash
    finally:
        for name in [name for name in sys.modules if name.startswith("edited")]:
            del sys.modules[name]


@pytest.mark.parametrize(("old_text", "changes_hash"), [*EDITS, ("6", True)])
def test_script_hash_covers_only_what_the_sampler_uses(old_text, changes_hash):
    def compute_hash(source):
        exec(source, namespace := {"__name__": "__main__"})
        return hash_source_code(namespace["CustomSampler"])

    assert (
        compute_hash(SCRIPT) != compute_hash("\n" + SCRIPT.replace(old_text, "77"))
    ) == changes_hash


def test_builtin_code_is_not_hashed():
    registry = Registry()
    for catalog in (registry.samplers, registry.classifiers):
        for name, spec in catalog.specs.items():
            assert bool(hash_source_code(spec.factory)) == (
                registry.providers[name].package != "resample-kit"
            )


def test_script_hash_covers_an_unresolved_lazy_import(tmp_path, monkeypatch):
    def compute_hash(width):
        (tmp_path / "edited_lazily.py").write_text(f"WIDTH = {width}\n")
        script = "lazy from edited_lazily import WIDTH\ndef scale_rows(X):\n    return X * WIDTH"
        exec(script, namespace := {"__name__": "__main__"})
        try:
            return hash_source_code(namespace["scale_rows"])
        finally:
            sys.modules.pop("edited_lazily", None)

    monkeypatch.syspath_prepend(tmp_path)
    assert compute_hash(2) == compute_hash(2) != compute_hash(77)


def test_script_hash_covers_closure_variables():
    namespace = {"__name__": "__main__"}
    exec("def make_scaler(factor):\n    return lambda X: X * factor", namespace)
    first, same, different = (hash_source_code(namespace["make_scaler"](n)) for n in (2, 2, 3))
    assert first == same != different


def test_module_hash_excludes_a_running_script_that_shares_an_imported_name(tmp_path, monkeypatch):
    script_path = tmp_path / "pipeline.py"
    (tmp_path / "edited_user.py").write_text("from imblearn import pipeline\nclass Sampler: pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys.modules["__main__"], "__file__", str(script_path), raising=False)
    hashes = set()
    for trial_count in (4, 77):
        script_path.write_text(f"TRIALS = {trial_count}\n")
        hashes.add(hash_source_code(import_module("edited_user").Sampler))
    del sys.modules["edited_user"]
    assert len(hashes) == 1
