"""The GI-SMOTE paper's Tables 3 and 4, and whether tuning the sigmas improves on its values.

By default: six tables, kNN and an SVM, ten stratified 80/20 splits. Each tuned sampler gets 20
trials on 5 folds of every training split.

python studies/gi_smote_paper.py [--data DIRECTORY] [--only NAME...] [--classifiers NAME...]
    [--splits N] [--trials N] [--jobs N]
"""

import argparse
from functools import partial
from typing import Any

import pandas as pd
import public_tables
from sklearn.model_selection import StratifiedShuffleSplit

from resample_kit import compare

TABLES = ("spambase", "ecoli1", "glass0", "vehicle0", "vehicle1", "yeast1")
CLASSIFIERS = ("knn", "svm")

FIXED_PARAMS = {"gi-smote.k1": 5, "gi-smote.k2": 5, "gi-smote.ratio": 1.0}
# Tuned SMOTE is the control that separates GI-SMOTE's gain from that of tuning in general.
OPTIONS_BY_SETTING: dict[str, dict[str, Any]] = {
    "default": {"samplers": ["none", "smote", "borderline-smote", "adasyn", "gi-smote"]},
    "tuned sigmas": {"samplers": ["gi-smote"], "tuned": True, "params": FIXED_PARAMS},
    "tuned": {"samplers": ["smote", "gi-smote"], "tuned": True},
}
KEY_COLUMNS = ["classifier", "table", "sampler", "setting"]
METRICS = ["g-mean", "f1", "roc-auc", "balanced-accuracy"]


def score_table(name: str, table: pd.DataFrame, arguments: argparse.Namespace) -> pd.DataFrame:
    """Return one row per classifier, sampler, setting and split."""
    compare_samplers = partial(
        compare,
        {name: table},
        classifiers=arguments.classifiers,
        cv=StratifiedShuffleSplit(arguments.splits, test_size=0.2, random_state=0),
        n_trials=arguments.trials,
        kinds=public_tables.get_float_column_types(table),
        n_jobs=arguments.jobs,
    )
    return pd.concat(
        compare_samplers(**options).scores.assign(setting=setting)
        for setting, options in OPTIONS_BY_SETTING.items()
    )


def join_published_scores(scores: pd.DataFrame) -> pd.DataFrame:
    aggregations = dict.fromkeys(METRICS, "mean") | {"reason": "first"}
    means = scores.groupby(KEY_COLUMNS, sort=False).agg(aggregations)
    # The paper's "G-mean" column appears to be the square root of an AUC computed from labels.
    means.insert(len(METRICS), "root-balanced-accuracy", means["balanced-accuracy"] ** 0.5)
    paper = pd.read_csv(public_tables.PUBLISHED / "gi_smote_paper.csv").assign(setting="default")
    joined = means.join(paper.set_index(KEY_COLUMNS).add_prefix("paper-")).reset_index()
    return joined.sort_values("classifier", kind="stable")


def compute_gains(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each sampler's mean G-mean, and its gain over default SMOTE across the tables."""
    means = scores.pivot_table("g-mean", ["classifier", "table"], ["sampler", "setting"])
    gains = means.sub(means["smote", "default"], axis="index")
    columns = {
        "g-mean": means.groupby("classifier").mean(),
        "gain": gains.groupby("classifier").mean(),
        "tables-ahead": (gains > 0).groupby("classifier").sum(),
        "tables": gains.groupby("classifier").count(),
    }
    return pd.DataFrame(
        {name: frame.stack([0, 1]) for name, frame in columns.items()}
    ).reset_index()


def summarize_sigmas(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the quartiles of the selected sigmas, which are close if a table has an optimum."""
    tuned = scores[scores.setting == "tuned sigmas"].dropna(subset="params")
    tuned = tuned.explode("params").set_index(["classifier", "table"])
    sigmas = pd.DataFrame(tuned.params.tolist(), tuned.index)[["sigma1", "sigma2"]]
    quartiles = sigmas.groupby(["classifier", "table"]).quantile([0.25, 0.5, 0.75]).unstack()
    quartiles.columns = [f"{sigma}-{level:.0%}" for sigma, level in quartiles.columns]
    return quartiles.reset_index()


def main() -> None:
    parser = public_tables.build_parser(__doc__, TABLES)
    parser.add_argument("--classifiers", nargs="+", choices=CLASSIFIERS, default=CLASSIFIERS)
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    scores = pd.concat(
        score_table(name, table, arguments)
        for name, table in public_tables.iter_tables(TABLES, arguments)
    )
    public_tables.publish_results(join_published_scores(scores), "gi_smote_paper", arguments)
    public_tables.publish_results(compute_gains(scores), "gi_smote_paper_gains", arguments)
    public_tables.publish_results(summarize_sigmas(scores), "gi_smote_paper_sigmas", arguments)


if __name__ == "__main__":
    main()
