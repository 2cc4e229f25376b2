"""How the cost of a default `tune` changes with the number of columns, and with a second core.

The tables are synthetic, with 10 informative columns. Run it on an idle machine with two cores.
"""

import os
import tempfile
from pathlib import Path

import pandas as pd
from processes import build_tune_command, measure_command
from public_tables import build_parser, publish_results
from sklearn.datasets import make_classification

# Rows, columns, minority fraction and jobs.
CASES = {
    "500-columns": (2_000, 500, 0.1, 1),
    "5000-columns": (2_000, 5_000, 0.1, 1),
    "one-core": (100_000, 20, 0.05, 1),
    "two-cores": (100_000, 20, 0.05, 2),
    "large-minority": (100_000, 20, 0.22, 1),
}


def write_table(path, row_count, column_count, minority_fraction):
    X, y = make_classification(
        row_count, column_count, n_informative=10, weights=[1 - minority_fraction], random_state=0
    )
    pd.DataFrame(X).add_prefix("x").assign(target=y).to_parquet(path)


def measure_case(name, directory):
    *shape, n_jobs = CASES[name]
    write_table(path := Path(directory, "table.parquet"), *shape)
    # The affinity is inherited, and limits threads as well as worker processes.
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:n_jobs])
    usage = measure_command(*build_tune_command(path, "--jobs", n_jobs), track_memory=True)
    os.sched_setaffinity(0, cores)
    return {"case": name} | vars(usage)


def main():
    arguments = build_parser(__doc__, list(CASES)).parse_args()
    with tempfile.TemporaryDirectory() as directory:
        rows = [measure_case(name, directory) for name in arguments.only or CASES]
    publish_results(pd.DataFrame(rows), "width_and_cores", arguments)


if __name__ == "__main__":
    main()
