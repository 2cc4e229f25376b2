"""`--classifier additive` against InterpretML's EBM without interactions, on the larger tables.

One stratified 70/30 split per table, one core, and each method's defaults. `additive` is the whole
search: 100 sampler trials, the cross-validation and the final fit. `additive-no-samplers` is the
same with `--sampler none`. EBM needs `pip install interpret-core`; to run it in another
environment, pass `--ebm-python PATH`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from statistics import geometric_mean

import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

SINGLE_THREADED = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
DATE_COLUMNS = ("date", "time_hour")
METHODS = ("additive", "additive-no-samplers", "ebm")


def prepare_for_ebm(X):
    """Return `X` with dates as numbers, plus the date parts that `additive` derives itself."""
    for name in X.columns.intersection(DATE_COLUMNS):
        dates = pd.to_datetime(X[name], utc=True).dt
        parts = {part: getattr(dates, part) for part in ("month", "day_of_week", "hour", "day")}
        X = X.assign(**{name: dates.as_unit("s").astype("int64")})
        X = X.assign(**{f"{name}_{part}": values for part, values in parts.items()})
    return X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), object))


def measure_method(method, path):
    """Return the test AUC of `method` on the table at `path`, and its CPU time."""
    table = pd.read_csv(path)
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    if method == "ebm":
        from interpret.glassbox import ExplainableBoostingClassifier

        X, model = prepare_for_ebm(X), ExplainableBoostingClassifier(interactions=0, n_jobs=1)
    else:
        from resample_kit import SamplerSearchCV

        samplers = None if method == "additive" else ["none"]
        # The test rows are drawn at random, so no group or time column applies.
        model = SamplerSearchCV("additive", samplers, n_jobs=1, group=False, time=False)
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.3, stratify=y, random_state=0
    )
    start_time = time.process_time()
    probabilities = model.fit(X_train, y_train).predict_proba(X_test)[:, 1]
    cpu_seconds = time.process_time() - start_time
    return {"auc": roc_auc_score(y_test, probabilities), "cpu_seconds": cpu_seconds}


def main():
    from public_tables import build_parser, publish_results
    from rdatasets_tables import SOURCES, fetch_table

    parser = build_parser(__doc__, list(SOURCES))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--ebm-python", default=sys.executable, metavar="PATH")
    arguments, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in arguments.only or SOURCES:
            path = Path(temporary_directory, f"{name}.csv")
            fetch_table(name, arguments.data).to_csv(path, index=False)
            for method in arguments.methods:
                python = arguments.ebm_python if method == "ebm" else sys.executable
                command = [python, __file__, "--measure", method, path]
                output = subprocess.check_output(command, env=os.environ | SINGLE_THREADED)
                rows.append({"table": name, "method": method} | json.loads(output.splitlines()[-1]))
                print(rows[-1], flush=True)
    results = pd.DataFrame(rows)
    publish_results(results, "additive", arguments)
    print(results.groupby("method").agg({"auc": "mean", "cpu_seconds": geometric_mean}).round(4))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:  # in a process of its own, which may be another environment
        warnings.simplefilter("ignore")
        print(json.dumps(measure_method(*sys.argv[2:])))
    else:
        main()
