"""The memory limit, read from mock cgroup files."""

import numpy as np
import pandas as pd
import pytest

from resample_kit.exceptions import InputError
from resample_kit.io import memory, reading
from resample_kit.io.reading import read_batches, read_table
from resample_kit.schema.inference import ColumnTypeInferrer
from resample_kit.schema.schema import Schema

PHYSICAL_MEMORY = 2**36
UNLIMITED_V1 = 9_223_372_036_854_771_712
V1_MEMBERSHIP = "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n0::/\n"


@pytest.fixture
def mock_cgroup(tmp_path, monkeypatch):
    """Return a function that writes the membership file and the limit files of a mock cgroup."""
    root = tmp_path / "cgroup"
    monkeypatch.setattr(memory, "CGROUP_ROOT", root)
    monkeypatch.setattr(memory, "CGROUP_MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(memory, "_get_physical_memory", lambda: PHYSICAL_MEMORY)

    def write_cgroup_files(membership, limits):
        if membership is not None:
            memory.CGROUP_MEMBERSHIP_FILE.write_text(membership)
        for relative_path, limit in limits.items():
            (root / relative_path).parent.mkdir(parents=True, exist_ok=True)
            (root / relative_path).write_text(f"{limit}\n")

    return write_cgroup_files


@pytest.mark.parametrize(
    ("membership", "limits", "expected_limit"),
    [
        ("0::/\n", {"memory.max": 1000}, 1000),
        ("0::/\n", {"memory.max": "max"}, PHYSICAL_MEMORY),
        ("0::/\n", {"memory.max": 2 * PHYSICAL_MEMORY}, PHYSICAL_MEMORY),
        ("0::/pod/app\n", {"pod/app/memory.max": 1000, "pod/memory.max": 2000}, 1000),
        ("0::/pod/app\n", {"pod/app/memory.max": "max", "pod/memory.max": 2000}, 2000),
        ("0::/pod/app\n", {"other_pod/memory.max": 1000}, PHYSICAL_MEMORY),
        (V1_MEMBERSHIP, {"memory/memory.limit_in_bytes": 1000}, 1000),
        (V1_MEMBERSHIP, {"memory/docker/abc/memory.limit_in_bytes": 1000}, 1000),
        (V1_MEMBERSHIP, {"memory/memory.limit_in_bytes": UNLIMITED_V1}, PHYSICAL_MEMORY),
        ("malformed\n", {}, PHYSICAL_MEMORY),
        (None, {}, PHYSICAL_MEMORY),
    ],
)
def test_memory_limit_is_minimum_of_cgroups_and_physical_memory(
    mock_cgroup, membership, limits, expected_limit
):
    mock_cgroup(membership, limits)
    assert memory.get_memory_limit() == expected_limit


def test_oversized_table_raises_before_any_column_is_parsed(mock_cgroup, monkeypatch, rng):
    X = rng.random((1000, 10))
    mock_cgroup("0::/\n", {"memory.max": 4 * X.nbytes})
    Schema.fit_transform(X)
    mock_cgroup("0::/\n", {"memory.max": 4 * X.nbytes - 1})
    monkeypatch.delattr(ColumnTypeInferrer, "fit_transform")
    with pytest.raises(InputError, match=r"1,000 rows by 10 columns .* this container has"):
        Schema.fit_transform(X)


def test_oversized_csv_raises_before_its_last_block_is_read(mock_cgroup, read_content, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_SIZE", 2000)
    mock_cgroup("0::/\n", {"memory.max": 50_000})
    with pytest.raises(InputError, match=r"Loading all of .* this container has .* tune, predict"):
        read_content("a,b\n" + "1,2\n" * 20_000 + "a,malformed,line\n")


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_oversized_file_can_be_read_only_in_batches(mock_cgroup, tmp_path, monkeypatch, name):
    monkeypatch.setattr(reading, "BLOCK_SIZE", 2000)
    monkeypatch.setattr("resample_kit.io.columnar.CELLS_PER_BATCH", 1000)
    frame, path = pd.DataFrame(np.ones((20_000, 2)), columns=["a", "b"]), tmp_path / name
    (frame.to_csv if name == "a.csv" else frame.to_parquet)(path, index=False)
    mock_cgroup("0::/\n", {"memory.max": 50_000})
    with pytest.raises(InputError, match="this container has"):
        read_table(path)
    assert sum(map(len, read_batches(path))) == len(frame)
