import json
import multiprocessing
import os
import shutil
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from resample_kit.cli import cli

TEST_DIRECTORY = Path(__file__).parent
PROCESS_TIMEOUT = 60  # seconds
# A fork server has imported the package already, which saves each process several seconds.
PROCESS_CONTEXT = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
PROCESS_CONTEXT.set_forkserver_preload(["resample_kit.cli", "resample_kit.search_cv.estimator"])
DEFAULT_OPTIONS = {
    "sampler": ["gi-smote", "smote"],
    "classifier": "knn",
    "trials": 16,
    "folds": 3,
    "in_flight": 4,
    "jobs": 1,
}


@dataclass
class Run:
    """A `resample-kit tune` command. Keyword arguments override its `DEFAULT_OPTIONS`."""

    data_path: Path
    directory: Path

    def make_arguments(self, *flags, **options):
        arguments = ["tune", self.data_path, "--out", self.directory, *flags]
        arguments += [] if options.pop("report", False) else ["--no-report"]
        for name, values in (DEFAULT_OPTIONS | options).items():
            for value in values if isinstance(values, list) else [values]:
                arguments += [f"--{name.replace('_', '-')}", value]
        return [str(argument) for argument in arguments]

    def tune(self, *flags, exit_code=0, **options):
        """Run the command in this process, and return its output on one line."""
        arguments = self.make_arguments(*flags, **options)
        invocation = CliRunner().invoke(cli, arguments, catch_exceptions=False)
        assert invocation.exit_code == exit_code, invocation.output
        return " ".join(invocation.output.split())

    def launch(self, *flags, fault="", script=None, **options):
        """Run the command in a subprocess, and return its exit code and its output.

        Workers inherit its pipe, so this returns only after all of them have exited. See
        fault_injection.py for the syntax of `fault`.
        """
        reader, writer = PROCESS_CONTEXT.Pipe(duplex=False)
        process = PROCESS_CONTEXT.Process(
            target=import_module("fault_injection").run_command,
            args=(writer, self.make_arguments(*flags, **options), fault, script),
        )
        process.start()
        writer.close()
        output = b""
        try:
            while (is_ready := reader.poll(PROCESS_TIMEOUT)) and (
                chunk := os.read(reader.fileno(), 2**16)
            ):
                output += chunk
            assert is_ready, f"The process timed out, after {output}"
            process.join()
        finally:
            reader.close()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        assert b"Traceback" not in output, output.decode()
        return process.exitcode, output.decode()

    def read_data(self):
        X = pd.read_csv(self.data_path)
        return X, X.pop("label")

    @property
    def result(self):
        return json.loads((self.directory / "result.json").read_text())

    @property
    def trials(self):
        return pd.read_csv(self.directory / "trials.csv")

    def read_exports(self):
        """Return the observable behavior of the exports, in a form that compares exactly."""
        X, y = self.read_data()
        X_resampled, y_resampled = joblib.load(self.directory / "sampler.joblib").fit_resample(X, y)
        return {
            "result": self.result,
            "trials": self.trials.to_csv(),
            "held_out": (self.directory / "held_out.csv").read_text(),
            "resampled": X_resampled.assign(label=y_resampled).to_csv(),
            "probabilities": joblib.load(self.directory / "model.joblib").predict_proba(X).tolist(),
        }

    def get_file_stamps(self, pattern="outcomes/[!.]*"):
        """Return the inode and modification time by file name: by default, of the cached trials."""
        stats = {path.name: path.stat() for path in self.directory.glob(pattern)}
        return {name: (stat.st_ino, stat.st_mtime_ns) for name, stat in stats.items()}


@pytest.fixture(scope="session")
def data_path(tmp_path_factory):
    rng = np.random.default_rng(0)
    is_minority = np.arange(150) % 5 == 0
    table = pd.DataFrame(
        {
            "width": (rng.normal(size=150) + is_minority).round(3),
            "height": (rng.normal(size=150) - is_minority).round(3),
            "color": rng.choice(["red", "green", "blue"], 150),
            "label": np.where(is_minority, "yes", "no"),
        }
    )
    path = tmp_path_factory.mktemp("data") / "table.csv"
    table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def reference_run(data_path, tmp_path_factory):
    """An uninterrupted run, which tests must not modify."""
    run = Run(data_path, tmp_path_factory.mktemp("reference"))
    run.tune()
    return run


@pytest.fixture
def run(data_path, tmp_path, monkeypatch):
    """The same command, with a directory that does not exist yet."""
    monkeypatch.syspath_prepend(TEST_DIRECTORY)  # for the fault injection and the faulty samplers
    return Run(data_path, tmp_path / "run")


@pytest.fixture
def finished_run(run, reference_run):
    shutil.copytree(reference_run.directory, run.directory)
    return run


@pytest.fixture
def second_run(run, tmp_path):
    """The same command with another directory, for comparison."""
    return Run(run.data_path, tmp_path / "second")
