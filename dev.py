"""Set up `.venv` in this clone, then run the demo or the checks. It needs only Python.

python dev.py demo
python dev.py test
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
NPM_ARGUMENTS = ["install", "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]


def run(*arguments, **variables):
    command = [PYTHON, "-m", *arguments]
    if status := subprocess.call(command, cwd=ROOT, env=os.environ | variables):
        sys.exit(status)


def demo():
    run("pip", "install", "--quiet", "--editable", ".")
    run("resample_kit", "demo")


def test():
    run("pip", "install", "--quiet", "--editable", ".[test]")
    if npm := shutil.which("npm"):  # without it, the tests that run ONNX exports are skipped
        subprocess.run([npm, *NPM_ARGUMENTS], cwd=ROOT / "tests/deployment", check=True)
    run("ruff", "check")
    run("ruff", "format", "--check")
    run("mypy")
    run("compileall", "-q", "resample_kit")  # once, and not in every process that a test starts
    # Each core has a test process, so a library's own threads would only compete for them.
    run("pytest", "--quiet", "--numprocesses", "auto", "--dist", "worksteal", OMP_NUM_THREADS="1")
    # Installed apart, since a plugin in .venv would join every later search.
    with tempfile.TemporaryDirectory() as site:
        plugins = [project.parent for project in ROOT.glob("plugins/*/pyproject.toml")]
        run("pip", "install", "--quiet", "--no-deps", "--target", site, *plugins)
        run("pytest", "--quiet", "--numprocesses", "auto", "plugins", PYTHONPATH=site)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=["demo", "test"])
    task = {"demo": demo, "test": test}[parser.parse_args().task]
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True)
    task()
