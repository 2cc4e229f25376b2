"""One method on one table, on one core: `python mixed_tables_methods.py METHOD TABLE.csv`.

It prints a line of JSON. It runs in its own process, so that each method can have its own
environment.
"""

import json
import os
import sys
import tempfile
import time
import warnings
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, recall_score, roc_auc_score
from sklearn.model_selection import train_test_split

DATE_COLUMNS = ("date", "time_hour")


def prepare_features(X, train, as_text=False):
    """Return `X` with dates split into parts, and strings as categories or as text."""
    columns = {}
    for name, column in X.items():
        if name in DATE_COLUMNS:
            timestamps = pd.to_datetime(column, utc=True).dt
            columns[name] = timestamps.as_unit("s").astype("int64")
            for part in ("month", "day_of_week", "hour"):
                columns[f"{name}_{part}"] = getattr(timestamps, part)
        elif column.dtype.kind in "biuf":
            columns[name] = column
        elif as_text:
            columns[name] = column.fillna("").astype(object)
        else:
            dtype = pd.CategoricalDtype(sorted(train[name].dropna().unique()))
            columns[name] = column.where(column.isin(dtype.categories)).astype(dtype)
    return pd.DataFrame(columns)


class LightGBM:
    def fit(self, X, y, directory):
        from lightgbm import LGBMClassifier

        self.train = X
        self.model = LGBMClassifier(n_jobs=1, verbose=-1).fit(prepare_features(X, X), y)

    def predict_probability(self, X):
        return self.model.predict_proba(prepare_features(X, self.train))[:, 1]


class FLAML(LightGBM):
    def fit(self, X, y, directory):
        from flaml import AutoML

        self.train = X
        self.model = AutoML(metric="roc_auc", time_budget=30, n_jobs=1, verbose=0, seed=0)
        self.model.fit(prepare_features(X, X), y, task="classification")


class CatBoost:
    def fit(self, X, y, directory):
        from catboost import CatBoostClassifier

        rows = prepare_features(X, X, as_text=True)
        self.model = CatBoostClassifier(thread_count=1, verbose=0, allow_writing_files=False)
        self.model.fit(rows, y, cat_features=[name for name in rows if rows[name].dtype == object])

    def predict_probability(self, X):
        return self.model.predict_proba(prepare_features(X, X, as_text=True))[:, 1]


class AutoGluon:
    def fit(self, X, y, directory):
        from autogluon.tabular import TabularPredictor

        self.model = TabularPredictor("target", eval_metric="roc_auc", path=directory, verbosity=0)
        networks = ["NN_TORCH", "FASTAI"]
        self.model.fit(X.assign(target=y), time_limit=60, num_cpus=1, excluded_model_types=networks)

    def predict_probability(self, X):
        return self.model.predict_proba(X)[1].to_numpy()

    def prepare_serving(self, directory):
        self.model.persist()
        return {}


class Kit:
    def fit(self, X, y, directory):
        from resample_kit import SamplerSearchCV

        # The test rows are drawn at random, so the folds should be too.
        self.search = SamplerSearchCV(n_jobs=1, group=False, time=False).fit(X, y)

    def predict_probability(self, X):
        return self.search.model_.predict_proba(X)[:, 1]

    def prepare_serving(self, directory):
        size = (self.search.save(directory, report=False) / "model.joblib").stat().st_size
        return {"estimate": self.search.estimate_.estimate, "megabytes": size / 1e6}


METHODS = {
    "kit": Kit,
    "baseline": Kit,  # another version of this package, in the environment that --python names
    "autogluon": AutoGluon,
    "catboost": CatBoost,
    "flaml": FLAML,
    "lightgbm": LightGBM,
}


def measure_call(function, *arguments):
    """Return the result, and the CPU seconds of this process and its children."""
    start_time = time.process_time() + sum(os.times()[2:4])
    return function(*arguments), time.process_time() + sum(os.times()[2:4]) - start_time


def evaluate_method(method, table, directory):
    """Return the scores and costs of `method`. The rarest class of the last column is positive."""
    X, labels = table.iloc[:, :-1], table.iloc[:, -1]
    y = (labels == labels.value_counts().idxmin()).to_numpy(dtype=int)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    _, fit_seconds = measure_call(method.fit, X, y, directory)
    probability, predict_seconds = measure_call(method.predict_probability, X_test)
    y_pred = method.search.predict(X_test) if isinstance(method, Kit) else probability > y.mean()
    result = {
        "g_mean": float(np.sqrt(recall_score(y_test, y_pred.astype(int), average=None).prod())),
        "auc": roc_auc_score(y_test, probability),
        "average_precision": average_precision_score(y_test, probability),
        "probability_over_rate": float(probability.mean() / y_test.mean()),
        "cpu_seconds": fit_seconds + predict_seconds,
    }
    if hasattr(method, "prepare_serving"):
        result |= method.prepare_serving(directory)
        batches = [X_test, *(X_test.iloc[[row]] for row in range(30))]
        batch_seconds, *row_seconds = (
            measure_call(method.predict_probability, batch)[1] for batch in batches
        )
        result |= {"row_ms": 1000 * median(row_seconds), "batch_seconds": batch_seconds}
    return result


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    method_name, table_path = sys.argv[1:]
    with tempfile.TemporaryDirectory() as directory:
        method, run_directory = METHODS[method_name](), str(Path(directory, "run"))
        print(json.dumps(evaluate_method(method, pd.read_csv(table_path), run_directory)))
