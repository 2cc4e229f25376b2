import os
import shutil
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from resample_kit import ResampleKitWarning, SamplerSearchCV

DIRECTORY = Path(__file__).parent
# Names that would change a query if they were not quoted.
AMOUNT, GROUP = 'amount "gross"', "group by"
GROUPS = ["it's", '"; DROP TABLE input; --', "NULL OR 1", "Zürich"]
LABELS = np.array(["a 'default'", "paid", 'select "late"'])


def make_loans(row_count, n_classes, seed):
    """Return a mixed table, with a non-monotone effect of `AMOUNT` and an interaction."""
    rng = np.random.default_rng(seed)
    amount = rng.lognormal(8, 0.7, row_count).round(2)
    group, branch = rng.integers(0, 4, row_count), rng.integers(0, 40, row_count)
    term = rng.integers(1, 45, row_count)
    days = rng.integers(0, 900, row_count)
    has_phone, is_owner = rng.random((2, row_count)) < 0.5
    score = 3 * abs(np.log(amount) - 8) + group % 2 + branch % 3 + 2 * (term % 2) + is_owner
    score += 2 * ((branch + group) % 2) + (days % 7 == 3) - has_phone + rng.logistic(size=row_count)
    X = pd.DataFrame(
        {
            AMOUNT: np.where(rng.random(row_count) < 0.1, np.nan, amount),
            GROUP: np.where(rng.random(row_count) < 0.05, None, np.array(GROUPS)[group]),
            "branch": [f"b{number}" for number in branch],
            "term": term,
            "v_1": np.where(rng.random(row_count) < 0.02, 99_999, rng.normal(size=row_count)),
            "opened": (np.datetime64("2022-06-01") + days.astype("m8[D]")).astype(str),
            "owner": np.where(is_owner, "yes", "no"),
            "phone": has_phone.astype(int),
        }
    )
    codes = np.where(score > np.quantile(score, 0.78), 0, 1)
    if n_classes == 3:
        codes[score < np.quantile(score, 0.3)] = 2
    return X, LABELS[codes]


@pytest.fixture(scope="session")
def training_rows():
    return make_loans(700, 2, seed=0)[0]


@pytest.fixture(scope="session")
def new_rows():
    """Rows with missing values in every column, unseen categories and extreme values."""
    X = make_loans(150, 2, seed=1)[0].astype({"term": float, "phone": float})
    for index, name in enumerate(X):
        X.loc[index :: len(X.columns) + 7, name] = None
    X.loc[20:24, [GROUP, "branch", "owner"]] = "unseen"
    X.loc[25:28, [AMOUNT, "term"]] = [[1e9, -5], [-1e9, 1e6], [0, 0], [1e38, 2.5]]
    X.loc[29:32, "opened"] = ["1969-12-31", "2024-02-29", "2000-03-01", "2100-02-28"]
    X.loc[33:35, "owner"] = ["YES", "true", "N/A"]
    return X


@pytest.fixture(scope="session")
def fit_model():
    """Return a cached function that tunes on `training_rows`."""

    @cache
    def fit_cached_model(classifier, n_classes, monotone=(), positive=None):
        search = SamplerSearchCV(
            classifier,
            ["smote"],
            n_trials=2,
            cv=2,
            n_jobs=1,
            group=False,
            time=False,
            positive=positive,
        )
        if monotone:
            search.set_params(monotone=dict(monotone))
        with warnings.catch_warnings(action="ignore", category=ResampleKitWarning):
            return search.fit(*make_loans(700, n_classes, seed=0)).model_

    return fit_cached_model


@pytest.fixture(scope="session")
def node_executable():
    if not (shutil.which("node") and (DIRECTORY / "node_modules").is_dir()):
        message = "ONNX Runtime is not installed. Install Node.js, and run `python dev.py test`."
        (pytest.fail if "CI" in os.environ else pytest.skip)(message)
    return shutil.which("node")
