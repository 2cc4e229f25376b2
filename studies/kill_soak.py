"""Kill searches at random times, and check that each resumes to the uninterrupted result.

python studies/kill_soak.py [--kills N] [--trials N] [--ctrl-c]
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pandas as pd
from processes import CLI_COMMAND
from sklearn.datasets import make_classification

TUNE_OPTIONS = ["--folds", "3", "--jobs", "2", "--no-report"]
MAX_KILLS_PER_RUN = 5
EXIT_TIMEOUT_SECONDS = 120
CACHED_RESULTS = "outcomes/[!.]*"
COMPARED_FILES = ("result.json", "trials.csv", "held_out.csv")


def start_search(command: list[str], run_directory: Path) -> subprocess.Popen[str]:
    """Start `command`, and return once it has finished its imports and written setup.json."""
    previous_versions = list_file_versions(run_directory, "setup.json")
    process = subprocess.Popen(
        [*command, "--out", run_directory],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    while (
        list_file_versions(run_directory, "setup.json") == previous_versions
        and process.poll() is None
    ):
        time.sleep(0.002)
    return process


def wait_for_exit(process: subprocess.Popen[str]) -> None:
    """Exit if `process` failed. Its workers inherit stderr, so an orphan causes a timeout."""
    _, stderr = process.communicate(timeout=EXIT_TIMEOUT_SECONDS)
    if "Traceback" in stderr or process.returncode == 2:
        sys.exit(stderr)


def list_file_versions(directory: Path, pattern: str) -> set[tuple[str, int]]:
    return {(path.name, path.stat().st_mtime_ns) for path in directory.glob(pattern)}


def read_outputs(run_directory: Path, X: pd.DataFrame) -> list[bytes]:
    contents = [(run_directory / name).read_bytes() for name in COMPARED_FILES]
    return [*contents, joblib.load(run_directory / "model.joblib").predict_proba(X).tobytes()]


def run_soak_test(directory: Path, max_kills: int, n_trials: int, use_sigint: bool) -> None:
    matrix, y = make_classification(300, 6, weights=[0.85], random_state=0)
    X, table_path = pd.DataFrame(matrix).add_prefix("x"), directory / "table.csv"
    X.assign(label=y).to_csv(table_path, index=False)
    command = [*CLI_COMMAND, "tune", str(table_path), "--trials", str(n_trials), *TUNE_OPTIONS]

    process, start_time = start_search(command, directory / "reference"), time.monotonic()
    wait_for_exit(process)
    duration, expected = time.monotonic() - start_time, read_outputs(directory / "reference", X)

    rng, kill_count, run_count = np.random.default_rng(0), 0, 0
    while kill_count < max_kills:
        run_directory, cached_results = directory / f"run-{run_count}", set()
        for _ in range(min(MAX_KILLS_PER_RUN, max_kills - kill_count)):
            process = start_search(command, run_directory)
            time.sleep(rng.uniform(0, duration))
            if process.poll() is None:
                if use_sigint:
                    os.killpg(process.pid, signal.SIGINT)
                else:
                    process.kill()
                kill_count += 1
            wait_for_exit(process)
            cached_results |= list_file_versions(run_directory, CACHED_RESULTS)
        wait_for_exit(start_search(command, run_directory))
        if read_outputs(run_directory, X) != expected:
            sys.exit(f"After {kill_count} kills, the result differs from the uninterrupted one.")
        if recomputed := cached_results - list_file_versions(run_directory, CACHED_RESULTS):
            sys.exit(f"After {kill_count} kills, {len(recomputed)} cached trials were run again.")
        run_count += 1
    print(f"{kill_count} kills in {run_count} runs: identical results, and no trial was run again.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--ctrl-c", action="store_true", help="send SIGINT instead of SIGKILL")
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory:
        run_soak_test(Path(directory), arguments.kills, arguments.trials, arguments.ctrl_c)


if __name__ == "__main__":
    main()
