import numpy as np
import pandas as pd
import pytest

from resample_kit import SamplerSearchCV


@pytest.fixture(scope="session")
def make_table():
    def build_table(sizes=(150, 30), labels=None, columns=("a", "b", "c")):
        codes = np.repeat(np.arange(len(sizes)), sizes)
        values = np.random.default_rng(0).normal(size=(len(codes), len(columns))) + codes[:, None]
        y = pd.Series(codes if labels is None else np.array(labels)[codes], name="label")
        return pd.DataFrame(values, columns=list(columns)), y

    return build_table


@pytest.fixture(scope="session")
def write_report(tmp_path_factory):
    """A function that runs a short search, and returns it with the path of its report."""

    def run_search(X, y, progress=None, **params):
        directory = tmp_path_factory.mktemp("run")
        defaults = {"estimator": "knn", "samplers": ["gi-smote", "smote"], "n_trials": 6, "cv": 3}
        search = SamplerSearchCV(n_jobs=1, **defaults | params)
        return search.fit(X, y, run_dir=directory, progress=progress), directory / "report.html"

    return run_search


@pytest.fixture(scope="session")
def typical_run(make_table, write_report):
    X, y = make_table(labels=["baseline", "fault"])
    return write_report(X.assign(shift=np.resize(["day", "night", "late"], len(X))), y, n_trials=30)


@pytest.fixture(scope="session")
def special_text_table(make_table):
    labels = ["<script>alert(1)</script>", r"$\frac{$ 故障", "\x1b[31m\u202e" + "long" * 500]
    columns = ['"><img src="missing.png">', "{{ 7 * 7 }}", "درجة\x07"]
    X, y = make_table((90, 30, 20), labels, columns)
    return X, y.rename("</title><i>target")


@pytest.fixture(scope="session")
def special_text_run(special_text_table, write_report):
    return write_report(*special_text_table)
