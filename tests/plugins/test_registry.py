import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.linear_model import LogisticRegression

from resample_kit import InputError, SamplerSpec
from resample_kit.plugins.factories import build_estimator
from resample_kit.plugins.registry import Registry

TUNE_COMMAND = "tune data.csv --trials 6 --folds 3 --jobs 2 --no-report --out run --json"

CHECK_EXPORT_SCRIPT = """
import joblib, pandas as pd
X = pd.read_csv("../data.csv")
y = X.pop("fraud")
rows, labels = joblib.load("sampler.joblib").fit_resample(X, y)
assert (labels == "yes").sum() == 2 * (y == "yes").sum()
assert set(rows["shop"]) == set(X["shop"]) and rows["visits"].dtype == X["visits"].dtype
assert (joblib.load("model.joblib").predict(X) == y).mean() > 0.7
"""
NOTEBOOK_SCRIPT = """
import pandas as pd
from resample_kit import SamplerSearchCV
X = pd.read_csv("data.csv")
y = X.pop("fraud")
search = SamplerSearchCV(Linear(), [JITTER, Jitter(noise=0.2)], n_trials=6, cv=3, n_jobs=2)
assert not search.fit(X, y).result_["trials"]["inapplicable"]
search.save("run", report=False)
"""
DEFERRED_IMPORTS_MODULE = """
from typing import TYPE_CHECKING
lazy import numpy as np
lazy from sklearn.utils import resample
if TYPE_CHECKING:
    from numpy.typing import NDArray

class Jitter:
    def __init__(self, random_state: int | None = None) -> None:
        self.random_state = random_state

    def fit_resample(self, X: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
        minority = np.flatnonzero(y == np.bincount(y).argmin())
        added = resample(minority, random_state=self.random_state)
        return np.vstack([X, X[added] + 0.01]), np.r_[y, y[added]]
"""


def run_python(*arguments, directory=".", site_directory=None, exit_code=0):
    paths = [str(path) for path in (site_directory, os.environ.get("PYTHONPATH")) if path]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    process = subprocess.run(
        [sys.executable, *arguments], cwd=directory, env=env, capture_output=True, text=True
    )
    assert process.returncode == exit_code, process.stderr
    return process.stderr


@pytest.mark.usefixtures("table")
def test_installed_package_works_and_is_named_when_missing(install_plugin, run_command):
    site_directory = install_plugin("good")
    result = json.loads(
        run_command(f"{TUNE_COMMAND} --sampler jitter --classifier my-linear").stdout
    )
    assert result["versions"]["acme-good"] == "1.2"
    run_python("-c", CHECK_EXPORT_SCRIPT, directory="run", site_directory=site_directory)

    sys.path.remove(str(site_directory))
    del sys.modules["acme_good"]
    for command_line in ("resample data.csv --with run", "predict run data.csv"):
        message = run_command(f"{command_line} -o out.csv", exit_code=2).stderr
        assert "acme-good" in message
        assert "not installed" in message


@pytest.mark.usefixtures("table")
def test_notebook_classes_are_stored_in_export(plugin_code):
    run_python("-c", plugin_code + NOTEBOOK_SCRIPT)
    run_python("-c", CHECK_EXPORT_SCRIPT, directory="run")


@pytest.mark.usefixtures("table")
def test_working_directory_module_classes_are_stored_in_export(plugin_code, run_command):
    Path("acme_local.py").write_text(plugin_code)
    names = "--sampler acme_local:Jitter --classifier acme_local:Linear"
    result = json.loads(run_command(f"{TUNE_COMMAND} {names} --param Jitter.noise=0.2:0.3").stdout)
    assert 0.2 <= result["sampler"]["params"]["noise"] <= 0.3
    run_python("-c", CHECK_EXPORT_SCRIPT, directory="run")


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize("jobs", [1, 2])
def test_module_with_deferred_imports_is_searched_and_exported(run_command, jobs):
    Path("acme_deferred.py").write_text(DEFERRED_IMPORTS_MODULE)
    options = f"--sampler acme_deferred:Jitter --classifier logreg --jobs {jobs}"
    result = json.loads(run_command(f"{TUNE_COMMAND} {options}").stdout)
    assert result["trials"]["inapplicable"] == 0
    run_python("-c", CHECK_EXPORT_SCRIPT, directory="run")


def test_installed_plugin_is_in_defaults_and_listing(install_plugin, run_command):
    install_plugin("good")
    assert "jitter" in [spec.name for spec in Registry().samplers.select_specs(None)]
    assert json.loads(run_command("samplers --json").stdout)["samplers"][-1] == {
        "name": "jitter",
        "provider": "acme-good",
        "version": "1.2",
        "kind": "over",
        "default": True,
        "space": {"noise": "0.01 to 0.5"},
        "limits": {},
    }
    install_plugin("bad", "print('hello'); 1 / 0")
    listing = run_command("samplers").stdout
    for expected in (
        "acme-good 1.2",
        "noise 0.01 to 0.5",
        "up to 2,000 rows",
        "acme-bad is broken",
    ):
        assert expected in listing
    assert "hello" not in listing


def test_instances_and_functions_are_accepted_as_samplers(run_search):
    pipeline = make_pipeline(SMOTE(sampling_strategy=0.5), RandomUnderSampler())
    samplers = [SMOTE(k_neighbors=2), SMOTE(k_neighbors=3), pipeline, partial(RandomOverSampler)]
    first, second = (run_search(samplers, LogisticRegression()).trials_ for _ in range(2))
    assert first.loc[first["state"] == "complete", "sampler"].nunique() == len(samplers) + 1
    pd.testing.assert_frame_equal(first, second)  # The search seeds unseeded instances.


def test_instance_keeps_its_parameters_and_drops_fitted_state(table):
    fitted = SMOTE(sampling_strategy=0.5, random_state=7)
    fitted.fit_resample(table[["visits"]], table["fraud"])
    spec = Registry().samplers.resolve_spec(fitted)
    copy = build_estimator(spec.factory, {}, seed=0)
    assert (copy.random_state, copy.sampling_strategy, spec.supports_ratio) == (7, 0.5, False)
    assert not hasattr(copy, "nn_k_")


def test_uncopyable_instance_is_rebuilt_from_its_parameters():
    class Uncopyable:
        fit_resample = None

        def __init__(self, k=5, random_state=None):
            self.k, self.random = k, np.random if random_state is None else random_state

    with pytest.raises(InputError, match="Pass its class"):
        Registry().samplers.resolve_spec(Uncopyable())

    Uncopyable.get_params = lambda self, deep=False: {"k": self.k, "class_name": "Uncopyable"}
    sampler = build_estimator(Registry().samplers.resolve_spec(Uncopyable(k=2)).factory, {}, seed=3)
    assert (sampler.k, sampler.random) == (2, 3)


def test_subclass_forwarding_kwargs_is_seeded():
    class CustomSMOTE(SMOTE):
        def __init__(self, k=2, **kwargs):
            super().__init__(k_neighbors=k, **kwargs)

    assert build_estimator(CustomSMOTE, {}, seed=3).random_state == 3


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ("gi-smoke", "Did you mean 'gi-smote'"),
        ("no_such_module:Name", "Cannot import 'no_such_module:Name'"),
        ("imblearn.over_sampling:SMOT", "Cannot import"),
        ("sklearn.svm:SVC", "no fit_resample"),
        (SamplerSpec("none", SMOTE), "'none' is reserved"),
        ([], "at least one sampler"),
    ],
)
def test_invalid_sampler_selection_is_rejected(selection, message):
    with pytest.raises(InputError, match=message):
        Registry().samplers.select_specs(selection)
