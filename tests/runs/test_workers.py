"""Searches with a timeout, and with worker processes that hang, die or are orphaned."""

import multiprocessing
import signal
import sys

import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE

from resample_kit import SamplerSearchCV, SamplerSpec
from resample_kit.executors import resources

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="requires fork and POSIX signals")

# A typical user script, without an `if __name__ == "__main__"` guard.
SPAWN_SCRIPT = """
from resample_kit.cli import main
from resample_kit.executors import resources

resources.CAN_FORK = False
resources.MIN_CELLS_FOR_SPAWN = 0
main()
"""
POLARS_SCRIPT = """
import polars as pl
from resample_kit.cli import main

pl.LazyFrame({"x": range(100_000)}).sort("x").collect()
main()
"""


@pytest.fixture(autouse=True)
def hide_polars(monkeypatch):
    """If another test has imported Polars, workers are spawned, which takes seconds."""
    monkeypatch.delitem(sys.modules, "polars", raising=False)


@pytest.fixture
def spawn_script(tmp_path):
    (tmp_path / "script.py").write_text(SPAWN_SCRIPT)
    return tmp_path / "script.py"


def get_reasons(run, sampler):
    return set(run.trials.query("sampler == @sampler")["reason"])


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_hanging_sampler_times_out(run, n_jobs):
    samplers = ["faulty_samplers:HangingSampler", "smote"]
    exit_code, output = run.launch(sampler=samplers, trials=10**6, timeout=4, jobs=n_jobs)
    assert exit_code == 0, output
    result = run.read_exports()["result"]
    assert (result["sampler"]["name"], result["trials"]["stopped"]) == ("smote", "timeout")
    [reason] = get_reasons(run, "faulty_samplers:HangingSampler")
    assert reason.startswith("Timed out after")


def test_timeout_before_any_trial_is_reported(run):
    output = run.tune(sampler="faulty_samplers:HangingSampler", timeout=1e-3, exit_code=2)
    assert "longer --timeout" in output
    assert not (run.directory / "result.json").exists()
    assert not multiprocessing.active_children()


def test_timeout_under_auto_exports_model_without_training_rows(run):
    run.tune(classifier="auto", trials=10**6, timeout=1, jobs=2)
    result = run.read_exports()["result"]
    assert result["trials"]["stopped"] == "timeout"
    assert "knn" not in [member["classifier"] for member in result["model"]]
    assert not result["keeps_rows"]


def test_timeout_applies_when_all_trials_are_repeats(run):
    overrides = ["smote.ratio=1", "smote.k_neighbors=2,3"]
    run.tune(sampler="smote", param=overrides, trials=10**6, timeout=2)
    assert run.result["trials"]["stopped"] == "timeout"
    assert run.result["trials"]["repeat"]


def test_timed_out_trial_is_retried_on_resume(run, second_run, monkeypatch):
    options = {"sampler": ["smote", "faulty_samplers:ConditionallyHangingSampler"], "trials": 6}
    monkeypatch.setenv("SAMPLER_HANGS", "yes")
    run.tune(timeout=3, **options)
    monkeypatch.delenv("SAMPLER_HANGS")
    run.tune(**options)
    second_run.tune(**options)
    assert run.read_exports() == second_run.read_exports()


def test_worker_crash_is_recorded_and_search_continues(run):
    sampler = "faulty_samplers:CrashingSampler"
    run.tune(sampler=[sampler, "smote"], trials=8, jobs=2)
    assert get_reasons(run, sampler) == {"Its worker died, with exit code -9"}
    assert run.result["sampler"]["name"] == "smote"
    assert run.result["trials"]["total"] == 8


def test_single_worker_crash_does_not_change_result(run, second_run, tmp_path, monkeypatch):
    trigger_path = tmp_path / "crash-trigger"
    trigger_path.touch()
    monkeypatch.setenv("CRASH_TRIGGER_PATH", str(trigger_path))
    for current_run in (run, second_run):
        current_run.tune(sampler="faulty_samplers:CrashOnceSampler", trials=6, jobs=2)
        assert not trigger_path.exists()
    assert run.read_exports() == second_run.read_exports()


@pytest.mark.parametrize("can_fork", [True, False], ids=["forked", "spawned"])
def test_externally_terminated_worker_does_not_change_result(data_path, can_fork, monkeypatch):
    def terminate_worker(step, done, total):
        if (step, done) == ("Searching samplers", 4):
            worker = multiprocessing.active_children()[0]
            worker.terminate()
            worker.join()

    monkeypatch.setattr(resources, "CAN_FORK", can_fork)
    monkeypatch.setattr(resources, "MIN_CELLS_FOR_SPAWN", 0)
    X = pd.read_csv(data_path)
    y = X.pop("label")
    lambda_spec = SamplerSpec("local", lambda random_state: SMOTE(random_state=random_state))
    search = SamplerSearchCV("knn", [lambda_spec, "gi-smote"], n_trials=12, cv=3, n_jobs=1)
    expected = search.fit(X, y).result_
    assert search.set_params(n_jobs=2).fit(X, y, progress=terminate_worker).result_ == expected
    assert not multiprocessing.active_children()


def test_spawned_workers_do_not_rerun_user_script(run, reference_run, spawn_script):
    exit_code, output = run.launch(script=spawn_script, jobs=2)
    assert exit_code == 0, output
    assert run.read_exports() == reference_run.read_exports()


def test_search_after_polars_use_does_not_deadlock(run, tmp_path):
    pytest.importorskip("polars")
    (script := tmp_path / "script.py").write_text(POLARS_SCRIPT)
    exit_code, output = run.launch(script=script, sampler="faulty_samplers:PolarsSampler", jobs=2)
    assert exit_code == 0, output
    assert run.result["sampler"]["name"] == "faulty_samplers:PolarsSampler"


def test_forked_workers_exit_when_parent_is_killed(run):
    exit_code, _ = run.launch(sampler="faulty_samplers:GILHoldingParentKillingSampler", jobs=2)
    assert exit_code == -signal.SIGKILL


def test_spawned_workers_exit_when_parent_is_killed(run, spawn_script):
    sampler = "faulty_samplers:ParentKillingSampler"
    exit_code, _ = run.launch(script=spawn_script, sampler=sampler, jobs=2)
    assert exit_code == -signal.SIGKILL
