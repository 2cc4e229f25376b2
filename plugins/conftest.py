"""The plugins' tests need them installed: `pip install . ./plugins/*/`."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def dataset():
    """Two overlapping classes, of 80 and 20 rows."""
    y = np.repeat([0, 1], [80, 20])
    return np.random.default_rng(0).normal(size=(100, 3)) + 1.5 * y[:, None], y


@pytest.fixture
def round_trip(dataset, tmp_path):
    """Tune on a mixed table, use both exports in fresh processes, and return result.json."""

    def run_command(*arguments):
        command = [sys.executable, "-m", "resample_kit", *arguments]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        assert "does not load" not in process.stderr
        return process.stdout

    def run_round_trip(*options):
        X, y = dataset
        table = pd.DataFrame(X).add_prefix("x")
        table = table.assign(shop=np.resize(["north", "south"], len(y)), fraud=y)
        table.to_csv(tmp_path / "data.csv", index=False)
        common_options = ["--trials=10", "--jobs=2", "--no-report", "--json", "--out=run"]
        result = json.loads(run_command("tune", "data.csv", *common_options, *options))
        assert result["trials"]["inapplicable"] == 0

        run_command("resample", "data.csv", "--with=run", "--output=resampled.csv")
        resampled = pd.read_csv(tmp_path / "resampled.csv")
        assert resampled["fraud"].sum() > y.sum()
        assert set(resampled["shop"]) == {"north", "south"}

        run_command("predict", "run", "data.csv", "--output=predicted.csv")
        assert (pd.read_csv(tmp_path / "predicted.csv")["prediction"] == y).mean() > 0.8
        return result

    return run_round_trip
