"""The former modules that old pickles name can be imported."""

import pickle
import subprocess
import sys
from importlib import import_module
from pkgutil import resolve_name

import pytest

from resample_kit.legacy.redirects import FORMER_SUBMODULES, FORMER_TOP_LEVEL_MODULES, MOVED_NAMES


@pytest.mark.parametrize("module", MOVED_NAMES)
def test_pickled_reference_resolves_to_current_object(module):
    for name, location in MOVED_NAMES[module].items():
        pickled = f"cresample_kit.{module}\n{name}\n.".encode()
        assert pickle.loads(pickled) is resolve_name(location)


def test_every_former_module_imports():
    submodules = [
        f"{package}.{name}"
        for package, names in FORMER_SUBMODULES.items()
        for name in names.split()
    ]
    for name in [*FORMER_TOP_LEVEL_MODULES.split(), *submodules]:
        assert import_module(f"resample_kit.{name}").__name__ == f"resample_kit.{name}"


def test_unlisted_module_or_name_is_not_redirected():
    with pytest.raises(ModuleNotFoundError):
        import_module("resample_kit.registry.missing")
    with pytest.raises(AttributeError, match="no redirect for 'missing'"):
        pickle.loads(b"cresample_kit.errors\nmissing\n.")


def test_redirects_work_without_prior_import_and_need_no_numeric_library():
    program = r"""import pickle, sys
print(pickle.loads(b"cresample_kit.errors\nInputError\n.").__module__, "numpy" in sys.modules)"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.split() == ["resample_kit.exceptions", "False"]
