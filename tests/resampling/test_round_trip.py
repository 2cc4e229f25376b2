"""Round trips of generated tables through every file format and cell format."""

import csv

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from resample_kit.cli import cli
from resample_kit.io.reading import read_batches, read_table
from resample_kit.schema.schema import Schema

ROW_COUNT = 48
NUMBER_FORMATS = ["{:.2f}", "{:,.2f}", "{:+.2f}", "${:,.2f}", "{:.2f} kg", "{:.6e}"]
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]
MISSING_TOKENS = ["", "?", "NA", "n/a", "NULL", "-", "#N/A"]
BOOLEAN_TOKENS = [("0", "1"), ("no", "yes"), ("FALSE", "TRUE"), ("", "Y")]
FORMATS = ["csv", "tsv", "csv.gz", "csv.bz2", "csv.xz", "csv.zip", "xlsx", "parquet", "arff"]


def generate_table(rng):
    """Return a table of formatted strings, and the numeric values that they represent."""
    amount = np.where(rng.random(ROW_COUNT) < 0.1, np.nan, rng.uniform(1, 9000, ROW_COUNT).round(2))
    count, flag, category = (rng.permutation(ROW_COUNT) % modulus for modulus in (7, 2, 3))
    day, minute = 19_000 + rng.integers(0, 400, ROW_COUNT), rng.integers(0, 1440, ROW_COUNT)
    number_format, missing_token = rng.choice(NUMBER_FORMATS), rng.choice(MISSING_TOKENS)
    separators = str.maketrans(".,", rng.choice([".,", ",."]))
    cells = {
        "phone": [f"+4477009{row:05}" for row in range(ROW_COUNT)],
        "amount": [
            missing_token if np.isnan(value) else number_format.format(value).translate(separators)
            for value in amount
        ],
        "count": count.astype(str),
        "flag": rng.choice(BOOLEAN_TOKENS)[flag],
        "code": np.array(["007", "010", "100"])[category],
        "town": np.array(['A "B"', "Köln; Süd", "Z, z"])[category],
        "day": pd.to_datetime(day, unit="D").strftime(str(rng.choice(DATE_FORMATS))),
        "at": [f"{total // 60:02}:{total % 60:02}" for total in minute],
        "label": np.where(np.arange(ROW_COUNT) % 4, "1.1", "1.10"),
    }
    return pd.DataFrame(cells), np.column_stack(
        [amount, count, flag, category, category, day, 60 * minute]
    )


def save_table(table, path, rng):
    if path.suffix == ".xlsx":
        table.to_excel(path, index=False)
    elif path.suffix == ".parquet":
        table.to_parquet(path)
    elif path.suffix == ".arff":
        header = ["@relation r", *(f"@attribute {name} string" for name in table), "@data"]
        rows = [",".join(f"'{cell}'" for cell in row) for row in table.values]
        path.write_text("\n".join(header + rows), encoding="utf-8")
    else:
        table.to_csv(
            path,
            index=False,
            sep="\t" if path.suffix == ".tsv" else rng.choice([",", ";", "|"]),
            quoting=int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
            lineterminator=rng.choice(["\n", "\r\n", "\r"]),
            encoding=rng.choice(["utf-8", "utf-8-sig"]),
        )
    return path


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_parses_to_the_same_values(tmp_path, suffix, seed):
    rng = np.random.default_rng([seed, FORMATS.index(suffix)])
    text_table, values = generate_table(rng)
    path = save_table(text_table, tmp_path / f"data.{suffix}", rng)

    for as_typed in (True, False):
        X = read_table(path, as_typed=as_typed).drop(columns="label")
        schema, _ = Schema.fit_transform(X)
        np.testing.assert_allclose(schema.transform(X).values, values, rtol=1e-12)

    text_table.iloc[5] = ""
    [batch] = read_batches(save_table(text_table, tmp_path / f"new.{suffix}", rng), in_place=True)
    parsed = schema.transform(batch).values
    np.testing.assert_allclose(np.delete(parsed, 5, 0), np.delete(values, 5, 0), rtol=1e-12)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("suffix", FORMATS)
def test_resample_preserves_original_cell_text(tmp_path, suffix, seed):
    rng = np.random.default_rng([seed, FORMATS.index(suffix)])
    text_table, _ = generate_table(rng)
    if suffix == "xlsx":  # Excel stores "#N/A" as an error value, not as text.
        text_table = text_table.replace("#N/A", "")
    path, output_path = (
        save_table(text_table, tmp_path / f"data.{suffix}", rng),
        tmp_path / "out.csv",
    )
    result = CliRunner().invoke(
        cli, ["resample", str(path), "--with", "smote", "-o", str(output_path)]
    )
    assert result.exit_code == 0, result.output
    written = pd.read_csv(output_path, dtype=str, keep_default_na=False)
    assert written.values[:ROW_COUNT].tolist() == text_table.values.tolist()
    assert written["label"].value_counts().tolist() == [36, 36]
    schema, _ = Schema.fit_transform(text_table)
    assert not schema.transform(written).diagnostics
