import pickle
import subprocess
import sys
import tomllib
from pathlib import Path

import cloudpickle
import pytest
from packaging.requirements import Requirement

from resample_kit.utils.pickling import pickle_with_code

DUMP_SCRIPT = """
import sys
from resample_kit.utils.pickling import pickle_with_code
sys.stdout.buffer.write(pickle_with_code(compute))
"""
LOAD_SCRIPT = """
import pickle, sys
assert pickle.load(sys.stdin.buffer)() == 3
"""
TYPE_CHECKING_IMPORT = """
from typing import TYPE_CHECKING
if TYPE_CHECKING:
    from decimal import Decimal
"""
# Each defines a function `compute` that returns 3.
SOURCES = {
    "function annotation": f"""{TYPE_CHECKING_IMPORT}
def compute(depth: Decimal = 2, *, step: Decimal = 1) -> Decimal:
    return step + (compute(depth - 1) if depth else 0)
""",
    "dataclass field annotation": f"""{TYPE_CHECKING_IMPORT}
from dataclasses import dataclass, replace
@dataclass
class Box:
    value: Decimal
    def get_value(self) -> Decimal:
        return self.value
def compute():
    return replace(Box(1), value=3).get_value()
""",
    "decorated function annotation": f"""{TYPE_CHECKING_IMPORT}
from functools import wraps
def get_value() -> Decimal:
    return 3
compute = wraps(get_value)(lambda: get_value())
""",
    "lazy module and function": """
lazy import statistics
lazy from fractions import Fraction
def compute():
    return statistics.mean([Fraction(2), Fraction(4)])
""",
    "lazy submodule": """
lazy import xml.dom.minidom
def compute():
    return len(xml.dom.minidom.parseString("<abc/>").documentElement.tagName)
""",
    "lazy import of a missing package": """
lazy import no_such_library
def compute() -> no_such_library.Number:
    try:
        return no_such_library.compute()
    except ModuleNotFoundError:
        return 3
""",
}


def run_script(source, stdin=b""):
    process = subprocess.run([sys.executable, "-c", source], input=stdin, capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
    return process.stdout


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_code_pickled_by_value_runs_in_another_process(source):
    pickled = run_script(source + DUMP_SCRIPT)
    assert b"resample_kit" not in pickled
    run_script(LOAD_SCRIPT, stdin=pickled)


def test_importable_function_is_pickled_by_reference():
    assert pickle.loads(pickle_with_code(pickle_with_code)) is pickle_with_code


def test_cloudpickle_requirement_excludes_releases_that_cannot_pickle_a_class():
    pyproject = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    requirements = map(Requirement, pyproject["project"]["dependencies"])
    [specifier] = [item.specifier for item in requirements if item.name == "cloudpickle"]
    assert not list(specifier.filter(["3.0.0", "3.1.0", "3.1.1"]))
    assert cloudpickle.__version__ in specifier

    class Counter:
        count: int = 3

        def get_count(self) -> int:
            return self.count

    assert pickle.loads(pickle_with_code(Counter))().get_count() == 3
