"""Time the reading and writing of a large mixed CSV file, compared with pandas.

Each library runs in its own process, and writes the table that it has read. A time is the median
of three runs, without imports. Run it on a quiet machine.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

RESULTS_PATH = Path(__file__).parent / "results" / "table_speed.csv"
REPEAT_COUNT = 3

IMPORTS = {
    "pandas": "from pandas import read_csv as read_table\n"
    "def write_table(table, path): table.to_csv(path, index=False)",
    "resample-kit": "from resample_kit.io.reading import read_table\n"
    "from resample_kit.io.writing import write_table",
}
TIMING_SCRIPT = """
import json, sys, time
start_time = time.perf_counter()
table = read_table(sys.argv[1])
read_time = time.perf_counter()
write_table(table, sys.argv[2])
print(json.dumps({"read": read_time - start_time, "write": time.perf_counter() - read_time}))
"""


def make_mixed_table(row_count: int) -> pd.DataFrame:
    """Return 20 columns: an id, floats, integers, Booleans, categories, a date and the target."""
    rng = np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=1500).strftime("%Y-%m-%d")
    table = pd.DataFrame(
        {"customer": [f"C{number:07}" for number in rng.permutation(row_count)]}
        | {f"amount_{index}": rng.normal(100, 30, row_count).round(4) for index in range(8)}
        | {f"count_{index}": rng.poisson(5 * 10**index, row_count) for index in range(3)}
        | {"active": rng.random(row_count) < 0.5, "member": rng.integers(0, 2, row_count)}
        | {
            f"type_{size}": rng.choice([f"value {index}" for index in range(size)], row_count)
            for size in (3, 5, 12, 1000)
        }
        | {"joined": rng.choice(days, row_count)}
        | {"label": np.where(rng.random(row_count) < 0.05, "y", "n")}
    )
    for name in ("amount_0", "amount_1", "type_5"):
        table[name] = table[name].mask(rng.random(row_count) < 0.05)
    return table


def measure_seconds(library: str, path: Path) -> pd.Series:
    script = IMPORTS[library] + TIMING_SCRIPT
    command = [sys.executable, "-P", "-c", script, path, path.with_stem(library)]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(REPEAT_COUNT)]
    return pd.DataFrame(runs).median()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--out", type=Path, default=RESULTS_PATH)
    arguments = parser.parse_args()

    with TemporaryDirectory() as directory:
        make_mixed_table(arguments.rows).to_csv(path := Path(directory, "mixed.csv"), index=False)
        times = [{"library": library, **measure_seconds(library, path)} for library in IMPORTS]
    table = pd.DataFrame(times).round(3)
    table = table.assign(
        rows=arguments.rows, pandas=pd.__version__, machine=platform.machine(), cores=os.cpu_count()
    )
    table.to_csv(arguments.out, index=False)
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
