"""Held-out scores on small tables, and the reliability of the estimates and of the verdict.

Each part of the study writes the file of its name under studies/results.
"""

import itertools
import warnings

import numpy as np
import pandas as pd
from imblearn.metrics import geometric_mean_score
from joblib import Parallel, delayed
from public_tables import QUALITY_TABLES, build_parser, load_table, save_results
from recipe import CLASSIFIERS, make_untuned_models, to_arrays
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from resample_kit import SamplerSearchCV

VERDICT_TABLES = ("ecoli1", "ecoli3", "glass0", "vehicle1", "yeast4")
VERDICT_SEED_COUNT = 10


def run_search(classifier, X, y, **options):
    with warnings.catch_warnings(action="ignore"):
        return SamplerSearchCV(classifier, n_jobs=1, **options).fit(X, y)


def map_in_parallel(function, cases, arguments):
    calls = (delayed(function)(*case) for case in cases)
    return pd.DataFrame(Parallel(arguments.jobs, batch_size=1)(calls))


def cross_validate(fit, X, y):
    """Return the pooled G-mean and probabilities of five folds, and the fitted models."""
    y_pred, probabilities, models = np.zeros_like(y), np.full(len(y), np.nan), []
    for train, test in StratifiedKFold(5, shuffle=True, random_state=1).split(y, y):
        models.append(model := fit(X[train], y[train]))
        y_pred[test] = model.predict(X[test])
        if hasattr(model, "predict_proba"):
            probabilities[test] = model.predict_proba(X[test])[:, 1]
    return geometric_mean_score(y, y_pred), probabilities, models


def score_untuned_models(table, data_directory):
    X, y = to_arrays(load_table(table, data_directory))
    models = make_untuned_models()
    return {"table": table} | {name: cross_validate(models[name].fit, X, y)[0] for name in models}


def score_model(table, data_directory):
    X, y = to_arrays(load_table(table, data_directory))
    score, probabilities, searches = cross_validate(lambda X, y: run_search("auto", X, y), X, y)
    return {
        "table": table,
        "g-mean": score,
        "estimate - held out": np.mean([search.estimate_.estimate for search in searches]) - score,
        "predicted / true rate": probabilities.mean() / y.mean(),
        "brier": brier_score_loss(y, probabilities),
    }


def simulate_table(rng, row_count, minority_fraction, signal):
    """The minority class is shifted in two columns and wider in a third. Five are noise."""
    y = (rng.permutation(row_count) < row_count * minority_fraction).astype(int)
    X = rng.normal(size=(row_count, 8))
    X[y == 1, :2] += signal
    X[y == 1, 2] *= 1 + signal
    return X, y


def score_simulation(seed, classifier, case):
    rng = np.random.default_rng(seed)
    row_count, minority_fraction = rng.choice([300, 600, 1200]), rng.choice([0.05, 0.1, 0.2])
    signal = rng.uniform(0.5, 1.8) * (case != "noise")
    X, y = simulate_table(rng, row_count, minority_fraction, signal)
    X_test, y_test = simulate_table(rng, 6_000, 0.5, signal)
    search = run_search(classifier, X, y)
    pipeline = make_pipeline(StandardScaler(), CLASSIFIERS[classifier]())
    pipeline.fit(*search.best_sampler_.fit_resample(X, y))
    row = {"case": case, "classifier": classifier, "gain claimed": search.result_["gain"]["helped"]}
    subjects = {
        "sampler": (pipeline, search.sampler_estimate_),
        "model": (search, search.estimate_),
    }
    for name, (model, estimate) in subjects.items():
        true_score = geometric_mean_score(y_test, model.predict(X_test))
        row[f"{name} estimate"], row[f"{name} truth"] = estimate.estimate, true_score
        row[f"{name} coverage"] = estimate.low <= true_score <= estimate.high
    return row


def compare_verdicts(table, data_directory):
    X, y = to_arrays(load_table(table, data_directory))
    searches = [run_search("knn", X, y, random_state=seed) for seed in range(VERDICT_SEED_COUNT)]
    gains = [search.result_["gain"] for search in searches]
    pairs = itertools.permutations(gains, 2)
    return {
        "table": table,
        "disjoint pairs": sum(first["high"] < second["low"] for first, second in pairs),
        "highest low": max(gain["low"] for gain in gains),
        "lowest high": min(gain["high"] for gain in gains),
        "helped": sum(gain["helped"] for gain in gains),
    }


def study_quality(arguments):
    cases = [(table, arguments.data) for table in QUALITY_TABLES]
    return map_in_parallel(score_model, cases, arguments)


def study_peers(arguments):
    cases = [(table, arguments.data) for table in QUALITY_TABLES]
    return map_in_parallel(score_untuned_models, cases, arguments)


def study_simulations(arguments):
    cases = ["signal"] * arguments.runs + ["noise"] * (arguments.runs // 2)
    pairs = itertools.product(["knn", "logreg"], cases)
    seeded_cases = [(seed, *pair) for seed, pair in enumerate(pairs)]
    runs = map_in_parallel(score_simulation, seeded_cases, arguments)
    grouped = runs.groupby(["case", "classifier"])
    return grouped.mean().assign(tables=grouped.size()).reset_index()


def study_verdicts(arguments):
    cases = [(table, arguments.data) for table in VERDICT_TABLES]
    return map_in_parallel(compare_verdicts, cases, arguments)


PARTS = {
    "quality": study_quality,
    "peers": study_peers,
    "simulations": study_simulations,
    "verdicts": study_verdicts,
}


def main():
    parser = build_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--runs", type=int, default=20, help="simulations with a signal")
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    for name in arguments.parts:
        results = PARTS[name](arguments)
        print(results.round(3).to_string(), results.mean(numeric_only=True).round(4), sep="\n")
        save_results(results, name)


if __name__ == "__main__":
    main()
