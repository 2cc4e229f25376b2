"""docs/deployment.md, run as written except for a smaller search."""

import re
import shlex
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from resample_kit import load
from resample_kit.cli import cli

PAGE = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text(encoding="utf-8")
SMALL_SEARCH = shlex.split("--sampler smote --trials 2 --folds 2 --jobs 1")

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")


def read_code(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL))


def make_loans(seed):
    rng = np.random.default_rng(seed)
    income, debt = rng.lognormal([[10.5], [9]], 0.5, (2, 400)).round()
    purpose = rng.choice(["car", "home", "business"], 400)
    is_default = 2 * np.log(debt / income) + (purpose == "business") + rng.logistic(size=400) > 0
    status = np.where(is_default, "default", "repaid")
    return pd.DataFrame({"income": income, "debt": debt, "purpose": purpose, "status": status})


def test_page_runs_from_a_file_to_a_challenger(node_executable, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    june = make_loans(seed=1)
    make_loans(seed=0).to_csv("loans.csv", index=False)
    june.to_csv("june.csv", index=False)
    for line in read_code("sh").splitlines():
        _, command, *arguments = shlex.split(line)
        options = SMALL_SEARCH if command == "tune" else []
        result = CliRunner().invoke(cli, [command, *arguments, *options])
        assert result.exit_code == 0, result.output
    assert "difference" in result.stdout.lower()
    assert 'id="effects"' in Path("runs/challenger/report.html").read_text(encoding="utf-8")

    model = load("runs/additive")
    knots = model.coefficients_.query("column == 'debt' and term == 'knot'")
    assert knots["coefficient"].is_monotonic_increasing
    with closing(sqlite3.connect(":memory:")) as connection:
        june.to_sql("june", connection)
        connection.execute(read_code("sql"))
        predictions = pd.read_sql(Path("model.sql").read_text(encoding="utf-8"), connection)
    np.testing.assert_allclose(predictions.iloc[:, 1:], model.predict_proba(june), atol=1e-6)

    Path("node_modules").symlink_to(Path(__file__).with_name("node_modules"), True)
    Path("predict.mjs").write_text(read_code("js"), encoding="utf-8")
    label, *probabilities = subprocess.check_output(
        [node_executable, "predict.mjs"], text=True
    ).split()
    row = {"income": None, "debt": 21000, "purpose": "car"}
    assert label == model.predict(row)[0]
    np.testing.assert_allclose(
        np.array(probabilities, float), model.predict_proba(row)[0], atol=1e-5
    )
