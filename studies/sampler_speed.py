"""Time GI-SMOTE, SMOTECU and the neighbor search against baselines, on generated tables.

python studies/sampler_speed.py [--max-rows N]
"""

import argparse
import warnings
from collections.abc import Callable
from statistics import geometric_mean
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE, BorderlineSMOTE
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import ClusterCentroids
from public_tables import RESULTS
from sklearn.datasets import make_classification
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from resample_kit.neighbors.exact import find_nearest_neighbors
from resample_kit.samplers.gi_smote import GISMOTE
from resample_kit.samplers.smotecu import SMOTECU

# The row count, the column count and the minority fraction.
SMALL_TABLES = [(300, 8, 0.1), (1_500, 8, 0.2), (5_000, 36, 0.1), (10_000, 6, 0.02)]
LARGE_TABLES = [
    (50_000, 8, 0.05),
    (50_000, 20, 0.05),
    (50_000, 100, 0.05),
    (200_000, 8, 0.02),
    (200_000, 20, 0.02),
    (200_000, 100, 0.02),
    (1_000_000, 8, 0.01),
    (1_000_000, 20, 0.01),
    (1_000_000, 100, 0.002),
]
SMOTECU_ROW_COUNTS = (2_000, 20_000, 200_000)
MAX_CLUSTER_CENTROIDS_ROWS = 20_000
NEIGHBOR_TABLES = [(rows, columns) for rows in (1_000, 10_000) for columns in (6, 36, 100)]

type Record = dict[str, Any]


def make_table(
    row_count: int, column_count: int, minority_fraction: float
) -> tuple[np.ndarray, np.ndarray]:
    return make_classification(
        row_count,
        column_count,
        n_informative=column_count // 2,
        n_redundant=0,
        weights=[1 - minority_fraction],
        flip_y=minority_fraction / 10,
        random_state=0,
    )


def time_call(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """Return the minimum time of as many calls as fit in a second, and the call's result."""
    durations: list[float] = []
    while sum(durations) < 1:
        start_time = perf_counter()
        result = function(*arguments)
        durations.append(perf_counter() - start_time)
    return min(durations), result


def make_record(study: str, X: np.ndarray, seconds: float, baseline_seconds: float) -> Record:
    return {
        "study": study,
        "rows": len(X),
        "columns": X.shape[1],
        "seconds": seconds,
        "baseline_seconds": baseline_seconds,
        "speedup": baseline_seconds / seconds,
    }


def measure_gi_smote(row_count: int, column_count: int, minority_fraction: float) -> Record:
    """The baseline is BorderlineSMOTE with the same number of neighbors."""
    X, y = make_table(row_count, column_count, minority_fraction)
    seconds, _ = time_call(GISMOTE(random_state=0).fit_resample, X, y)
    baseline = BorderlineSMOTE(m_neighbors=5, random_state=0)
    baseline_seconds, _ = time_call(baseline.fit_resample, X, y)
    study = "gi-smote large" if row_count >= LARGE_TABLES[0][0] else "gi-smote small"
    return make_record(study, X, seconds, baseline_seconds) | {"minority": minority_fraction}


def measure_smotecu(row_count: int) -> Record:
    """The baseline is ClusterCentroids followed by SMOTE, to the same class sizes."""
    X, y = make_table(row_count, 20, 0.05)
    seconds, resampled = time_call(SMOTECU(random_state=0).fit_resample, X, y)
    if row_count > MAX_CLUSTER_CENTROIDS_ROWS:
        return make_record("smotecu", X, seconds, np.nan) | {"minority": 0.05}
    undersampler = ClusterCentroids(sampling_strategy={0: len(X) // 2}, random_state=0)
    baseline = make_pipeline(undersampler, SMOTE(random_state=0))
    baseline_seconds, baseline_resampled = time_call(baseline.fit_resample, X, y)
    inertia, baseline_inertia = (
        find_nearest_neighbors(X_resampled[y_resampled == 0], X[y == 0], 1)[0].sum()
        for X_resampled, y_resampled in (resampled, baseline_resampled)
    )
    record = make_record("smotecu", X, seconds, baseline_seconds)
    return record | {"minority": 0.05, "inertia": inertia / baseline_inertia}


def measure_neighbor_search(row_count: int, column_count: int) -> Record:
    """The baseline is scikit-learn's NearestNeighbors. Both use one thread, as in a search."""
    X, _ = make_table(row_count, column_count, 0.1)
    with threadpool_limits(1):
        seconds, _ = time_call(find_nearest_neighbors, X, X, 5)
        baseline_seconds, _ = time_call(lambda: NearestNeighbors().fit(X).kneighbors(X, 5))
    return make_record("nearest", X, seconds, baseline_seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-rows", type=int, help="skip larger tables, and save nothing")
    max_rows = parser.parse_args().max_rows
    warnings.simplefilter("ignore", UserWarning)
    cases = [
        *((measure_gi_smote, shape) for shape in SMALL_TABLES + LARGE_TABLES),
        *((measure_smotecu, (row_count,)) for row_count in SMOTECU_ROW_COUNTS),
        *((measure_neighbor_search, shape) for shape in NEIGHBOR_TABLES),
    ]
    results = pd.DataFrame(
        measure(*shape) for measure, shape in cases if max_rows is None or shape[0] <= max_rows
    )
    if max_rows is None:
        results.to_csv(RESULTS / "sampler_speed.csv", index=False, float_format="%.4g")

    print(results.to_string(index=False, float_format="%.3g", na_rep=""), end="\n\n")
    for study, speedups in results.dropna(subset="speedup").groupby("study")["speedup"]:
        print(f"{study}: {geometric_mean(speedups):.1f}x as fast, at worst {min(speedups):.1f}x")
    seconds = results.loc[results["study"] == "smotecu", "seconds"].to_numpy()
    if len(seconds) > 1:
        growth = max(seconds[1:] / seconds[:-1])
        print(f"smotecu: ten times the rows take up to {growth:.1f}x the time")


if __name__ == "__main__":
    main()
