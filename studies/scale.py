"""Time and memory by the size of a generated table, by its classes, and by the number of cores.

Each part writes the file of its name under studies/results. Run it on a quiet Linux machine.
"""

import json
import shutil
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from timeit import repeat

import numpy as np
import pandas as pd
from processes import CLI_COMMAND, build_tune_command, measure_command
from public_tables import build_parser, save_results
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, roc_auc_score
from threadpoolctl import threadpool_limits

import resample_kit
from resample_kit.classifiers.boosting import BoostedTrees
from resample_kit.io.writing import write_batches

SHOP_COUNT = 200
LARGE_FILE_FRAUD_RATE = 0.002
LARGE_FILE_BATCH_COUNT = 50
DISK_BYTES_PER_ROW = 60  # of the large file, its first tenth and its predictions


def make_payments(row_count, seed, fraud_rate=0.01):
    """Return 20 mixed columns and a label whose many weak interactions need many minority rows."""
    effect_rng, rng = np.random.default_rng(0), np.random.default_rng(seed)
    numbers = rng.normal(size=(row_count, 12)).astype(np.float32)
    counts, categories = rng.poisson(3, (row_count, 3)), rng.integers(6, size=(row_count, 3))
    shop, hour = rng.integers(SHOP_COUNT, size=row_count), rng.integers(24 * 365, size=row_count)
    log_odds = effect_rng.normal(0, 0.6, SHOP_COUNT)[shop] + 0.8 * (hour % 24 < 4)
    log_odds += 0.15 * counts[:, 0]
    for first, second in effect_rng.integers(12, size=(16, 2)):
        coefficient, threshold = effect_rng.normal(0, 0.9), effect_rng.normal()
        log_odds += coefficient * (numbers[:, first] > threshold) * np.tanh(2 * numbers[:, second])
    log_odds += effect_rng.normal(0, 0.5, (6, 6))[categories[:, 0], categories[:, 1]]
    log_odds += rng.logistic(size=row_count)
    numbers[rng.random(row_count) < 0.05, 0] = np.nan
    table = pd.DataFrame(numbers.astype(float).round(3)).add_prefix("amount_")
    for index in range(3):
        table[f"count_{index}"] = counts[:, index]
        table[f"type_{index}"] = pd.Categorical.from_codes(categories[:, index], list("abcdef"))
    table["shop"] = pd.Categorical.from_codes(shop, [f"shop-{n}" for n in range(SHOP_COUNT)])
    table["when"] = np.datetime64("2025-01-01T00", "s") + hour * np.timedelta64(1, "h")
    return table.assign(fraud=(log_odds > np.quantile(log_odds, 1 - fraud_rate)).astype(int))


def predict_with_default_boosting(table, test_table):
    def make_features(rows):
        return rows.drop(columns="fraud").assign(when=rows["when"].dt.hour)

    model = HistGradientBoostingClassifier(random_state=0).fit(make_features(table), table["fraud"])
    return model.predict_proba(make_features(test_table))[:, 1]


def measure_large_tables(directory, arguments):
    test_table = make_payments(300_000, seed=1)
    for row_count in arguments.rows:
        table, path = make_payments(row_count, seed=2), directory / "payments.csv"
        table.to_csv(path, index=False)
        probabilities = {"boosting": predict_with_default_boosting(table, test_table)}
        del table
        usage = measure_command(*build_tune_command(path), track_memory=True)
        model = resample_kit.load(directory / "run")
        probabilities["our"] = model.predict_proba(test_table)[:, 1]
        row = {"rows": row_count, "tune": usage.seconds, "tune GB": usage.gigabytes}
        row["model MB"] = (directory / "run" / "model.joblib").stat().st_size / 1e6
        for name, scores in probabilities.items():
            row[f"{name} AUC"] = roc_auc_score(test_table["fraud"], scores)
            row[f"{name} AP"] = average_precision_score(test_table["fraud"], scores)
        yield row


def measure_large_file(directory, arguments):
    """Tune on a Parquet file and on its first tenth, then predict and evaluate the whole file."""
    required_bytes = arguments.file_rows * DISK_BYTES_PER_ROW
    if shutil.disk_usage(directory).free < required_bytes:
        raise SystemExit(f"{directory} needs {required_bytes / 1e9:.1f} GB free. Set TMPDIR.")
    batch_size, run = arguments.file_rows // LARGE_FILE_BATCH_COUNT, directory / "run"
    make_batch = partial(make_payments, batch_size, fraud_rate=LARGE_FILE_FRAUD_RATE)
    test_table = make_payments(min(arguments.file_rows // 10, 1_000_000), 0, LARGE_FILE_FRAUD_RATE)
    path = directory / "payments.parquet"

    def measure(name, row_count, *command):
        usage = measure_command(*command, track_memory=True)
        row = {"command": name, "rows": row_count, "seconds": usage.seconds}
        return row | {"CPU seconds": usage.cpu_seconds, "GB": usage.gigabytes}

    for batch_count in (LARGE_FILE_BATCH_COUNT // 10, LARGE_FILE_BATCH_COUNT):
        write_batches(map(make_batch, range(1, batch_count + 1)), path)
        command = build_tune_command(path, *arguments.tune_options.split())
        row = measure("tune", batch_count * batch_size, *command)
        probabilities = resample_kit.load(run).predict_proba(test_table)[:, 1]
        result = json.loads((run / "result.json").read_text(encoding="utf-8"))
        yield row | {
            "rows fitted": result["data"]["rows_fitted"],
            "estimated AUC": result["probabilities"]["roc-auc"]["estimate"],
            "AUC": roc_auc_score(test_table["fraud"], probabilities),
            "AP": average_precision_score(test_table["fraud"], probabilities),
            "predicted / observed rate": probabilities.mean() / test_table["fraud"].mean(),
        }
    if not arguments.tune_only:
        for name, options in {"predict": ["-o", directory / "out.parquet"], "evaluate": []}.items():
            yield measure(name, row["rows"], *CLI_COMMAND, name, run, path, *options)


def measure_commands(directory, arguments):
    for row_count in (3_000, 300_000):
        yield from measure_commands_on_table(row_count, directory)


def measure_commands_on_table(row_count, directory):
    """Time each command as a process, and its Python call after the imports."""
    path, run, output = directory / "payments.csv", directory / "run", directory / "out.csv"
    make_payments(row_count, seed=3).to_csv(path, index=False)
    X = resample_kit.read_table(path)
    y, search = X.pop("fraud"), resample_kit.SamplerSearchCV()
    calls = {
        "tune": (build_tune_command(path)[len(CLI_COMMAND) + 1 :], lambda: search.fit(X, y)),
        "predict": ([run, path, "-o", output], lambda: search.predict(X)),
        "predict --top 1000 --reasons 3": (
            [run, path, "-o", output],
            lambda: search.model_.reasons(X[:1000], 3),
        ),
        "evaluate": ([run, path], lambda: search.model_.evaluate(X, y)),
        "decide --recall 0.9": ([run], lambda: search.model_.with_rule(recall=0.9)),
        "resample": ([path, "--with", run, "-o", output], lambda: search.fit_resample(X, y)),
        "plot": ([path, "-o", directory / "out.png"], lambda: resample_kit.plot_samplers(X, y)),
    }
    for command, (command_arguments, call) in calls.items():
        usage = measure_command(
            *CLI_COMMAND, *command.split(), *command_arguments, track_memory=row_count > 10_000
        )
        start_time = time.perf_counter()
        call()
        yield {
            "rows": row_count,
            "command": command,
            "seconds": usage.seconds,
            "GB": usage.gigabytes or None,
            "python": time.perf_counter() - start_time,
        }


def measure_classes_and_cores(directory, arguments):
    rng, path = np.random.default_rng(0), directory / "table.csv"
    labels = np.append(np.repeat(np.arange(1, 100), 20), np.zeros(18_020, dtype=int))
    X = rng.normal(size=(len(labels), 10)) + rng.normal(size=(100, 10))[labels]

    def time_tuning(*options):
        return measure_command(*build_tune_command(path, *options)).seconds

    for case, y in (("2 classes", labels > 0), ("100 classes", labels)):
        table = pd.DataFrame(X.round(4)).add_prefix("x").assign(target=y.astype(int))
        table.sample(frac=1, random_state=0).to_csv(path, index=False)
        yield {"case": case, "seconds": time_tuning()}
    make_payments(100_000, seed=4).to_csv(path, index=False)
    for job_count in (1, 2):
        yield {"case": f"{job_count} core(s)", "seconds": time_tuning("--jobs", job_count)}
    # Independent processes give the upper bound on this machine's speedup.
    with ThreadPoolExecutor(2) as pool:
        times = pool.map(lambda name: time_tuning("--jobs", 1, "--out", directory / name), "ab")
        yield {"case": "two runs of 1 core at once", "seconds": max(times)}


def measure_boosting(directory, arguments):
    """Time the same 100 trees in LightGBM and in scikit-learn, on one thread."""
    classifiers = {
        "lightgbm": BoostedTrees(rounds=100, max_features=1.0, majority=None),
        "scikit-learn": HistGradientBoostingClassifier(l2_regularization=10, early_stopping=False),
    }
    for row_count in (1_000, 20_000):
        X, y = make_classification(row_count, 20, n_informative=10, weights=[0.9], random_state=0)
        for library, classifier in classifiers.items():
            with threadpool_limits(1):
                fit_time = min(repeat(partial(classifier.fit, X, y), number=1, repeat=3))
                row_time = min(
                    repeat(partial(classifier.predict_proba, X[:1]), number=1, repeat=20)
                )
            yield {
                "rows": row_count,
                "library": library,
                "fit ms": 1000 * fit_time,
                "row ms": 1000 * row_time,
            }


PARTS = {
    "large_tables": measure_large_tables,
    "large_file": measure_large_file,
    "commands": measure_commands,
    "classes_and_cores": measure_classes_and_cores,
    "boosting": measure_boosting,
}


def main():
    parser = build_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--rows", nargs="+", type=int, default=[500_000, 5_000_000])
    parser.add_argument("--no-save", action="store_true", help="only print the results")
    group = parser.add_argument_group("large_file")
    group.add_argument("--file-rows", type=int, default=50_000_000)
    group.add_argument("--tune-options", default="", metavar="TEXT", help="passed to tune")
    group.add_argument("--tune-only", action="store_true", help="skip predict and evaluate")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.parts:
        rows = []
        with tempfile.TemporaryDirectory() as directory:
            for row in PARTS[name](Path(directory), arguments):
                print(row, flush=True)
                rows.append(row)
        if not arguments.no_save:
            save_results(pd.DataFrame(rows), name)


if __name__ == "__main__":
    main()
