from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from resample_kit.exceptions import InputError
from resample_kit.io import writing
from resample_kit.io.reading import read_table
from resample_kit.io.writing import check_output_path, write_batches, write_table

TABLE = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})


@pytest.mark.parametrize(
    "name", ["o.csv", "o.tsv.gz", "o.csv.bz2", "o.csv.xz", "o.csv.zip", "new/o.parquet"]
)
def test_write_read_round_trip_is_exact(tmp_path, rng, name):
    text = ["=1+1", "'=x", "@a", "-5 kg", "+ve", "-", "it's", 'a,"b"\nc', "007", "NA"]
    table = pd.DataFrame({"=text": text, "n": pd.array([None, *range(9)])})
    table["x"] = rng.normal(size=10) * 10.0 ** np.arange(-9, 31, 4)
    write_table(table, tmp_path / name)
    pd.testing.assert_frame_equal(read_table(tmp_path / name), table, check_exact=True)


@pytest.mark.parametrize(("name", "separator"), [("o.csv", ","), ("o.tsv", "\t")])
def test_delimited_output_matches_pandas(tmp_path, rng, monkeypatch, name, separator):
    monkeypatch.setattr(writing, "CELLS_PER_BATCH", 30)
    choices = {
        "a,b": pd.Series(["null", 'a "b"', "c,d", "e\tf", "g\nh", None]),
        "floats": pd.Series([0.1, -2.0, 1 / 3, np.nan]),
        "float32": pd.Series([0.1, np.nan], dtype="float32"),
        "infinite": pd.Series([1.5, -np.inf, np.nan]),
        "integers": pd.Series([-3, 2**62]),
        "nullable": pd.Series([7, None], dtype="Int64"),
        "booleans": pd.Series([True, False]),
        "categories": pd.Series(["x", None], dtype="category"),
        "dates": pd.Series(["2024-02-01", None], dtype="datetime64[s]"),
        "timestamps": pd.Series(["2024-02-01 00:00", "2024-02-01 08:30"], dtype="datetime64[s]"),
    }
    table = pd.DataFrame(
        {
            name: cells.array.take(rng.integers(len(cells), size=40))
            for name, cells in choices.items()
        }
    )
    write_table(table, tmp_path / name)
    expected = table.to_csv(sep=separator, index=False, lineterminator="\n")
    assert (tmp_path / name).read_text() == expected


def test_strings_are_preserved_and_formulas_escaped(read_content, tmp_path):
    text = "n,ok,day,x,note\n+1,TRUE,1/2/24,-0.10,=A1\n,false,13/2/24,2.5,-3\n"
    write_table(read_content(text, as_typed=True), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == text.replace("=", "'=")


def test_invalid_output_paths_raise(tmp_path):
    (source := tmp_path / "in.csv").write_text("a\n1\n", encoding="utf-8")
    (link := tmp_path / "link.csv").hardlink_to(source)
    with pytest.raises(InputError, match="never overwritten"):
        write_table(TABLE, link, inputs=[source])
    for path in (tmp_path, tmp_path / "out.xlsx", source / "out.csv"):
        with pytest.raises(InputError):
            check_output_path(path)


def test_failed_write_keeps_existing_file(tmp_path, monkeypatch):
    def raise_disk_full(column, separator):  # called after the header is written
        raise OSError("disk full")

    (path := tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr(writing, "_format_cells", raise_disk_full)
    with pytest.raises(InputError, match="disk full"):
        write_table(TABLE, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_symlink_and_file_mode_are_preserved(tmp_path):
    (tmp_path / "other_directory").mkdir()
    (target := tmp_path / "other_directory" / "target.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(target)

    def iter_frames():
        yield TABLE
        assert {file.stat().st_mode & 0o777 for file in target.parent.iterdir()} == {0o600}

    write_batches(iter_frames(), link)
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("a,b\n1,x\n2,y\n", 0o600)


@pytest.mark.parametrize("name", ["o.csv", "o.parquet"])
def test_write_batches_is_atomic(tmp_path, name):
    first_batch = pd.DataFrame({"n": [1], "nullable": [None], "sum": [Decimal("1.5")]})
    second_batch = pd.DataFrame(
        {"n": pd.array([None], "Int64"), "nullable": ["x"], "sum": [Decimal("91.5")]}
    )
    write_batches(iter([first_batch, second_batch]), tmp_path / name)

    def iter_failing_frames():
        yield second_batch
        raise InputError("invalid row")

    with pytest.raises(InputError, match="invalid row"):
        write_batches(iter_failing_frames(), tmp_path / name)
    [file] = tmp_path.iterdir()
    assert read_table(file).astype(object).fillna(0).values.tolist() == [
        [1, 0, 1.5],
        [0, "x", 91.5],
    ]


def test_missing_value_in_single_column_is_written_as_row(tmp_path):
    write_table(pd.DataFrame({"a": [1.5, None, 2.0]}), tmp_path / "o.csv")
    assert len(pd.read_csv(tmp_path / "o.csv")) == 3
