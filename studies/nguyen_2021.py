"""The sampler search against that of Nguyen et al. (2021), on their tables and by their score.

It uses their 44 KEEL tables and unshuffled stratified 5 folds, four of their five classifiers, 240
trials against their 500, and one seed against their ten. The best 20 trials of each table are
rescored by their protocol. That score has selection bias, so the default model's estimate is
reported too.

python studies/nguyen_2021.py [--data DIRECTORY] [--only NAME...] [--trials N] [--jobs N]
"""

import warnings
from typing import Any

import pandas as pd
import public_tables
from imblearn.metrics import geometric_mean_score
from imblearn.pipeline import make_pipeline
from joblib import Parallel, delayed
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import make_scorer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from resample_kit import SamplerSearchCV, TableSampler
from resample_kit.plugins.configured import configure_sampler
from resample_kit.plugins.factories import build_estimator
from resample_kit.plugins.registry import Registry

PUBLISHED_SCORES = pd.read_csv(public_tables.PUBLISHED / "nguyen_2021.csv", index_col="table")
FOLDS = StratifiedKFold(5)
CLASSIFIERS = ("knn", "logreg", "svm", "rf")
RESCORED_TRIAL_COUNT = 20

type Trial = dict[str, Any]


def score_table(name: str, table: pd.DataFrame, n_trials: int) -> dict[str, Any]:
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    warnings.simplefilter("ignore")
    trials: list[Trial] = []
    for classifier in CLASSIFIERS:
        search = SamplerSearchCV(
            classifier, n_trials=n_trials, tune_classifier=True, cv=FOLDS, n_jobs=1
        )
        trials += search.fit(X, y).trials_.dropna(subset="score").to_dict("records")
    best_trials = sorted(trials, key=lambda trial: -trial["score"])[:RESCORED_TRIAL_COUNT]
    protocol_scores = [rescore_trial(trial, X, y) for trial in best_trials]
    default_search = SamplerSearchCV(samplers=["none"], cv=FOLDS, n_jobs=1).fit(X, y)
    return {
        "table": name,
        "their_random": PUBLISHED_SCORES.random[name],
        "their_tpe": PUBLISHED_SCORES.tpe[name],
        "ours_their_way": protocol_scores[0],
        # Unlike this search, they also select the best trial by that score.
        "ours_chosen_their_way": max(protocol_scores),
        "ours_pooled": best_trials[0]["score"],
        **vars(default_search.estimate_),
        "sampler": best_trials[0]["sampler"],
        "classifier": best_trials[0]["classifier"],
    }


def rescore_trial(trial: Trial, X: pd.DataFrame, y: pd.Series) -> float:
    """Return the mean G-mean over the folds, with the scaler fitted on all rows."""
    registry, seed = Registry(), 0
    sampler_spec = registry.samplers.specs[trial["sampler"]]
    classifier_spec = registry.classifiers.specs[trial["classifier"]]
    sampler = configure_sampler(sampler_spec, get_params(trial, sampler_spec.name), seed)
    scaler = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(sparse_output=False),
    )
    pipeline = make_pipeline(
        TableSampler(sampler) if sampler else "passthrough",
        FrozenEstimator(scaler.fit(X)),
        build_estimator(classifier_spec.factory, get_params(trial, classifier_spec.name), seed),
    )
    scorer = make_scorer(geometric_mean_score, pos_label=None)
    return cross_val_score(pipeline, X, y, cv=FOLDS, scoring=scorer, error_score="raise").mean()


def get_params(trial: Trial, spec_name: str) -> dict[str, Any]:
    prefix = f"{spec_name}."
    return {
        key.removeprefix(prefix): value
        for key, value in trial.items()
        if key.startswith(prefix) and pd.notna(value)
    }


def main() -> None:
    names = PUBLISHED_SCORES.index.tolist()
    parser = public_tables.build_parser(__doc__, names)
    parser.add_argument("--trials", type=int, default=60, help="per classifier")
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    # One table per process, so that the rescoring is parallel too.
    parallel = Parallel(n_jobs=arguments.jobs, pre_dispatch="n_jobs", batch_size=1)
    tables = public_tables.iter_tables(names, arguments)
    results = pd.DataFrame(
        parallel(delayed(score_table)(name, table, arguments.trials) for name, table in tables)
    )
    public_tables.publish_results(results, "nguyen_2021", arguments)
    print(f"\nMeans:\n{results.mean(numeric_only=True).round(4).to_string()}")
    for column in ("ours_their_way", "ours_chosen_their_way"):
        differences = results[column].round(4) - results.their_tpe
        win_count, loss_count = (differences > 0).sum(), (differences < 0).sum()
        print(f"{column}: above their TPE on {win_count} tables, below on {loss_count}")


if __name__ == "__main__":
    main()
