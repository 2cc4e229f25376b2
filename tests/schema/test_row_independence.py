"""A row's result depends on that row, the model and the options alone."""

import sqlite3
from collections import namedtuple
from dataclasses import make_dataclass
from datetime import date, datetime
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from resample_kit import SamplerSearchCV
from resample_kit.exceptions import InputError
from resample_kit.io.conventions import FileConventions
from resample_kit.io.reading import read_table
from resample_kit.prediction_table import PredictionTableBuilder
from resample_kit.schema.schema import Schema

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.diagnostics.ResampleKitWarning")

FIRST_LONG_ID = 1_234_567_890_123_456_000
STRAY_CELLS = {
    "rate": ["2%", "0.125", "0,125", "12.5", "150", "5 kg", "n/a"],
    "mass": ["80", "5000%", "80 lb", "$7", "9,062", "1.234", "1e40", "heavy"],
    "price": ["1,234", "12,5", "1.234", "1 234,50", "(12)", "?"],
    "count": ["2.500", "2,500", "7.0", "3 "],
    "day": ["01/02/2024", "02/13/2024", "2024-02-03", "45330", "20240131", "3 Feb 24", "today"],
    "seen": ["2024-03-01T09:00:00Z", "2024-03-01 09:00", "01MAR2024:09:00:00", "1709283600000"],
    "clock": ["0.5", "9:30 PM", "3600", "noon"],
    "plan": ["GOLD", " gold", "tin", "None", "1"],
    "note": ["服务很差", "N/A", "7"],
    "place": ["(2.5, 48.5)", "POINT EMPTY"],
}


def generate_columns(rng, row_count):
    """Return lists of cells by column name, and labels that depend on most of the columns."""
    signal = rng.random((8, row_count))
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta((signal[3] * 9e6).round(), unit="s")
    columns = {
        "rate": [f"{30 * value:.1f}%" for value in signal[0]],
        "mass": [f"{100 * value:.1f}" for value in signal[1]],
        "price": [f"{3000 * value:,.2f}" for value in signal[2]],
        "count": [str(value) for value in rng.integers(0, 40, row_count) * 100],
        "day": times.strftime("%d/%m/%Y").tolist(),
        "seen": rng.permutation(times.strftime("%Y-%m-%dT%H:%M:%S-08:00")).tolist(),
        "clock": times.strftime("%H:%M").tolist(),
        "plan": np.where(signal[4] > 0.5, "gold", "silver").tolist(),
        "note": [
            f"order {index} was {'bad' if value > 0.5 else 'ok'} today"
            for index, value in enumerate(signal[5])
        ],
        "place": [f"POINT ({2 + x:.4f} {48 + y:.4f})" for x, y in signal[[6, 1]].T],
        "merchant_id": [FIRST_LONG_ID + int(8 * value) for value in signal[7]],
        "score": rng.normal(size=row_count).tolist(),
        "active": (rng.random(row_count) < 0.5).tolist(),
    }
    return columns, signal.sum(axis=0) > 4.6


@pytest.fixture(scope="module")
def model():
    columns, y = generate_columns(np.random.default_rng(0), 240)
    search = SamplerSearchCV(
        "logreg", samplers=["none"], n_trials=1, cv=3, n_jobs=1, group=False, time=False
    )
    return search.fit(columns, y).model_


def convert_to_sqlite_rows(records):
    names = list(records[0])
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    connection.execute(f"CREATE TABLE input ({', '.join(names)})")
    statement = f"INSERT INTO input VALUES ({', '.join(f':{name}' for name in names)})"
    connection.executemany(statement, records)
    rows = connection.execute("SELECT * FROM input").fetchall()
    connection.close()
    return rows


def convert_to_named_tuples(records):
    row_class = namedtuple("Row", records[0])
    return [row_class(**record) for record in records]


def convert_to_dataclasses(records):
    row_class = make_dataclass("Row", records[0])
    return [row_class(**record) for record in records]


CONTAINERS = [
    list,
    lambda records: pd.DataFrame(records, dtype=object),
    lambda records: pl.DataFrame(records).to_pandas(use_pyarrow_extension_array=True),
    lambda records: {name: [record[name] for record in records] for name in records[0]},
    pl.DataFrame,
    pa.Table.from_pylist,
    convert_to_named_tuples,
    convert_to_dataclasses,
    convert_to_sqlite_rows,
]


@pytest.mark.parametrize("seed", range(3))
def test_probability_is_equal_in_any_batch_order_and_container(model, seed):
    rng, row_count = np.random.default_rng([1, seed]), 40
    columns, _ = generate_columns(rng, row_count)
    for name, cells in columns.items():
        strays = [*STRAY_CELLS.get(name, []), None, None]
        for row, cell in zip(rng.permutation(row_count), strays, strict=False):
            cells[row] = cell
    names = rng.permutation(list(columns)).tolist()
    records = [{name: columns[name][row] for name in names} for row in range(row_count)]
    expected = np.vstack([model.predict_proba(record) for record in records])
    assert len(np.unique(expected[:, 1].round(6))) == row_count

    for convert in CONTAINERS:
        for batch_size in (1, 3, 7, row_count):
            rows = rng.permutation(row_count)[:batch_size]
            probabilities = model.predict_proba(convert([records[row] for row in rows]))
            np.testing.assert_allclose(probabilities, expected[rows], atol=1e-6)


def parse_beside(training_cells, cell, neighbors):
    schema, _ = Schema.fit_transform({"a": training_cells})
    return schema.transform({"a": [cell, *neighbors]}).values[0, 0]


@pytest.mark.parametrize(
    ("training_cells", "cell", "neighbor", "expected"),
    [
        ([f"{rate}.5%" for rate in range(28)], "2%", "0.125", 2),
        ([f"{rate}.5%" for rate in range(28)], "0.125", "2%", 12.5),
        ([6.2, 29.3, 80.6], "80", "5000%", 80),
        (["1,037.25", "2,500.50", "12.25"], "1,234", "12,5", 1234),
        (["1.037,25", "2.500,50", "12,25"], "1.234", "12.5", 1234),
        (["13/01/2024", "20/03/2024"], "01/02/2024", "02/13/2024", 19_754),  # 1 February
        (["13/01/2024", "20/03/2024"], "02/13/2024", "13/02/2024", 19_766),
        (["true", "1", "other"], 1, True, 0),
    ],
)
def test_neighbors_do_not_change_a_value(training_cells, cell, neighbor, expected):
    for neighbor_count in (0, 1, 20):
        assert parse_beside(training_cells, cell, [neighbor] * neighbor_count) == expected


def test_ambiguous_date_without_an_order_raises_beside_any_neighbor():
    for neighbors in ([], ["02/13/2024"]):
        with pytest.raises(InputError, match=r"01/02/2024.*date order"):
            parse_beside(["2024-01-13", "2024-03-20"], "01/02/2024", neighbors)


@pytest.mark.parametrize(
    ("evidence", "expected_row", "expected_codes"),
    [
        ([], [1234, 19_754], {"ambiguous-values"}),
        (["12,5;02/13/2024"] * 9, [1234, 19_754], {"ambiguous-values", "mixed-date-orders"}),
        (
            ["12,5;02/13/2024", "13,5;02/14/2024", "14,5;02/15/2024"],
            [1.234, 19_724],
            {"decimal-mark-mismatch", "date-order-mismatch"},
        ),
    ],
)
def test_file_conventions_need_several_cells_and_are_reported(
    tmp_path, evidence, expected_row, expected_codes
):
    training = {"a": ["1,037.25", "0.5", "2,000.5"], "b": ["13/01/2024"] * 2 + ["20/03/2024"]}
    schema, _ = Schema.fit_transform(training)
    (tmp_path / "new.csv").write_text("\n".join(["a;b", "1,234;01/02/2024", *evidence]))
    table = schema.transform(read_table(tmp_path / "new.csv", in_place=True))
    assert table.values[0].tolist() == expected_row
    assert {diagnostic.code for diagnostic in table.diagnostics} == expected_codes


@pytest.mark.parametrize("batch_size", [1, 4, 100])
@pytest.mark.parametrize("step", [1, -1])
def test_file_conventions_do_not_depend_on_batches(batch_size, step):
    rows = [
        {"a": f"{day},{125 if day <= 12 else 5}", "b": f"02/{day:02}/2024"} for day in range(1, 20)
    ][::step]
    batches = (
        pa.Table.from_pylist(rows[start:][:batch_size]) for start in range(0, 19, batch_size)
    )
    conventions, row_count = FileConventions(None, ";"), 0
    for batch in conventions.iter_settled_batches(batches):
        attrs, row_count = conventions.make_attrs(), row_count + len(batch)
        assert (attrs["decimal"], attrs["detected_date_orders"]) == (",", {"b": "mdy"})
    assert row_count == len(rows)


def predict_in_batches(model, frame, batch_size):
    """Return the diagnostics' codes, columns and cell counts, or "rejected"."""
    builder = PredictionTableBuilder(model)
    batches = (frame[start : start + batch_size] for start in range(0, len(frame), batch_size))
    try:
        assert sum(map(len, builder.predict_batches(batches))) == len(frame)
    except InputError:
        return "rejected"
    return {(item.code, item.column, item.values.get("cell_count")) for item in builder.diagnostics}


@pytest.mark.parametrize(("affected_count", "is_rejected"), [(20, False), (48, True)])
@pytest.mark.parametrize(
    "replacements",
    [
        dict.fromkeys(["rate", "mass", "price", "count", "day", "seen", "clock", "place"]),
        {"price": "unknown"},
        {"mass": "1e9"},
    ],
)
def test_input_checks_do_not_depend_on_order_or_batches(
    model, replacements, affected_count, is_rejected
):
    frame = pd.DataFrame(generate_columns(np.random.default_rng(2), 48)[0])
    frame.loc[: affected_count - 1, list(replacements)] = list(replacements.values())
    outcome = predict_in_batches(model, frame, len(frame))
    assert outcome
    assert (outcome == "rejected") == is_rejected
    assert predict_in_batches(model, frame, 12) == outcome
    assert predict_in_batches(model, frame.sample(frac=1, random_state=0), 20) == outcome


@pytest.mark.parametrize("null", [None, float("nan")])
def test_long_integers_beside_nulls_stay_exact_in_fitting(null):
    ids = [FIRST_LONG_ID + row % 4 for row in range(12)]
    records = [{"merchant_id": value} for value in [*ids, null]]
    inputs = [records, {"merchant_id": [*ids, null]}, pl.DataFrame({"merchant_id": [*ids, None]})]
    for X in [*inputs, [[value] for value in [*ids, null]]]:
        _, table = Schema.fit_transform(X)
        np.testing.assert_array_equal(table.values[:, 0], [0, 1, 2, 3] * 3 + [np.nan])


def test_uuids_and_far_dates_keep_their_values():
    uuids = [UUID(int=row % 2) for row in range(6)]
    dates = [date(9999, 12, 31), date(1, 1, 2), date(2024, 1, 1)] * 2
    schema, expected = Schema.fit_transform({"a": [*map(str, uuids)], "b": [*map(str, dates)]})
    assert expected.values[:2, 1].tolist() == [2_932_896, -719_161]
    timestamps = [datetime(day.year, day.month, day.day) for day in dates]
    arrow_uuids = pa.array([uuid.bytes for uuid in uuids], pa.uuid())
    for X in ({"a": uuids, "b": dates}, pa.table({"a": arrow_uuids, "b": timestamps})):
        np.testing.assert_array_equal(schema.transform(X).values, expected.values)
