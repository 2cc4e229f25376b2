"""Parsing new rows with a fitted schema."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

from resample_kit.exceptions import InputError
from resample_kit.io.reading import read_table
from resample_kit.schema.parsed_table import UNSEEN_CODE
from resample_kit.schema.schema import Schema

RNG = np.random.default_rng(0)
X_TRAIN = pd.DataFrame(
    {
        "mass": RNG.normal(10, 1, 60).round(3),
        "turns": RNG.integers(0, 20, 60),
        "plan": RNG.choice(["Month-to-month", "Yearly"], 60),
    }
)
SCHEMA, _ = Schema.fit_transform(X_TRAIN)


def fit_schema(X):
    schema, _ = Schema.fit_transform(X)
    return schema


def test_column_order_names_and_spellings_may_differ():
    X = pd.DataFrame({"unit_price": [1.5, 2.5], "zip": ["007", "010"], "ok": ["no", "yes"]})
    schema = fit_schema(X)
    X_new = {"OK ": [True, None], "other": [1, 1], "Zip": [10, 99], "Unit Price": ["2.5", "?!"]}
    np.testing.assert_array_equal(
        schema.transform(X_new).values, [[2.5, 1, 1], [np.nan, UNSEEN_CODE, np.nan]]
    )
    np.testing.assert_array_equal(schema.transform(X.to_numpy()).values, schema.transform(X).values)
    with pytest.raises(InputError, match="lack the column 'zip'"):
        schema.transform(X.drop(columns="zip"))
    with pytest.raises(InputError, match=r"'unit_price' has 6 .* not numbers"):
        schema.transform(pd.concat([X] * 3).assign(unit_price="cheap"))


@pytest.mark.parametrize("column_count", [2, 4])
def test_array_with_wrong_column_count_raises(rng, column_count):
    with pytest.raises(InputError, match=f"{column_count} features, but 3"):
        fit_schema(rng.random((9, 3))).transform(rng.random((9, column_count)))


@pytest.mark.parametrize("row_count", [1, 3, 20])
def test_named_inputs_are_matched_by_name(row_count):
    expected, X = SCHEMA.transform(X_TRAIN).values[:row_count], X_TRAIN.iloc[:row_count, ::-1]
    containers = [X, X.to_dict("records"), X.to_dict("list"), X.to_records(index=False)]
    containers += [[row for _, row in X.iterrows()], pl.from_pandas(X)]
    containers += [X.iloc[0], X.iloc[0].to_dict()] if row_count == 1 else []
    for container in containers:
        table = SCHEMA.transform(container)
        np.testing.assert_array_equal(table.values, expected)
        assert not table.diagnostics


def test_single_row_equals_row_in_batch(make_mixed_table):
    X = make_mixed_table()[0].drop(columns="note")
    schema = fit_schema(X)
    for index, expected in enumerate(schema.transform(X).values[:30]):
        for row in (X.iloc[[index]], X.iloc[index].to_dict()):
            np.testing.assert_array_equal(schema.transform(row).values[0], expected)


def test_default_column_names_are_matched_by_name():
    schema = fit_schema(X_TRAIN.to_numpy())
    expected = schema.transform(X_TRAIN.to_numpy()).values
    X_default_names = X_TRAIN.set_axis(list(schema.column_types), axis=1)
    for X in (X_default_names.iloc[:, [1, 0, 2]], X_default_names.assign(column_4=0), X_TRAIN):
        table = schema.transform(X)
        np.testing.assert_array_equal(table.values, expected)
        expected_codes = ["positional-columns"] if X is X_TRAIN else []
        assert [diagnostic.code for diagnostic in table.diagnostics] == expected_codes


def format_numbers(values, template):
    return [template.format(value) for value in values]


RATES = RNG.uniform(0, 90, 40).round(1)
AMOUNTS = RNG.uniform(500, 9000, 40).round(2)
TIMESTAMPS = pd.date_range("2024-01-01", periods=40, freq="36h")
MINUTES = RNG.integers(0, 1440, 40)


@pytest.mark.parametrize("row_count", [1, 40])
@pytest.mark.parametrize(
    ("training_cells", "new_cells"),
    [
        (format_numbers(RATES, "{}%"), RATES / 100),
        (format_numbers(RATES + 2, "{:.1f}%"), RATES + 2),  # a value up to 1 would be a fraction
        (RATES / 100, format_numbers(RATES, "{}%")),
        (RATES + 10, format_numbers(RATES + 10, "{:.1f} %")),
        (AMOUNTS, format_numbers(AMOUNTS, "${:,}")),
        (format_numbers(AMOUNTS, "EUR {}"), AMOUNTS),
        (AMOUNTS.round(), [f"{value:,.0f}".replace(",", ".") for value in AMOUNTS.round()]),
        (
            X_TRAIN["mass"][:40],
            [f"{value:.3f}".replace(".", ",") for value in X_TRAIN["mass"][:40]],
        ),
        (TIMESTAMPS.astype(str), (TIMESTAMPS - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)),
        (TIMESTAMPS.normalize(), TIMESTAMPS.strftime("%Y%m%d").astype(int)),
        (TIMESTAMPS, TIMESTAMPS.strftime("%A, %d %B %Y %H:%M")),
        ([f"{minute // 60}:{minute % 60:02}" for minute in MINUTES], MINUTES / 1440),
    ],
)
def test_equivalent_formats_give_equal_values(training_cells, new_cells, row_count):
    schema = fit_schema(X := pd.DataFrame({"a": training_cells}))
    values = schema.transform(pd.DataFrame({"a": new_cells[:row_count]})).values
    np.testing.assert_allclose(values, schema.transform(X).values[:row_count], rtol=1e-12)


def test_decimal_commas_are_not_parsed_as_thousands_separators(tmp_path):
    X_TRAIN.to_csv(tmp_path / "a.csv", sep=";", decimal=",", float_format="%.3f", index=False)
    table = SCHEMA.transform(read_table(tmp_path / "a.csv", in_place=True))
    np.testing.assert_array_equal(table.values, SCHEMA.transform(X_TRAIN).values)


def test_ambiguous_value_is_reported():
    schema = fit_schema(pd.DataFrame({"a": format_numbers(RATES, "{}%")}))
    [diagnostic] = schema.transform({"a": 0.5}).diagnostics
    assert (diagnostic.code, diagnostic.column) == ("ambiguous-values", "a")
    assert "parsed as 50, not 0.5" in diagnostic.message


@pytest.mark.parametrize(
    ("replacements", "code", "message"),
    [
        ({"mass": np.nan}, "all-missing", "'mass' has only missing values"),
        ({"plan": "?"}, "all-missing", "'plan' has only missing values"),
        ({"mass": X_TRAIN["mass"] * 2.2}, "out-of-range", "'mass' has .* far outside"),
        ({"turns": X_TRAIN["turns"] / 1000}, "scale-mismatch", "'turns' may be in another unit"),
        (
            {"plan": X_TRAIN["plan"].str.replace("-", " ")},
            "unseen-categories",
            "'plan' has .*'Month to month'",
        ),
        (
            {"mass": format_numbers(X_TRAIN["mass"], "{} lb")},
            "unexpected-unit",
            "'mass' has 60 .* unit, such as 'lb'",
        ),
        (
            {"mass": [-3.4028235e38, *X_TRAIN["mass"][1:]]},
            "non-finite-values",
            "'mass' has 1 value.* infinite",
        ),
    ],
)
def test_deviation_from_training_data_is_reported(replacements, code, message):
    table = SCHEMA.transform(X_TRAIN.assign(**replacements))
    [diagnostic] = table.diagnostics
    assert (diagnostic.code, diagnostic.column) == (code, *replacements)
    assert re.search(message, diagnostic.message)
    assert not np.isinf(table.values.astype(np.float32)).any()


@pytest.mark.parametrize(
    ("replacements", "message"),
    [
        ({"mass": X_TRAIN["mass"] * 1000}, "'mass' is far outside"),
        ({"mass": np.nan, "plan": "monatlich"}, "Most of the columns.*'mass', 'plan'"),
        ({"turns": "2024-01-01"}, "'turns' has 60 .* not numbers"),
    ],
)
def test_unusable_rows_raise(replacements, message):
    with pytest.raises(InputError, match=message):
        SCHEMA.transform(X_TRAIN.assign(**replacements))


def test_missing_value_at_training_rate_is_not_reported():
    schema = fit_schema(X_TRAIN.assign(mass=X_TRAIN["mass"].mask(X_TRAIN["turns"] < 5)))
    assert not schema.transform({"mass": None, "turns": 3, "plan": "yearly"}).diagnostics
