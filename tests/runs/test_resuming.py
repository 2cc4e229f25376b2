"""After any interruption, the same command gives the result of an uninterrupted run."""

import signal
import sys
from dataclasses import replace

import pytest

from resample_kit import ResampleKitWarning, SamplerSearchCV, load

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /dev/full")


AUTO_OPTIONS = {"classifier": "auto", "trials": 6}


@pytest.fixture(scope="module")
def reference_auto_run(reference_run, tmp_path_factory):
    run = replace(reference_run, directory=tmp_path_factory.mktemp("auto"))
    run.tune(**AUTO_OPTIONS)
    return run


def assert_resumes(run, reference_run, **options):
    cached_stamps = run.get_file_stamps()
    run.tune(**options)
    assert run.read_exports() == reference_run.read_exports()
    assert cached_stamps.items() <= run.get_file_stamps().items(), "a finished trial was run again"
    assert run.get_file_stamps("**/*").keys() == reference_run.get_file_stamps("**/*").keys(), (
        "temporary files remain"
    )


@pytest.mark.parametrize(
    ("point", "min_cached_trials"),
    [
        ("replace setup.json 1", 0),
        ("replace *.trial 7", 6),
        ("write study.journal 12", 9),
        ("write *model.joblib 1", 16),
        ("replace result.json 1", 16),
    ],
)
def test_killed_search_resumes(run, reference_run, point, min_cached_trials):
    exit_code, _ = run.launch(fault=f"kill {point}", jobs=2)
    assert exit_code == -signal.SIGKILL
    assert len(run.get_file_stamps()) >= min_cached_trials
    assert not (run.directory / "result.json").exists()
    assert_resumes(run, reference_run)


@pytest.mark.parametrize("jobs", [1, 2])
def test_interrupt_exports_the_best_result_so_far(run, reference_run, jobs):
    exit_code, output = run.launch(fault="interrupt replace *.trial 9", jobs=jobs)
    assert exit_code == 0, output
    partial_result = run.read_exports()["result"]
    assert partial_result["trials"]["stopped"] == "interrupt"
    assert partial_result["trials"]["total"] < reference_run.result["trials"]["total"]
    assert partial_result["score"]["search_best"] == pytest.approx(run.trials["score"].max())
    assert_resumes(run, reference_run)


def test_killed_model_search_resumes(run, reference_auto_run):
    occurrence = len(reference_auto_run.get_file_stamps()) - 4
    assert occurrence > AUTO_OPTIONS["trials"], "the model search's fits should be cached too"
    exit_code, _ = run.launch(fault=f"kill replace *.trial {occurrence}", jobs=2, **AUTO_OPTIONS)
    assert exit_code == -signal.SIGKILL
    assert len(run.get_file_stamps()) == occurrence - 1
    assert_resumes(run, reference_auto_run, **AUTO_OPTIONS)


@pytest.mark.parametrize(
    "point", [("Searching samplers", 3), ("Fitting models", 2), ("Fitting the final model", 0)]
)
def test_interrupt_at_any_step_exports_a_model_without_rows(run, reference_auto_run, point):
    def send_interrupt(step, done, total):
        if (step, done) == point and not interrupted_steps:
            interrupted_steps.append(step)
            signal.raise_signal(signal.SIGINT)

    search = SamplerSearchCV("auto", ["gi-smote", "smote"], n_trials=6, cv=3, n_jobs=1, in_flight=4)
    interrupted_steps, previous_handler = (
        [],
        signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    try:
        with pytest.warns(UserWarning, match="interrupted"):
            search.fit(
                *run.read_data(), run_dir=run.directory, report=False, progress=send_interrupt
            )
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    partial_result = run.read_exports()["result"]
    assert partial_result["trials"]["stopped"] == "interrupt"
    assert "knn" not in [member["classifier"] for member in partial_result["model"]]
    assert not partial_result["keeps_rows"]
    assert partial_result["score"]["estimate"] > 0.6


def test_first_interrupt_is_deferred_until_the_export_finishes(run, reference_run):
    exit_code, output = run.launch(fault="interrupt write *model.joblib 1", jobs=2)
    assert exit_code == 0, output
    assert run.read_exports() == reference_run.read_exports()


def test_interrupt_during_worker_startup_aborts(run):
    exit_code, output = run.launch(fault="interrupt fork worker 2", jobs=2)
    assert exit_code == 1
    assert "Aborted" in output


@pytest.mark.parametrize("point", ["write *.trial 7", "write *model.joblib 1"])
def test_full_disk_is_reported_and_the_search_resumes(run, reference_run, point):
    exit_code, output = run.launch(fault=f"full-disk {point}", jobs=2)
    assert exit_code == 1
    assert "No space left on device" in output
    assert len(run.get_file_stamps()) >= 6
    assert_resumes(run, reference_run)


def test_disk_timeout_is_an_error_and_not_a_search_timeout(run, reference_run):
    exit_code, output = run.launch(fault="disk-timeout write *.trial 7", timeout=1000)
    assert exit_code == 1
    assert "timed out" in output
    assert not (run.directory / "result.json").exists()
    assert_resumes(run, reference_run)


def test_corrupt_trial_files_are_recomputed(finished_run, reference_run):
    paths = sorted(
        (finished_run.directory / "outcomes").iterdir(), key=lambda path: -path.stat().st_size
    )
    corruptions = [
        lambda content: b"",
        lambda content: b"{}",
        lambda content: b"{}\n",
        lambda content: content[:-20],
        lambda content: content[:-400] + bytes(400),
        lambda content: content + b"extra",
        lambda content: content.replace(b'"score": 0.', b'"score": 1.'),
        lambda content: paths[-1].read_bytes(),  # the content of another trial
    ]
    for path, corrupt in zip(paths, corruptions, strict=False):
        path.write_bytes(corrupt(path.read_bytes()))
    journal, corrupt_stamps = (
        finished_run.directory / "study.journal",
        finished_run.get_file_stamps(),
    )
    journal.write_bytes(journal.read_bytes()[:-20])
    finished_run.tune()
    assert finished_run.read_exports() == reference_run.read_exports()
    assert len(corrupt_stamps.items() - finished_run.get_file_stamps().items()) == len(corruptions)


def test_trial_that_ran_out_of_memory_is_retried(run, second_run, monkeypatch):
    options = {"sampler": ["smote", "faulty_samplers:OutOfMemorySampler"], "trials": 4}
    monkeypatch.setenv("RAISE_MEMORY_ERROR", "yes")
    run.tune(**options)
    assert "MemoryError" in set(run.trials["reason"])
    monkeypatch.delenv("RAISE_MEMORY_ERROR")
    for compared_run in (run, second_run):
        compared_run.tune(**options)
    assert run.read_exports() == second_run.read_exports()


def test_more_trials_extend_a_run(run, reference_run):
    run.tune(trials=9)
    assert run.result["trials"]["total"] == 9
    assert_resumes(run, reference_run)


def test_fewer_trials_keep_the_existing_trials(finished_run, reference_run):
    finished_run.tune(report=True)
    snapshot = finished_run.read_exports()
    assert "already has 16 trials" in finished_run.tune(trials=5)
    assert finished_run.read_exports() == snapshot
    assert (finished_run.directory / "report.html").exists()


def test_stopped_search_keeps_a_better_export(finished_run, reference_run):
    snapshot = finished_run.get_file_stamps("*.joblib")
    output = finished_run.tune(trials=1000, timeout=1e-9)
    assert "keeps its earlier and better export" in output
    assert finished_run.read_exports() == reference_run.read_exports()
    assert finished_run.get_file_stamps("*.joblib") == snapshot


def test_changed_rule_repeats_no_trial(run):
    search = SamplerSearchCV("knn", ["smote"], n_trials=4, cv=3, n_jobs=1)
    search.fit(*run.read_data(), run_dir=run.directory, report=False)
    cached_stamps = run.get_file_stamps()
    search.set_params(rule={"threshold": 0.4}).fit(
        *run.read_data(), run_dir=run.directory, report=False
    )
    assert run.result["threshold"] == pytest.approx(0.4)
    assert run.get_file_stamps() == cached_stamps


@pytest.mark.parametrize("scoring", ["g-mean", "roc-auc"])
def test_resuming_keeps_the_rule_until_another_is_given(run, scoring):
    def fit_search(trials, overwrite=False, **options):
        search = SamplerSearchCV("logreg", ["smote"], scoring, trials, cv=3, n_jobs=1, **options)
        return search.fit(
            *run.read_data(), run_dir=run.directory, overwrite=overwrite, report=False
        )

    default_threshold = fit_search(4).model_.threshold_
    assert not any("earlier rule" in notice for notice in fit_search(4).result_["notices"])
    fit_search(4, rule={"threshold": 0.4})
    with pytest.warns(ResampleKitWarning, match="keeps its earlier rule, a threshold of 0.4"):
        fit_search(6)
    assert load(run.directory).threshold_ == 0.4
    assert fit_search(6, rule={"metric": scoring}).model_.threshold_ == default_threshold
    fit_search(6, rule={"threshold": 0.4})
    assert fit_search(4, overwrite=True).model_.threshold_ == default_threshold


def test_nested_search_resumes_in_an_inner_fold(run, second_run):
    exit_code, _ = run.launch("--nested", fault="kill replace nested-2-* 3", trials=5)
    assert exit_code == -signal.SIGKILL
    cached_stamps = run.get_file_stamps()
    for compared_run in (run, second_run):
        compared_run.tune("--nested", trials=5)
    assert run.read_exports() == second_run.read_exports()
    assert cached_stamps.items() <= run.get_file_stamps().items()
