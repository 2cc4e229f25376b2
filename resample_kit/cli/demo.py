"""`resample-kit demo`"""

from pathlib import Path

import click
lazy import numpy as np
lazy import pandas as pd

from resample_kit.cli.evaluate import evaluate
from resample_kit.cli.predict import predict
from resample_kit.cli.terminal import make_console, make_table
from resample_kit.cli.tune import tune
lazy from resample_kit.io.reading import read_table
lazy from resample_kit.io.writing import write_table

DATA_DIRECTORY = Path("resample-kit-demo")
TRAINING_PATH = DATA_DIRECTORY / "machines.csv"
UNLABELED_PATH = DATA_DIRECTORY / "running.csv"
EVALUATION_PATH = DATA_DIRECTORY / "next-month.csv"
PREDICTIONS_PATH = DATA_DIRECTORY / "inspect.csv"
RUN_DIRECTORY = Path("runs", "machines-demo")


@click.command()
def demo() -> None:
    """Run tune, predict and evaluate on synthetic machine faults."""
    evaluation_table = _make_machine_table(seed=1, row_count=800, temperature_shift=4)
    tables = {
        TRAINING_PATH: _make_machine_table(),
        UNLABELED_PATH: evaluation_table.drop(columns="status"),
        EVALUATION_PATH: evaluation_table,
    }
    for path, table in tables.items():
        if not path.exists():  # the user may have edited an existing file
            write_table(table, path)

    _run_command(tune, TRAINING_PATH, "--recall", 0.9, "--out", RUN_DIRECTORY, "--overwrite")
    predict_options = ["-o", PREDICTIONS_PATH, "--top", 50, "--keep", "line", "--reasons", 2]
    _run_command(predict, RUN_DIRECTORY, UNLABELED_PATH, *predict_options)
    columns = ["machine_id", "probability_fault", "reason_1", "reason_2"]
    top_rows = read_table(PREDICTIONS_PATH).head(5)[columns]
    make_console().print(make_table(columns, top_rows.round(3).to_numpy()))
    _run_command(evaluate, RUN_DIRECTORY, EVALUATION_PATH, "--by", "line")


def _run_command(command: click.Command, *values: object) -> None:
    arguments = [str(value) for value in values]
    click.echo(f"\nRunning: resample-kit {command.name} {' '.join(arguments)}", err=True)
    with command.make_context(command.name, arguments) as context:
        command.invoke(context)


def _make_machine_table(
    seed: int = 0, row_count: int = 1200, temperature_shift: float = 0
) -> pd.DataFrame:
    """Return a table with an ID, categories and missing values, in which faults are the minority.

    The probability of a fault increases with temperature, vibration and load.
    """
    rng = np.random.default_rng(seed)
    line = rng.choice(["press", "lathe", "mill"], row_count)
    hours = rng.integers(0, 9000, row_count)
    load = rng.normal(60, 15, row_count)
    temperature = 40 + temperature_shift + 0.4 * load + rng.normal(0, 6, row_count)
    vibration = rng.lognormal(0.4 + hours / 15_000, 0.35)
    is_serviced = rng.random(row_count) < 0.6
    fault_score = np.maximum((temperature - 80) / 3, (vibration - 4.2) * 2.5)
    fault_score += (line == "press") * (load - 60) / 12 - is_serviced
    return pd.DataFrame(
        {
            "machine_id": [f"M{seed}{index:04}" for index in range(row_count)],
            "line": line,
            "hours": hours,
            "load": load.round(1),
            "temperature": temperature.round(1),
            "vibration": np.where(rng.random(row_count) < 0.04, np.nan, vibration.round(2)),
            "serviced": np.where(is_serviced, "yes", "no"),
            "status": np.where(fault_score + rng.logistic(0, 0.6, row_count) > 0, "fault", "ok"),
        }
    )
