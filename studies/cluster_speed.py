"""Time one search on two single-core Dask workers, against the same search on one.

python studies/cluster_speed.py [--rows N] [--trials N] [--out FILE]
"""

import argparse
import os
import platform
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd
from distributed import Client, LocalCluster
from sklearn.datasets import make_classification

from resample_kit import SamplerSearchCV

RESULTS_PATH = Path(__file__).parent / "results" / "cluster_speed.csv"


def time_search(n_workers: int, row_count: int, n_trials: int) -> tuple[float, dict[str, Any]]:
    """Return the wall time of `fit`, including the transfer of the data, and its `result_`."""
    X, y = make_classification(row_count, 20, n_informative=10, weights=[0.9], random_state=0)
    with (
        LocalCluster(
            n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        # The workers of a long-running cluster have already imported the package.
        client.run(exec, "import resample_kit.search.evaluation_job")
        search = SamplerSearchCV("rf", ["gi-smote", "smote"], n_trials=n_trials, scheduler=client)
        start_time = perf_counter()
        search.fit(X, y)
        return perf_counter() - start_time, search.result_


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=800)
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--out", type=Path, default=RESULTS_PATH)
    arguments = parser.parse_args()

    seconds, results = zip(
        *(time_search(n_workers, arguments.rows, arguments.trials) for n_workers in (1, 2)),
        strict=True,
    )
    table = pd.DataFrame({"workers": [1, 2], "seconds": seconds}).assign(
        speed_up=lambda table: seconds[0] / table["seconds"],
        same_result=results[0] == results[1],
        rows=arguments.rows,
        trials=arguments.trials,
        cores=os.cpu_count(),
        machine=platform.machine(),
    )
    table.round(2).to_csv(arguments.out, index=False)
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
