"""Formats that declare column types: ARFF, KEEL, workbooks, Parquet, Feather, Stata, SAS, SPSS."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest

from resample_kit.exceptions import InputError
from resample_kit.io.reading import read_table
from resample_kit.resampling.table_sampler import TableSampler
from resample_kit.samplers.gi_smote import GISMOTE
from resample_kit.schema.labels import encode_labels
from resample_kit.schema.schema import Schema
from resample_kit.schema.target import find_target


def make_arff(declaration, rows, extra_declarations=""):
    header = f"@relation r\n@attribute a {declaration}\n@attribute class {{no,yes}} % the target\n"
    return f"{header}{extra_declarations}@data\n" + "\n".join(rows)


def parse_first_column(frame):
    _, table = Schema.fit_transform(frame)
    return table.values[:, 0]


@pytest.mark.parametrize(
    "line", ["{},{} % checked", "{} {}", "{}\t{}", "{}, '{}'", "{},{},{{5}}", "{} {} {{0.5}} %"]
)
def test_arff_row_syntax_variants(read_content, line):
    rows = [line.format(*row) for row in [(1.5, "no"), ("?", "yes"), (-2, "no")]]
    table = read_content(make_arff("numeric", rows), "a.arff")
    np.testing.assert_array_equal(table["a"], [1.5, np.nan, -2])
    assert table["class"].tolist() == ["no", "yes", "no"]
    assert bool(table.attrs["notices"]) == ("{{" in line)


@pytest.mark.parametrize(
    "categories",
    [["AA", "Aa", "aa"], ["'-'", "missing", "'?'"], ["1.1", "1.10", "2"], ["'5%'", "'a, b'", "c"]],
)
def test_declared_categories_are_literal(read_content, categories):
    rows = [f"{category},no" for category in [*categories, "?"]]
    codes = parse_first_column(
        read_content(make_arff(f"{{{','.join(categories)}}}", rows), "a.arff")
    )
    assert sorted(codes[:3]) == [0, 1, 2]
    assert np.isnan(codes[3])


def test_undeclared_value_raises(read_content):
    assert read_content(make_arff("{1,2}", ["1.0,No"]), "a.arff").values.tolist() == [[1, "no"]]
    with pytest.raises(InputError, match=r"'class'.*'maybe' is not among"):
        read_content(make_arff("real", ["1,maybe"]), "a.arff")
    with pytest.raises(InputError, match=r"'a'.*not as declared"):
        read_content(make_arff("date yyyy-MM-dd", ["soon,no"]), "a.arff")


@pytest.mark.parametrize(
    ("pattern", "cell", "expected_timestamp"),
    [
        ('"yy/MM/dd"', "21/01/08", "2021-01-08"),
        ("dd/MM/yy", "08/01/55", "1955-01-08"),
        ('"MM/dd/yyyy HH:mm"', '"01/08/2021 13:30"', "2021-01-08 13:30"),
        ("\"yyyy-MM-dd'T'HH\"", "2021-01-08T13", "2021-01-08 13:00"),
        ("", "2021-01-08T13:30:05", "2021-01-08 13:30:05"),
    ],
)
def test_declared_date_patterns(read_content, pattern, cell, expected_timestamp):
    table = read_content(make_arff(f"date {pattern}", [f"{cell},no", "?,yes"]), "a.arff")
    assert table["a"].tolist() == [pd.Timestamp(expected_timestamp), pd.NaT]


def test_keel_excludes_undeclared_inputs(read_content):
    extra_declarations = "@attribute leak real [0, 1]\n@inputs a\n@outputs class\n"
    table = read_content(make_arff("real", ["1, no, 0", "2, yes, 1"], extra_declarations), "a.dat")
    assert (list(table), find_target(table)) == (["a", "class"], "class")


def test_workbook_merged_cells_hidden_sheets_and_times(tmp_path):
    workbook = openpyxl.Workbook()
    rows = [["Visits"], ["patient", "time", "duration"], ["p1", time(9, 30), timedelta(hours=26)]]
    rows += [[None, time(10), timedelta(minutes=5)], [], ["p2", time(11), timedelta(0)]]
    for row in [[], *rows]:
        workbook.active.append([None, *row])
    workbook.active.merge_cells("B2:D2")
    workbook.active.merge_cells("B4:B5")
    hidden_sheet = workbook.create_sheet("old")
    hidden_sheet.sheet_state = "hidden"
    for row in range(20):
        hidden_sheet.append([row, row])
    workbook.save(path := tmp_path / "a.xlsx")

    table = read_table(path)
    assert table["patient"].tolist() == ["p1", "p1", "p2"]
    _, parsed_table = Schema.fit_transform(table)
    seconds = parsed_table.values[:, 1:]
    assert seconds.tolist() == [[34_200, 93_600], [36_000, 300], [39_600, 0]]
    assert read_table(path, in_place=True)["time"].isna().tolist() == [False, False, True, False]
    assert len(read_table(path, sheet="old", header=False)) == 20


def test_parquet_index_and_partition_variants(tmp_path):
    table = pd.DataFrame({"id": [0, 3, 6], "n": pd.array([2**60 + 1, None, 1]), "y": list("aab")})
    frames_by_name = {
        "plain.parquet": table,
        "index.parquet": table.set_index("id"),
        "both.parquet": table.set_index("id", drop=False),
        "range.parquet": table.drop(columns="id").set_axis(pd.RangeIndex(0, 9, 3, name="id")),
        "range and column.parquet": table.set_axis(pd.RangeIndex(0, 9, 3, name="id")),
        "unnamed.pq": table.set_axis([7, 2, 5]),
        "inside.parquet.gzip": table,
    }
    for name, frame in frames_by_name.items():
        frame.to_parquet(tmp_path / name)
        pd.testing.assert_frame_equal(read_table(tmp_path / name), table)
    table.to_parquet(tmp_path / "partitioned", partition_cols=["y"])
    (tmp_path / "partitioned" / "_SUCCESS").touch()
    pd.testing.assert_frame_equal(read_table(tmp_path / "partitioned"), table)
    table.set_axis([0, 1, 2], axis=1).to_parquet(path := tmp_path / "numbered.parquet")
    pd.testing.assert_frame_equal(read_table(path), table.set_axis(["0", "1", "2"], axis=1))


def test_high_precision_decimals_are_resampled(tmp_path, rng):
    cells = [Decimal(f"{value:.18f}") for value in rng.normal(1e12, 1e9, 60)]
    pd.DataFrame({"sum": cells, "x": rng.random(60)}).to_parquet(path := tmp_path / "a.parquet")
    X, _ = TableSampler(GISMOTE(random_state=0)).fit_resample(read_table(path), [0] * 45 + [1] * 15)
    assert X["sum"][:60].tolist() == cells
    assert {cell.as_tuple().exponent for cell in X["sum"][60:]} == {-18}


def test_statistical_formats_are_read_or_identified(read_content, tmp_path):
    table = pd.DataFrame({"x": [1.5, 2.5], "y": pd.Categorical(["no", "yes"])})
    table.to_stata(tmp_path / "a.dta", write_index=False)
    loaded = read_table(tmp_path / "a.dta")
    assert (loaded["x"].tolist(), encode_labels(loaded["y"]).codes.tolist()) == ([1.5, 2.5], [0, 1])
    for name, program in [("a.sav", "SPSS"), ("a.sas7bdat", "SAS"), ("b.dta", "Stata")]:
        with pytest.raises(InputError, match=f"{program} file.*Export"):
            read_content(b"\0\xff" * 200, name)


def write_arrow_table(table, path):
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(table, path, use_deprecated_int96_timestamps=True)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=1)


@pytest.mark.parametrize("name", ["a.parquet", "a.feather", "a.bin"])
def test_arrow_values_are_exact(tmp_path, name):
    values = {
        "signed": (pa.int64(), 2**63 - 1, 2**63 - 1),
        "unsigned": (pa.uint64(), 2**64 - 1, 2**64 - 1),
        "uuid": (pa.uuid(), UUID(int=2**100).bytes, str(UUID(int=2**100))),
        "timestamp": (pa.timestamp("us"), datetime(9999, 12, 31), datetime(9999, 12, 31)),
        "date": (pa.date32(), date(1, 1, 1), date(1, 1, 1)),
        "time": (pa.time64("ns"), 3600 * 10**9 + 1001, time(1, 0, 0, 1)),
    }
    columns = {key: pa.array([value, None], dtype) for key, (dtype, value, _) in values.items()}
    write_arrow_table(pa.table(columns), tmp_path / name)
    table = read_table(tmp_path / name)
    assert [table[key][0] for key in values] == [expected for _, _, expected in values.values()]
    assert table.iloc[1].isna().all()


@pytest.mark.parametrize(
    ("data_type", "ticks"),
    [(pa.date32(), 2**31 - 1), (pa.date32(), 1 - 2**31), (pa.timestamp("us"), 2**63 - 1)],
)
def test_infinite_date_raises(tmp_path, data_type, ticks):
    table = pa.table({"until": pa.array([0, ticks], data_type)})
    pyarrow.parquet.write_table(table, path := tmp_path / "a.parquet")
    with pytest.raises(InputError, match=r"'until'.*infinity"):
        read_table(path)


@pytest.mark.parametrize("suffix", ["xpt", "sas7bdat", "dta", "sav"])
def test_statistical_values_are_exact(tmp_path, suffix):
    # In a transport file, these records are shorter than the padding, and partly blank.
    table = pd.DataFrame({"X": np.arange(10.0), "SEX": ["M", "F"] * 4 + ["male, adult", "F"]})
    table["UNTIL"] = date(9999, 12, 31)
    write = getattr(pyreadstat, "write_xport" if suffix == "xpt" else f"write_{suffix}")
    write(table, path := tmp_path / f"a.{suffix}")
    assert read_table(path).to_dict("list") == table.to_dict("list")


def test_sas_file_is_decoded_with_its_recorded_encoding(tmp_path):
    pyreadstat.write_sas7bdat(pd.DataFrame({"city": ["Köln", "東京"]}), tmp_path / "a.sas7bdat")
    assert read_table(tmp_path / "a.sas7bdat")["city"].tolist() == ["Köln", "東京"]


@pytest.mark.parametrize(
    ("values", "labels", "expected"),
    [
        ([30, 89], {89: "89 or older"}, [30, 89]),
        ([10, 20, -9], {-9: "Refused", -8: "Unknown"}, [10, 20, -9]),
        ([1, 2, 3], {1: "Yes", 2: "Other", 3: "Other"}, ["Yes", "Other", "Other"]),
        ([1, 2, 4], {1: "a", 2: "b", 3: "c"}, ["a", "b", "4"]),
    ],
)
@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels_apply_only_to_categories(tmp_path, suffix, values, labels, expected):
    write, path = getattr(pyreadstat, f"write_{suffix}"), tmp_path / f"a.{suffix}"
    write(pd.DataFrame({"q": values}), path, variable_value_labels={"q": labels})
    assert read_table(path)["q"].tolist() == expected
