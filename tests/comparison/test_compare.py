import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from imblearn.metrics import geometric_mean_score
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from optuna.distributions import CategoricalDistribution
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    RepeatedStratifiedKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.preprocessing import StandardScaler

from resample_kit import InputError, SamplerSpec
from resample_kit.cli.compare import compare as compare_command
from resample_kit.comparison.grid import compare

X, y = make_classification(200, 5, weights=[0.85], class_sep=0.7, random_state=0)
FRAME = pd.DataFrame(X).add_prefix("x").assign(label=y)
FAST_OPTIONS = {"cv": 3, "repeats": 1, "n_jobs": 1}
FAST_ARGUMENTS = ["--folds", "3", "--repeats", "1", "--jobs", "1", "--classifier", "knn"]


def make_reference_pipeline():
    return make_pipeline(StandardScaler(), SMOTE(random_state=1), LogisticRegression(max_iter=1000))


def invoke_command(*arguments):
    arguments = [*map(str, arguments), *FAST_ARGUMENTS]
    return CliRunner().invoke(compare_command, arguments, catch_exceptions=False).stdout


class FailingSampler:
    def fit_resample(self, X, y):
        raise RuntimeError("simulated failure")


def test_scores_of_each_repeat_match_equivalent_pipeline():
    cv = RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0)
    scores = compare((X, y), SMOTE(random_state=1), "logreg", cv=cv, n_jobs=1).scores
    splits = list(cv.split(X, y))
    for row, folds in zip(scores.to_dict("records"), (splits[:3], splits[3:]), strict=True):
        y_pred = cross_val_predict(make_reference_pipeline(), X, y, cv=folds)
        fold_aucs = cross_val_score(make_reference_pipeline(), X, y, cv=folds, scoring="roc_auc")
        assert row["g-mean"] == pytest.approx(geometric_mean_score(y, y_pred))
        assert row["f1"] == pytest.approx(metrics.f1_score(y, y_pred))
        assert row["balanced-accuracy"] == pytest.approx(metrics.roc_auc_score(y, y_pred))
        assert row["roc-auc"] == pytest.approx(fold_aucs.mean())
        assert 0 < row["resampling_seconds"] < row["seconds"]


def test_overlapping_splits_are_averaged():
    cv = StratifiedShuffleSplit(4, test_size=0.3, random_state=0)
    summary = compare(FRAME, SMOTE(random_state=1), "logreg", cv=cv, n_jobs=1).summary
    expected = cross_val_score(make_reference_pipeline(), X, y, cv=cv, scoring="f1").mean()
    assert summary.f1.item() == pytest.approx(expected)


def test_tuning_finds_best_params_without_test_rows():
    row_counts = set()

    class LabelFlippingSampler:
        def __init__(self, flip=True):
            self.flip = flip

        def fit_resample(self, X, y):
            row_counts.add(len(y))
            X, y = SMOTE(random_state=0).fit_resample(X, y)
            return X, 1 - y if self.flip else y

    space = {"flip": CategoricalDistribution([True, False])}
    spec, cv = SamplerSpec("flipping", LabelFlippingSampler, space), StratifiedKFold(2)
    scores = compare(FRAME, spec, "logreg", tuned=True, cv=cv, n_trials=8, n_jobs=1).scores
    assert scores.params.item() == [{"flip": False}] * 2
    assert row_counts == {80, 100}  # the inner and the outer training folds


def test_scores_do_not_depend_on_n_jobs():
    options = FAST_OPTIONS | {"classifiers": "knn", "tuned": True, "n_trials": 4}
    serial, parallel = (compare(FRAME, **options | {"n_jobs": n_jobs}).scores for n_jobs in (1, 2))
    columns = [column for column in serial if "seconds" not in column]
    pd.testing.assert_frame_equal(serial[columns], parallel[columns], check_exact=True)


def test_inapplicable_sampler_has_reason_and_no_rank():
    samplers = ["none", "smote", FailingSampler, SamplerSpec("slow", SMOTE, max_rows=10)]
    comparison = compare(FRAME, samplers, "knn", **FAST_OPTIONS)
    reasons = comparison.summary.set_index("sampler").reason
    assert "simulated failure" in reasons["FailingSampler"]
    assert " 10 rows" in reasons["slow"]
    assert set(comparison.rankings["knn"].mean_ranks) == {"none", "smote"}
    assert json.loads(comparison.to_json())["scores"][2]["g-mean"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeats": 0}, "repeats must be"),
        ({"n_jobs": 0}, "cannot be 0"),
        ({"scoring": "accuracy"}, "built-in metric"),
        ({"params": {"smote.k": 3}}, "parameter of smote"),
        ({"positive": "maybe"}, "^sales: There is no class"),
    ],
)
def test_invalid_arguments_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        compare({"sales": FRAME}, **options)


def test_command_escapes_table_names_and_preserves_existing_files(tmp_path):
    name, output_directory = "=[red]$x^$", tmp_path / "output"
    FRAME.to_csv(data_path := tmp_path / f"{name}.csv", index=False)
    output = invoke_command(data_path, "--out", output_directory)
    assert name in output
    assert "Too few tables" in output
    summary = pd.read_csv(output_directory / "comparison.csv")
    assert summary.sampler.tolist() == ["none", "smote", "gi-smote", "smotecu"]
    assert set(summary.table) == {f"'{name}"}
    assert (output_directory / "comparison.png").read_bytes().startswith(b"\x89PNG")

    with pytest.raises(InputError, match="overwrite"):
        invoke_command(data_path, "--out", output_directory)
    with pytest.raises(InputError, match="replace the input file"):
        invoke_command(output_directory / "repeats.csv", "--out", output_directory, "--overwrite")


def test_json_is_the_only_output_and_equal_file_stems_are_distinguished(tmp_path):
    paths = [tmp_path / "rows.csv", tmp_path / "rows.tsv"]
    for path, separator in zip(paths, ",\t", strict=True):
        FRAME.to_csv(path, sep=separator, index=False)
    output = json.loads(invoke_command(*paths, "--json", "--out", tmp_path))
    assert output == json.loads((tmp_path / "comparison.json").read_text())
    assert output["rankings"]["knn"]["tables"] == 2


def test_importing_the_command_does_not_import_numpy():
    script = "import sys, resample_kit.cli.compare; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_figure_averages_every_sampler_over_the_same_tables():
    tables = {"a": FRAME, "b": FRAME[:150], "long": pd.concat([FRAME, FRAME * [2, 2, 2, 2, 2, 1]])}
    limited_spec = SamplerSpec("limited", SMOTE, max_rows=250)
    comparison = compare(tables, ["none", limited_spec], "knn", **FAST_OPTIONS)
    assert comparison.rankings["knn"].tables == 2
    dot_series = comparison.figure().axes[0].lines[::2]
    assert [np.isfinite(line.get_xdata()).sum() for line in dot_series] == [2, 2]
