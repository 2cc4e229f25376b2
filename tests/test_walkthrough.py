import re
import subprocess
import sys
from pathlib import Path

import pandas as pd

PAGE = (Path(__file__).parents[1] / "docs" / "walkthrough.md").read_text(encoding="utf-8")


def test_demo_runs_the_documented_commands_and_matches_their_output(tmp_path):
    first, *steps = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.S)).splitlines()
    assert first == "resample-kit demo"
    command = [sys.executable, "-m", "resample_kit", "demo"]
    process = subprocess.run(
        command, cwd=tmp_path, capture_output=True, check=True, encoding="utf-8"
    )
    assert re.findall(r"^Running: (.*)", process.stderr.replace("\\", "/"), re.M) == steps

    run, tables = tmp_path / "runs/machines-demo", tmp_path / "resample-kit-demo"
    assert {"model.joblib", "sampler.joblib", "report.html"} <= {p.name for p in run.iterdir()}
    ranked, later = (pd.read_csv(tables / name) for name in ("inspect.csv", "next-month.csv"))
    assert len(ranked) == 50
    assert ranked["probability_fault"].is_monotonic_decreasing
    assert (ranked.merge(later, on="machine_id")["status"] == "fault").mean() > 0.75
    assert ranked["reason_1"].str.match("(temperature|vibration|load) = ").all()
    assert re.search("The model still holds.*although.*'temperature' has drifted", process.stdout)
