"""A run directory never mixes two searches, and loses no file without `overwrite`."""

import json
import signal
import sys
from dataclasses import replace

import optuna
import pandas as pd
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from resample_kit import InputError, SamplerSearchCV
from resample_kit.runs import layout


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"seed": 1}, "differs in seed (was 0, now 1)."),
        ({"folds": 4}, "differs in folds (was 3, now 4)."),
        ({"metric": "f1"}, "metric (was g-mean, now f1)"),
        ({"in_flight": 2}, "in-flight (was 4, now 2)"),
        ({"sampler": ["gi-smote", "adasyn"]}, "samplers (smote, adasyn)"),
        ({"param": "gi-smote.k1=3"}, "samplers (gi-smote)"),
        ({"classifier": "logreg"}, "classifiers (knn, logreg)"),
        ({"drop": "color"}, "columns (color)"),
    ],
)
def test_different_settings_are_rejected_with_the_difference(finished_run, options, expected):
    stamps_before = finished_run.get_file_stamps("**/[!.]*")
    assert expected in finished_run.tune(exit_code=2, **options)
    assert finished_run.get_file_stamps("**/[!.]*") == stamps_before


def test_one_changed_cell_is_rejected(finished_run, tmp_path):
    table = pd.read_csv(finished_run.data_path)
    table.loc[70, "width"] += 0.001
    table.to_csv(tmp_path / "edited.csv", index=False)
    output = replace(finished_run, data_path=tmp_path / "edited.csv").tune(exit_code=2)
    assert "differs in the data." in output
    assert "--overwrite" in output


def test_edited_sampler_is_rejected(run, tmp_path, monkeypatch):
    source = (
        "from imblearn.over_sampling import SMOTE\nVERSION = {}\nclass CustomSampler(SMOTE): pass\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "custom_sampler.py").write_text(source.format(1))
    run.tune(sampler="custom_sampler:CustomSampler", trials=2)
    (tmp_path / "custom_sampler.py").write_text(source.format(22))
    assert "samplers (custom_sampler:CustomSampler)" in run.tune(
        sampler="custom_sampler:CustomSampler", exit_code=2
    )


@pytest.mark.parametrize("content", ["", "{}", "[]", '{"format_version": 2}'])
def test_corrupt_result_is_rebuilt_and_corrupt_setup_is_rejected(
    finished_run, reference_run, content
):
    (finished_run.directory / layout.RESULT_FILE).write_text(content)
    finished_run.tune()
    assert finished_run.result == reference_run.result
    (finished_run.directory / layout.SETUP_FILE).write_text(content)
    assert "setup.json is corrupt" in finished_run.tune(exit_code=2)


@pytest.mark.parametrize(
    ("name", "version", "expected"),
    [
        (layout.SETUP_FILE, 1, "`resample-kit upgrade`"),
        (layout.SETUP_FILE, 99, "from a newer resample-kit"),
        (layout.RESULT_FILE, 99, "from a newer resample-kit"),
    ],
)
def test_other_format_version_is_rejected_unless_overwritten(finished_run, name, version, expected):
    path = finished_run.directory / name
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": version}))
    stamps_before = finished_run.get_file_stamps("**/[!.]*")
    assert expected in finished_run.tune(exit_code=2)
    assert finished_run.get_file_stamps("**/[!.]*") == stamps_before
    finished_run.tune("--overwrite", trials=3)
    assert finished_run.result["trials"]["total"] == 3


def test_save_replaces_the_same_search_but_not_a_longer_or_different_one(run):
    search = SamplerSearchCV("knn", ["smote"], n_trials=5, cv=3, n_jobs=1).fit(*run.read_data())
    search.save(run.directory, report=False)
    cached_stamps = run.get_file_stamps()
    search.fit(*run.read_data(), run_dir=run.directory, report=False)
    assert run.get_file_stamps() == cached_stamps, "a saved search should resume"
    search.save(run.directory, report=False)

    for options, expected in (
        ({"n_trials": 3}, "a better export"),
        ({"cv": 4}, "differs in folds"),
    ):
        with pytest.raises(InputError, match=f"{expected}.*overwrite=True") as error:
            search.set_params(**options).fit(*run.read_data()).save(run.directory)
        assert " --" not in str(error.value)
    assert run.result["trials"]["total"] == 5


def test_unrelated_file_with_an_export_name_is_rejected(run):
    run.directory.mkdir()
    (run.directory / "model.joblib").write_text("another program's file")
    assert "already contains model.joblib" in run.tune(exit_code=2)
    assert (run.directory / "model.joblib").read_text() == "another program's file"


def test_overwrite_removes_only_run_files(finished_run, second_run):
    user_paths = [
        finished_run.directory / n for n in ("notes.txt", ".tmp-paper.tex", "outcomes/2024.csv")
    ]
    for path in (*user_paths, finished_run.directory / layout.REPORT_FILE):
        path.write_text("existing content")
    finished_run.tune("--overwrite", seed=1, trials=6)
    second_run.tune(seed=1, trials=6)
    assert finished_run.read_exports() == second_run.read_exports()
    assert [path.read_text() for path in user_paths] == ["existing content"] * 3
    assert (
        finished_run.get_file_stamps().keys() - {"2024.csv"} == second_run.get_file_stamps().keys()
    )
    assert not (finished_run.directory / layout.REPORT_FILE).exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /dev/full")
@pytest.mark.parametrize(("fault", "exit_code"), [("kill", -signal.SIGKILL), ("full-disk", 1)])
def test_old_exports_remain_until_the_new_ones_are_complete(
    finished_run, reference_run, fault, exit_code
):
    fault_spec = f"{fault} write *sampler.joblib 1"
    assert finished_run.launch("--overwrite", fault=fault_spec, seed=1, trials=6)[0] == exit_code
    assert finished_run.read_exports() == reference_run.read_exports()
    cached_stamps = finished_run.get_file_stamps()
    finished_run.tune(seed=1, trials=6)
    assert finished_run.result["trials"]["total"] == 6, (
        "the other search's trials should be discarded"
    )
    assert finished_run.result["data"]["seed"] == 1
    assert finished_run.get_file_stamps() == cached_stamps


def test_locked_directory_is_rejected_in_a_second_process(run):
    attempts = []

    def launch_second_search(step, done, total):
        if (step, done) == ("Searching samplers", 1):
            attempts.append(run.launch("--overwrite"))

    search = SamplerSearchCV("knn", ["smote"], n_trials=3, cv=3, n_jobs=1)
    search.fit(*run.read_data(), run_dir=run.directory, report=False, progress=launch_second_search)
    [(exit_code, output)] = attempts
    assert exit_code == 2
    assert "is in use by another search" in output
    assert run.result["trials"]["total"] == 3


def test_optuna_loads_the_journal_of_a_resumed_run(finished_run):
    finished_run.tune()
    storage = JournalStorage(JournalFileBackend(str(finished_run.directory / layout.JOURNAL_FILE)))
    study, trials = optuna.load_study(study_name=None, storage=storage), finished_run.trials
    assert [trial.params["sampler"] for trial in study.trials] == list(trials["sampler"])
    assert study.best_value == finished_run.result["score"]["search_best"]
    names = {name for trial in study.trials for name in trial.params}
    assert {"classifier", "gi-smote.k1", "gi-smote.sigma1", "smote.k_neighbors"} <= names
