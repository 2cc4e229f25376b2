"""Tables that are stored as a directory of parts."""

import pandas as pd
import pytest

from resample_kit.exceptions import InputError
from resample_kit.io.reading import read_batches, read_table
from resample_kit.schema.target import find_target

WRITERS = {
    "parquet": pd.DataFrame.to_parquet,
    "feather": pd.DataFrame.to_feather,
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "json": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


def write_parts(directory, suffix, frames_by_name):
    for name, frame in frames_by_name.items():
        (path := directory / f"{name}.{suffix}").parent.mkdir(exist_ok=True)
        WRITERS[suffix](pd.DataFrame(frame), path)
    (directory / "_SUCCESS").touch()
    (directory / ".part-0.crc").write_bytes(b"\0")


@pytest.mark.parametrize("suffix", WRITERS)
def test_partition_keys_come_first_and_are_not_the_target(tmp_path, suffix):
    part = {"x": [1.5, 2.5], "fraud": [0, 1]}
    keys = ["region=__HIVE_DEFAULT_PARTITION__", "region=a%2Fb"]
    write_parts(tmp_path, suffix, {f"{key}/part-0": part for key in keys})
    table = read_table(tmp_path)
    assert (list(table), find_target(table)) == (["region", "x", "fraud"], "fraud")
    assert table["region"].fillna("").tolist() == ["", "", "a/b", "a/b"]


@pytest.mark.parametrize("suffix", WRITERS)
def test_schemas_are_unified(tmp_path, suffix):
    first = {"widened": [1], "retyped": [7], "removed": [5], "fraud": [0]}
    second = {"fraud": [1], "retyped": ["a"], "widened": [2.5], "added": [3]}
    write_parts(tmp_path, suffix, {"part-0": first, "part-1": second})
    table = read_table(tmp_path)
    assert list(table) == ["widened", "retyped", "removed", "added", "fraud"]
    assert table.fillna(-1).values.tolist() == [[1, "7", 5, -1, 0], [2.5, "a", -1, 3, 1]]
    assert [list(batch) for batch in read_batches(tmp_path)] == [list(table)] * 2


def test_headerless_and_empty_csv_parts(tmp_path):
    for index, text in enumerate(["", "1,a,0\n2,b,1\n", "n/a,c,0\n"]):
        (tmp_path / f"part-{index}.csv").write_text(text)
    assert read_table(tmp_path)["column_2"].tolist() == ["a", "b", "c"]


def test_header_only_csv_part(tmp_path):
    for index, text in enumerate(["x,y\n", "x,y\n1,2\n", "x,y\n"]):
        (tmp_path / f"part-{index}.csv").write_text(text)
    assert read_table(tmp_path).values.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("_delta_log/0.json", "{}", "Delta Lake table, which is not supported"),
        ("metadata/v1.metadata.json", "{}", "Iceberg"),
        (".hoodie/hoodie.properties", "", "Hudi"),
        ("README.md", "Payments", "several formats.*README"),
        ("part-1.csv", "@relation r\n@attribute x real\n@data\n1\n", "ARFF"),
        ("part-1.csv", "p,q\n1,2\n", "different columns"),
    ],
)
def test_directory_that_is_not_one_plain_table_raises(tmp_path, name, content, message):
    write_parts(tmp_path, "csv", {"part-0": {"x": [1], "y": [0]}})
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path)
