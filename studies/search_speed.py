"""The wall time of a default `tune` process, beside the hand-written search's.

Both use their default trial counts and samplers, and the same classifier. The hand-written search's
time is the lower of one job and two. Run it on an idle machine.
"""

import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import pandas as pd
from processes import build_tune_command, measure_command
from public_tables import build_parser, iter_tables, publish_results

TABLES = ["yeast1", "abalone", "spambase", "satimage", "mammography"]
RECIPE_PATH = Path(__file__).with_name("recipe.py")


def measure_searches(table_path, classifier):
    options = ["--classifier", classifier]
    tune = measure_command(*build_tune_command(table_path, "--no-report", *options))
    recipe_command = [sys.executable, RECIPE_PATH, table_path, *options, "--jobs"]
    two_jobs = measure_command(*recipe_command, 2).seconds
    one_job = measure_command(*recipe_command, 1, timeout=two_jobs).seconds
    return {"tune": tune.seconds, "recipe": min(one_job, two_jobs)}


def main():
    parser = build_parser(__doc__, TABLES)
    parser.add_argument("--classifiers", nargs="+", default=["knn", "logreg"])
    arguments, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as directory:
        for name, table in iter_tables(arguments, TABLES):
            table.to_csv(path := Path(directory, f"{name}.csv"), index=False)
            for classifier in arguments.classifiers:
                seconds = measure_searches(path, classifier)
                rows.append({"table": name, "classifier": classifier} | seconds)
                print(rows[-1], flush=True)
    results = pd.DataFrame(rows)
    publish_results(results, "search_speed", arguments)
    print(f"Speedup: {geometric_mean(results['recipe'] / results['tune']):.1f}")


if __name__ == "__main__":
    main()
