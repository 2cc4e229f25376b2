"""Column type inference, and the values and diagnostics of `Schema.fit_transform`."""

import json
import pickle
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from resample_kit.exceptions import InputError
from resample_kit.io import memory
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.context import ParseContext
from resample_kit.schema.parsed_table import UNSEEN_CODE
from resample_kit.schema.parsers import DatetimeParser, NumericParser, TextParser
from resample_kit.schema.roles import encode_groups, parse_time_column
from resample_kit.schema.schema import Schema

ROW_COUNT = 600
RNG = np.random.default_rng(0)


def fit_schema(X, column_types=None):
    schema, _ = Schema.fit_transform(X, column_types)
    return schema


def fit_column(cells, name="a"):
    """Return `(schema, diagnostics)` for a table of `cells` and two random columns."""
    x, z = np.random.default_rng(1).random((2, len(cells)))
    schema, table = Schema.fit_transform(pd.DataFrame({name: cells, "x": x, "z": z}))
    return schema, table.diagnostics


def parse_cells(cells):
    """Return the values of `cells`, and assert that `fit_transform` and `transform` agree."""
    X = pd.DataFrame({"a": cells})
    schema, table = Schema.fit_transform(X)
    np.testing.assert_array_equal(table.values, schema.transform(X).values)
    return table.values[:, 0]


def test_inferred_column_types_can_be_passed_back(make_mixed_table):
    X, _ = make_mixed_table()
    schema = fit_schema(X)
    expected = {"customer_id": "id", "income": "number", "visits": "whole", "active": "flag"}
    expected |= {"city": "category", "paid": "date", "born": "date", "note": "text"}
    assert expected.items() <= schema.column_types.items()
    refitted = fit_schema(X, json.loads(json.dumps(schema.column_types)))
    assert refitted.column_types == schema.column_types
    np.testing.assert_array_equal(refitted.transform(X).values, schema.transform(X).values)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("a", np.arange(ROW_COUNT)),
        ("a", np.arange(12.0)),
        ("a", RNG.permutation(ROW_COUNT) + 1000),
        ("a", RNG.choice(10 * ROW_COUNT, ROW_COUNT, replace=False)),
        ("a", np.arange(ROW_COUNT) * 1000),
        ("a", np.r_[np.arange(500), np.arange(100)]),
        ("a", RNG.integers(10**17, 10**18, ROW_COUNT)),
        ("a", [f"{number:05}" for number in RNG.permutation(ROW_COUNT)]),
        ("a", [f"x{number:x}" for number in RNG.integers(2**40, size=ROW_COUNT)]),
        ("patientID", RNG.integers(0, 10**6, ROW_COUNT)),
        ("account_no", RNG.integers(10**8, 10**9, ROW_COUNT)),
    ],
)
def test_id_columns_are_excluded_and_reported(name, cells):
    schema, [diagnostic] = fit_column(cells, name)
    assert schema.column_types[name] == "id"
    assert (diagnostic.code, diagnostic.column) == ("id-column", name)
    assert name in diagnostic.message


def test_id_is_detected_despite_duplicate_rows(rng):
    X = pd.DataFrame({"a": rng.permutation(200), "x": rng.random(200), "z": rng.random(200)})
    assert fit_schema(pd.concat([X] * 3).sample(frac=1, random_state=0)).column_types["a"] == "id"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("income", RNG.integers(20_000, 900_000, ROW_COUNT)),
        ("income", np.sort(RNG.choice(10**6, ROW_COUNT, replace=False))),
        ("score", RNG.integers(0, ROW_COUNT, ROW_COUNT)),
        ("hour", np.arange(ROW_COUNT) % 24),
        ("paid", RNG.integers(0, 5000, ROW_COUNT)),
        ("body_mass_index", RNG.integers(15, 60, ROW_COUNT)),
    ],
)
def test_integer_measurements_are_not_ids(name, cells):
    schema, _ = fit_column(cells, name)
    assert schema.column_types[name] == "whole"


def test_booleans_with_missing_values_are_a_flag():
    schema, _ = fit_column([True, None, False] * 5)
    assert schema.column_types["a"] == "flag"


def test_numeric_column_tolerates_few_invalid_cells():
    cells = [f"{number}.5" for number in range(40)] + ["007", "about 3", "", "n/a"]
    schema, [diagnostic] = fit_column(cells)
    assert schema.column_types["a"] == "number"
    assert "'about 3'" in diagnostic.message
    assert np.isnan(parse_cells(cells)).sum() == 3
    _, [diagnostic] = fit_column(["2", "4", "more"] * 20)
    assert "mixes numbers" in diagnostic.message


@pytest.mark.parametrize(
    "cells",
    [
        ["1,234.5", "-2"],
        ["1.234,5", "(2)"],
        ["1\u00a0234,5", "2-"],
        ["1.2345e3", "\u22122"],
        ["$1,234.50", "-$2"],
        ["1234.5 kg", "-2kg"],
    ],
)
def test_number_formats_give_equal_values(cells):
    X = pd.DataFrame({"a": cells})
    schema, table = Schema.fit_transform(X, {"a": "number"})
    assert table.values.ravel().tolist() == [1234.5, -2]
    assert schema.transform(X).values.ravel().tolist() == [1234.5, -2]


@pytest.mark.parametrize(
    "cell_format",
    ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d-%b-%y"],
)
@pytest.mark.parametrize("time_format", ["", " %H:%M", " %I:%M:%S %p"])
def test_date_formats_give_equal_values(cell_format, time_format):
    timestamps = pd.date_range("2024-05-01", periods=20, freq="61h" if time_format else "3D")
    np.testing.assert_array_equal(
        parse_cells(timestamps.strftime(cell_format + time_format)), parse_cells(timestamps)
    )


def test_column_may_mix_date_formats_and_time_zones():
    cells = ["2024-01-31", "31 Jan 2024", "2024-01-31T00:00:00+05:30", "2024-01-31 00:00:00Z"]
    assert len(set(parse_cells(cells))) == 1


def test_categories_ignore_case_and_missing_tokens():
    np.testing.assert_array_equal(
        parse_cells(["a", " A", "None", "N/A", "?"]), [0, 0, 1] + [np.nan] * 2
    )
    assert parse_cells(["EU", "NA", "US"]).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("column_types", "message"),
    [
        ({"cty": "id"}, "Did you mean 'city'"),
        ({"city": "categorical"}, "Did you mean 'category'"),
        ({"city": "number"}, "contains no valid numbers"),
        ({"city": "date"}, "contains no valid dates"),
        ({"city": "flag"}, "has 3 values"),
        ({"city": "ignored"}, "No feature column remains"),
    ],
)
def test_invalid_column_type_override_raises(column_types, message):
    with pytest.raises(InputError, match=message):
        fit_schema(pd.DataFrame({"city": ["a", "b", "c"]}), column_types)


def test_size_limits_raise(monkeypatch, rng):
    with pytest.raises(InputError, match="100,001 columns"):
        fit_schema(np.zeros((2, 100_001)))
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 1000)
    with pytest.raises(InputError, match="memory"):
        fit_schema(rng.random((100, 2)))


@pytest.mark.parametrize(
    "cells", [["13/01/2024", "02/02/2024", "01/12/2023"], ["9", "10", "1"], [2.5, 3, 1]]
)
def test_parse_time_column_preserves_order(cells):
    assert np.argsort(parse_time_column(pd.Series(cells))).tolist() == [2, 0, 1]


@pytest.mark.parametrize("cells", [["2024-01-01", None], [1, np.nan], ["soon", "later"]])
def test_time_column_with_missing_value_raises(cells):
    with pytest.raises(InputError, match="'when' needs a date or a number"):
        parse_time_column(pd.Series(cells, name="when"))


def test_encode_groups():
    assert encode_groups(["b", "a", "B ", None, ""]).tolist() == [1, 0, 1, 2, 3]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("merchant_id", RNG.integers(0, 300, ROW_COUNT)),
        ("userid", RNG.integers(0, 5, ROW_COUNT)),
        ("account_no", RNG.integers(10_000, 10_100, ROW_COUNT)),
        ("tailnum", [f"N{number}" for number in RNG.integers(0, 700, ROW_COUNT)]),
        ("zip", RNG.integers(10_000, 10_100, ROW_COUNT)),
    ],
)
def test_repeated_ids_are_categories(name, cells):
    schema, _ = fit_column(cells, name)
    assert (schema.column_types[name], schema.parsers[0].category_count) == (
        "category",
        len(set(cells)),
    )
    assert schema.parsers[0].is_id == (name not in ("tailnum", "zip"))


def test_repeated_id_in_large_table_is_a_category(rng):
    cells = pd.Series(rng.permutation(60_000) // 2).astype(str).radd("c")
    assert fit_schema(cells.to_frame("a")).parsers[0].category_count == 30_000


@pytest.mark.parametrize("word_count", [2, 3, 12])
def test_multi_word_cells_are_text(rng, word_count):
    cells = [
        " ".join(f"w{number}" for number in rng.integers(0, 99, word_count))
        for _ in range(ROW_COUNT)
    ]
    X = pd.DataFrame({"a": [*cells, None, "N/A"]})
    _, table = Schema.fit_transform(X)
    assert np.isnan(table.values[:, 0]).tolist() == [False] * ROW_COUNT + [True] * 2
    assert (
        table.sparse_blocks[0][int(table.values[5, 0])].sum() == 2 * word_count - 1
    )  # unigrams and bigrams


def test_id_and_text_cells_are_not_stored(rng):
    ids = [
        f"{rng.choice(['secret', 'SECRET'])}{number}" for number in rng.integers(0, 9, ROW_COUNT)
    ]
    X = pd.DataFrame({"user_id": ids, "case_id": rng.integers(0, 9, ROW_COUNT) + 7_654_320})
    X["wide"] = [f"secret{number}" for number in rng.integers(0, 99, ROW_COUNT)]
    X["note"] = [f"a secret note on {number}" for number in range(ROW_COUNT)]
    pickled = pickle.dumps(schema := fit_schema(X))
    assert len(schema.parsers) == 4
    assert not any(cell in pickled.lower() for cell in (b"secret", b"765432"))
    np.testing.assert_array_equal(
        pickle.loads(pickled).transform(X).values, schema.transform(X).values
    )


@pytest.mark.parametrize(
    ("true_cell", "empty_cell"), [("Y", None), ("x", ""), (1, np.nan), (True, None)]
)
def test_single_value_with_empty_cells_is_a_flag(true_cell, empty_cell):
    X = pd.DataFrame({"a": [true_cell, empty_cell, empty_cell, true_cell]})
    schema = fit_schema(X)
    assert (schema.column_types["a"], schema.parsers[0].category_count) == ("flag", 2)
    for X_new in (X, pd.DataFrame({"a": list("YNNY")})):
        assert schema.transform(X_new).values.ravel().tolist() == [1, 0, 0, 1]
    assert fit_schema(X, schema.column_types).transform({"a": None}).values.tolist() == [[0]]


@pytest.mark.parametrize(
    ("cells", "category_count", "fragment"),
    [
        (["AA", "Aa", "aa"] * 9, 3, "separate categories"),
        (["Male", "male", "Female"] * 9, 2, "one category"),
        (["O'Hare", "O\u2019Hare", "Midway\u200b", "Midway"] * 9, 2, ""),
        (["Y", "y", "N"] * 9, 2, ""),
        (["CA", "NY"] * 20 + ["ca"], 2, ""),
        (["250.1", "250.10", "401.9"] * 9, 3, "250.1 and 250.10"),
    ],
)
def test_spelling_variants_are_separated_or_reported(cells, category_count, fragment):
    schema, diagnostics = fit_column(cells)
    assert len(set(parse_cells(cells))) == schema.parsers[0].category_count == category_count
    assert len(diagnostics) == (1 if fragment else 0)
    assert all(fragment in diagnostic.message for diagnostic in diagnostics)


@pytest.mark.parametrize(
    "cells", [["a", "?", "b"], ["1.5", "?", "2"], ["2024-01-31", "?"], ["9:30"]]
)
def test_bytes_are_parsed_as_strings(cells):
    X_strings, X_bytes = (
        pd.DataFrame({"a": cells}),
        pd.DataFrame({"a": [cell.encode() for cell in cells]}),
    )
    for X_train, X_new in ((X_strings, X_bytes), (X_bytes, X_strings)):
        np.testing.assert_array_equal(
            fit_schema(X_train).transform(X_new).values[:, 0], parse_cells(cells)
        )


@pytest.mark.parametrize("cell_format", ["%H:%M", "%H:%M:%S", "%I:%M %p", "time", "duration"])
def test_times_of_day_round_trip_through_seconds(rng, cell_format):
    seconds = rng.permutation(1440)[:ROW_COUNT] * 60
    timestamps = pd.to_datetime(seconds, unit="s")
    typed_cells = {"time": timestamps.time, "duration": pd.to_timedelta(seconds, unit="s")}
    cells = pd.Series(
        typed_cells[cell_format] if cell_format in typed_cells else timestamps.strftime(cell_format)
    )
    np.testing.assert_array_equal(parse_cells(cells), seconds)
    schema, _ = fit_column(cells)
    assert list(schema.parsers[0].format_cells(seconds * 1.0, cells)) == cells.tolist()


@pytest.mark.parametrize(
    "cell_format",
    ["%d/%m/%y", "%B %d, %Y %I:%M %p", "%Y-%m-%dT%H:%M:%S+05:30", "%d-%b-%Y", "%Y%m%d"],
)
def test_dates_round_trip_in_original_format(cell_format):
    cells = pd.Series(pd.date_range("2023-03-01", periods=90, freq="61h").strftime(cell_format))
    schema, _ = fit_column(cells)
    assert schema.parsers[0].format_cells(parse_cells(cells), cells) == cells.tolist()


@pytest.mark.parametrize(
    ("name", "ages"),
    [("a", range(1, 90)), ("a", range(60, 70)), ("dob", range(85, 99)), ("a", range(-9, 3))],
)
def test_two_digit_years(name, ages):
    dates = [date(date.today().year - age, 3, 15) for age in ages]
    X = pd.DataFrame({name: [day.strftime("%d/%m/%y") for day in dates]})
    schema = fit_schema(X)
    np.testing.assert_array_equal(schema.transform(X).values[:, 0], parse_cells(dates))
    assert schema.transform(X.tail(1)).values[0, 0] == parse_cells(dates)[-1]


@pytest.mark.parametrize("column_count", [7, 5_000])
def test_densest_sparse_columns_become_dense(rng, column_count):
    X = sparse.random(50, column_count, density=0.02, format="lil", random_state=0)
    X[:, 3] = rng.random((50, 1))
    schema = fit_schema(X)
    table, dense_indices = schema.transform(X), schema.dense_column_indices
    assert (len(dense_indices), 3 in dense_indices) == (min(column_count, 100), True)
    np.testing.assert_array_equal(
        table.values[:, : len(dense_indices)], X.toarray()[:, dense_indices]
    )
    if column_count > 100:
        assert (table.sparse_blocks[100][table.values[:, 100].astype(int)] != X).nnz == 0
    np.testing.assert_array_equal(schema.transform(X.toarray()).values, table.values)
    with pytest.raises(InputError, match=f"{column_count - 1} features"):
        schema.transform(X[:, 1:])


def test_time_column_is_cyclic_and_optional():
    X = pd.DataFrame({"when": ["2024-01-01 09:00", "2024-01-02 17:00"], "x": [1.5, 2.5]})
    schema, feature_indices = fit_schema(X).mark_time_column("when")
    assert (feature_indices, schema.parsers[0].cyclic_only) == ([0, 1], True)
    table = schema.transform(X[["x"]])
    np.testing.assert_array_equal(table.values, [[np.nan, 1.5], [np.nan, 2.5]])
    [diagnostic] = table.diagnostics
    assert (diagnostic.code, diagnostic.column) == ("missing-time-column", "when")
    assert schema.mark_time_column("x")[0].column_types == {"when": "date", "x": "ignored"}


@pytest.mark.parametrize("seed", range(3))
def test_fit_transform_equals_transform(make_mixed_table, seed):
    X, _ = make_mixed_table(seed)
    schema, table = Schema.fit_transform(X)
    expected = schema.transform(X)
    np.testing.assert_array_equal(table.values, expected.values)
    assert table.values.flags.f_contiguous
    [(feature_index, counts)] = table.sparse_blocks.items()
    assert (counts != expected.sparse_blocks[feature_index]).nnz == 0


@pytest.mark.parametrize(
    ("cells", "column_type"),
    [
        (["1.234", "2.345", "3.456", "5000", "6000"], "whole"),
        (["2024-01-31", "2024-02-01", "2024-02-02", "2024-02-03", "45330"], "date"),
        (["13/01/2024", "02/03/2024", "04/05/2024", "06/07/2024", "08/09/2024"], "date-mdy"),
        (["13/01/1905", "14/01/1906", "15/01/1907", "16/01/1908", "17/01/09"], "date"),
    ],
)
def test_fit_transform_resolves_ambiguous_cells_as_transform_does(cells, column_type):
    X = pd.DataFrame({"a": cells})
    schema, table = Schema.fit_transform(X, {"a": column_type})
    np.testing.assert_array_equal(table.values, schema.transform(X).values)


def test_fit_transform_does_not_reparse_unambiguous_columns(make_mixed_table, monkeypatch):
    for parser_class in (NumericParser, DatetimeParser, CategoricalParser):
        monkeypatch.delattr(parser_class, "parse")
    X, y = make_mixed_table()
    _, table = Schema.fit_transform(X)
    assert len(table) == len(y)


def test_parsers_use_their_stored_settings():
    context = ParseContext()
    text_parser = TextParser(
        "a", ngram_range=(1, 1), token_pattern=r"\w", feature_count=64, missing_tokens=("void",)
    )
    row_indices, counts = text_parser.parse(["abc", "void", "null"])
    np.testing.assert_array_equal(row_indices, [0, np.nan, 2])
    assert (counts.shape[1], counts[0].sum()) == (64, 3)
    numeric_parser = NumericParser("a", is_integer=False, max_magnitude=10)
    np.testing.assert_array_equal(numeric_parser.parse([10, 11], context), [10, np.nan])
    [categorical_parser] = fit_schema({"a": ["x", "y", "z"]}).parsers
    codes = replace(categorical_parser, missing_tokens=("void",)).parse(["void", "null"], context)
    np.testing.assert_array_equal(codes, [np.nan, UNSEEN_CODE])
