import json
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd

from resample_kit.cli import cli

TUTORIAL = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()
FILES = dict(re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)```", TUTORIAL, re.M | re.S))
_SETUP, *STEPS = re.findall(r"```sh\n(.*?)```", TUTORIAL, re.S)


def simulate_install(directory):
    """Write the metadata of `pip install -e .`, without network access or a real install."""
    project = tomllib.loads(FILES["pyproject.toml"])["project"]
    info = directory / f"{project['name'].replace('-', '_')}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: {name}\nVersion: {version}\n".format(**project))
    for group, points in project["entry-points"].items():
        lines = [f"[{group}]", *map(" = ".join, points.items())]
        (info / "entry_points.txt").write_text("\n".join(lines))


def test_tutorial_tunes_and_exports_a_plugin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name, content in FILES.items():
        Path(name).write_text(content)
    for line in "".join(STEPS).splitlines():
        match shlex.split(line):
            case ["pip", "install", "-e", "."]:
                simulate_install(tmp_path)
            case ["resample-kit", *arguments]:
                assert not cli(arguments, standalone_mode=False)
            case ["python", script]:
                runpy.run_path(script)
            case ["python", *arguments]:
                subprocess.run([sys.executable, *arguments], check=True)
            case _:
                raise AssertionError(f"The tutorial has a command that is not run: {line}")

    sampler = json.loads((tmp_path / "run" / "result.json").read_text())["sampler"]
    assert (sampler["package"], set(sampler["params"])) == (
        "resample-kit-jitter",
        {"noise", "ratio"},
    )
    before, after = (pd.read_csv(tmp_path / name) for name in ("orders.csv", "balanced.csv"))
    assert len(after) > len(before)
    assert set(after["shop"]) == set(before["shop"])
