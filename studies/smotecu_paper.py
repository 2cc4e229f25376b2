"""The SMOTECU paper's experiment and its claims, with both Ward clustering and its k-means++.

Thirteen tables and three classifiers, on stratified 70/30 splits: ten of a table of up to 2,500
rows, and three of a larger one. UMAP embeds at most 2,000 rows of each, and needs the umap extra.

python studies/smotecu_paper.py [--data DIRECTORY] [--only NAME...] [--splits N] [--jobs N]
"""

import argparse
import warnings
from functools import partial
from itertools import product

import pandas as pd
import public_tables
from scipy.stats import spearmanr, wilcoxon
from sklearn.cluster import KMeans
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale
from sklearn.utils import resample

from resample_kit import SMOTECU, SamplerSpec, compare

TABLES = (
    "car_eval_34",
    "scene",
    "ecoli3",
    "yeast4",
    "solar_flare_m0",
    "us_crime",
    "ozone_level",
    "sick_euthyroid",
    "abalone",
    "wine_quality",
    "optical_digits",
    "satimage",
    "mammography",
)
KMEANS_SMOTECU = SamplerSpec(
    "smotecu-kmeans", partial(SMOTECU, estimator=KMeans()), kind="combined"
)
SAMPLERS = ("smote", "cluster-centroids", "smotecu", KMEANS_SMOTECU)
CLASSIFIERS = ("rf", "rbf-net", "svm")
MAX_SMALL_TABLE_ROWS = 2_500
MAX_UMAP_ROWS = 2_000

PAPER_METRICS = ["f1", "balanced-accuracy"]  # the second is its AUC, computed from labels
METRICS = [*PAPER_METRICS, "roc-auc", "g-mean"]
PAIRS = (
    ("smotecu", KMEANS_SMOTECU.name),
    (KMEANS_SMOTECU.name, "smote"),
    (KMEANS_SMOTECU.name, "cluster-centroids"),
    ("smotecu", "smote"),
)


def score_table(name: str, table: pd.DataFrame, arguments: argparse.Namespace) -> pd.DataFrame:
    n_splits = arguments.splits or (10 if len(table) <= MAX_SMALL_TABLE_ROWS else 3)
    summary = compare(
        {name: table},
        SAMPLERS,
        CLASSIFIERS,
        cv=StratifiedShuffleSplit(n_splits, test_size=0.3, random_state=0),
        kinds=public_tables.get_float_column_types(table),
        n_jobs=arguments.jobs,
    ).summary
    summary["training_seconds"] = summary.seconds - summary.resampling_seconds
    time_columns = ["resampling_seconds", "training_seconds"]
    columns = ["table", "classifier", "sampler", *METRICS, *time_columns, "reason"]
    return summary[columns].assign(splits=n_splits)


def compute_separation(table: pd.DataFrame) -> float:
    """Return the minority fraction among a minority row's ten nearest neighbors after UMAP."""
    # Imported after the comparisons, because numba's threads are not fork-safe.
    from umap import UMAP

    size = min(len(table), MAX_UMAP_ROWS)
    rows = resample(
        table, replace=False, n_samples=size, stratify=table.iloc[:, -1], random_state=0
    )
    X, y = scale(rows.iloc[:, :-1].to_numpy(float)), rows.iloc[:, -1]
    is_minority = (y == y.value_counts().idxmin()).to_numpy()
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        embedding = UMAP(random_state=0, n_jobs=1).fit_transform(X)
    neighbors = NearestNeighbors(n_neighbors=10).fit(embedding).kneighbors(return_distance=False)
    return float(is_minority[neighbors[is_minority]].mean())


def compare_sampler_pairs(results: pd.DataFrame) -> pd.DataFrame:
    """Return the statistics of each of `PAIRS` across the tables."""
    scores = results.set_index(["classifier", "sampler", "table"]).sort_index()
    return pd.DataFrame(
        {"classifier": classifier, "sampler": sampler, "against": baseline, "metric": metric}
        | compare_scores(scores.loc[classifier, sampler], scores.loc[classifier, baseline], metric)
        for classifier, (sampler, baseline), metric in product(CLASSIFIERS, PAIRS, PAPER_METRICS)
    )


def compare_scores(scores: pd.DataFrame, baseline: pd.DataFrame, metric: str) -> dict[str, float]:
    gain = (scores[metric] - baseline[metric]).dropna()
    correlation = spearmanr(gain, scores.separation[gain.index])
    return {
        "gain": gain.mean(),
        "tables_ahead": (gain > 0).sum(),
        "tables": len(gain),
        "p": wilcoxon(gain).pvalue if gain.any() else 1.0,
        "rho_with_separation": correlation.statistic,
        "rho_p": correlation.pvalue,
        "resampling_time_ratio": (scores.resampling_seconds / baseline.resampling_seconds).median(),
        "training_time_ratio": (scores.training_seconds / baseline.training_seconds).median(),
    }


def main() -> None:
    parser = public_tables.build_parser(__doc__, TABLES)
    parser.add_argument("--splits", type=int)
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    results = pd.concat(
        score_table(name, table, arguments)
        for name, table in public_tables.iter_tables(TABLES, arguments)
    )
    print("UMAP")
    separations = {
        name: compute_separation(table)
        for name, table in public_tables.iter_tables(TABLES, arguments)
    }
    results["separation"] = results.table.map(separations)
    public_tables.publish_results(results, "smotecu_paper", arguments)
    public_tables.publish_results(compare_sampler_pairs(results), "smotecu_paper_claims", arguments)


if __name__ == "__main__":
    main()
