import sys
from importlib import invalidate_caches

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from resample_kit import SamplerSearchCV
from resample_kit.cli import cli

# Typical third-party code: no base class, and no handling of text columns or missing values.
PLUGIN_CODE = """
import numpy as np
from optuna.distributions import FloatDistribution
from sklearn.linear_model import LogisticRegression
from resample_kit import ClassifierSpec, SamplerSpec, hookimpl

class Jitter:
    def __init__(self, noise=0.1, random_state=None):
        self.noise, self.random_state = noise, random_state

    def fit_resample(self, X, y):
        minority = np.flatnonzero(y == np.bincount(y).argmin())
        synthetic = np.random.default_rng(self.random_state).normal(X[minority], self.noise)
        return np.vstack([X, synthetic]), np.r_[y, y[minority]]

class Linear(LogisticRegression):
    pass

JITTER = SamplerSpec("jitter", Jitter, {"noise": FloatDistribution(0.01, 0.5)})
LINEAR = ClassifierSpec("my-linear", Linear)
"""
HOOKS = """
@hookimpl
def resample_kit_samplers():
    return [JITTER]

@hookimpl
def resample_kit_classifiers():
    return [LINEAR]
"""


@pytest.fixture(autouse=True)
def isolate_directory_and_imports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    for name in [name for name in sys.modules if name.startswith("acme_")]:
        del sys.modules[name]


@pytest.fixture
def plugin_code():
    return PLUGIN_CODE


@pytest.fixture
def install_plugin(tmp_path):
    """Return a function that adds the distribution `acme-<name>` to `sys.path`."""

    def install_plugin(name, code=HOOKS):
        site_directory = tmp_path / f"site-{name}"
        dist_info = site_directory / f"acme_{name}-1.2.dist-info"
        dist_info.mkdir(parents=True)
        (dist_info / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: acme-{name}\nVersion: 1.2\n"
        )
        (dist_info / "entry_points.txt").write_text(f"[resample_kit]\n{name} = acme_{name}\n")
        (site_directory / f"acme_{name}.py").write_text(PLUGIN_CODE + code)
        sys.path.append(str(site_directory))
        invalidate_caches()
        return site_directory

    return install_plugin


@pytest.fixture
def table(tmp_path):
    """Return a mixed-type table with missing values, and write it to data.csv."""
    rng, is_minority = np.random.default_rng(0), np.arange(100) % 5 == 0
    table = pd.DataFrame(
        {
            "amount": np.where(np.arange(100) % 17, rng.normal(2 * is_minority), np.nan),
            "visits": rng.poisson(3 + 3 * is_minority),
            "shop": rng.choice(["north", "south", "web"], 100),
            "fraud": np.where(is_minority, "yes", "no"),
        }
    )
    table.to_csv(tmp_path / "data.csv", index=False)
    return table


@pytest.fixture
def run_search(table):
    def run_search(samplers, estimator="knn", **options):
        options = {"n_trials": 6, "cv": 3, "n_jobs": 1} | options
        unfitted = SamplerSearchCV(estimator, samplers, **options)
        return unfitted.fit(table.drop(columns="fraud"), table["fraud"])

    return run_search


@pytest.fixture
def run_command():
    def run_command(command_line, exit_code=0):
        result = CliRunner().invoke(cli, command_line, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return run_command
