"""Text in any script, strings with repeating parts, timestamps, codes and points."""

import pickle
import re
from dataclasses import replace
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from resample_kit import TableSampler
from resample_kit.schema.context import ParseContext
from resample_kit.schema.roles import parse_time_column
from resample_kit.schema.schema import Schema
from resample_kit.schema.text import TOKEN_PATTERN

ROW_COUNT = 400
RNG = np.random.default_rng(0)
Y = RNG.random(ROW_COUNT) < 0.25


def list_characters(first, count):
    return [chr(first + offset) for offset in range(count)]


def list_syllables(first_consonant, vowel_marks):
    return [
        letter + mark for letter in list_characters(first_consonant, 12) for mark in vowel_marks
    ]


# The syllables of each script, how many of them form a word, and the word separator.
SCRIPTS = {
    "cyrillic": (list_characters(0x430, 30), 5, " "),
    "arabic": (list_syllables(0x62A, "\u064e\u0650"), 3, " "),
    "devanagari": (list_syllables(0x915, "\u093e\u093f\u0941"), 3, " "),
    "tamil": (list_syllables(0xBAE, "\u0bbe\u0bbf\u0bc1"), 3, " "),
    "han": (list_characters(0x4E00, 60), 2, ""),
    "kana": (list_characters(0x3042, 60), 3, ""),
    "hangul": (list_characters(0xAC00, 60), 2, " "),
    "thai": (list_syllables(0xE01, "\u0e32\u0e34\u0e38"), 3, ""),
    "emoji": (list_characters(0x1F600, 60), 2, ""),
}


def fit_column(cells, name="a", column_type=None):
    return Schema.fit_transform(pd.DataFrame({name: cells}), column_type and {name: column_type})


def score_text(cells):
    """Return the held-out AUC of a linear model on the terms of `cells`."""
    schema, table = fit_column(cells)
    assert schema.column_types["a"] == "text"
    counts = table.sparse_blocks[0][table.values[:, 0].astype(int)]
    counts = counts[:, np.unique(counts.indices)]
    regression = LogisticRegression(solver="liblinear").fit(counts[::2], Y[::2])
    return roc_auc_score(Y[1::2], regression.decision_function(counts[1::2]))


def generate_sentences(syllables, word_length, separator):
    """Return the same sentences in any script. Most positive rows contain one of two words."""
    rng = np.random.default_rng(1)
    word_indices = rng.integers(2, 25, (ROW_COUNT, 6))
    rows = np.flatnonzero(rng.random(ROW_COUNT) < np.where(Y, 0.95, 0.02))
    word_indices[rows, rng.integers(0, 6, len(rows))] = rng.integers(0, 2, len(rows))
    words = ["".join(rng.choice(syllables, word_length)) for _ in range(25)]
    return [separator.join(words[index] for index in row) for row in word_indices]


@pytest.mark.parametrize("script", SCRIPTS)
def test_text_in_any_script_scores_as_latin(script):
    latin_auc = score_text(generate_sentences(list_characters(ord("a"), 26), 5, " "))
    assert latin_auc > 0.9
    assert score_text(generate_sentences(*SCRIPTS[script])) > latin_auc - 0.03


def test_english_tokens_equal_scikit_learns():
    text = "It's a café_2, re-opened on 3.10.2024: e.g. @bob #1 (x86) $40"
    assert re.findall(TOKEN_PATTERN, text) == re.findall(r"(?u)\b\w\w+\b", text)


def generate_tokens(length):
    return ["".join(RNG.choice(list("abcdefghij"), length)) for _ in range(ROW_COUNT)]


@pytest.mark.parametrize(
    "template",
    ["{unique}@{part}.example", "https://{unique}.example/{part}?q=1", "C:\\{part}\\{unique}.txt"],
)
def test_repeating_parts_are_learned_and_unique_cells_remain_ids(template):
    parts = np.where(Y, "risky", RNG.choice(["post", "firm"], ROW_COUNT))
    cells = [
        template.format(unique=unique, part=part)
        for unique, part in zip(generate_tokens(8), parts, strict=True)
    ]
    assert score_text(cells) > 0.99
    assert fit_column(cells)[0].parsers[0].is_id


@pytest.mark.parametrize("separator", "|;,")
def test_tag_lists_are_text(separator):
    tags = [f"tag{letter}" for letter in "abcdefghijklmnop"]
    cells = [
        separator.join(["risk"] * label + RNG.choice(tags, RNG.integers(1, 4)).tolist())
        for label in Y.tolist()
    ]
    assert score_text(cells) > 0.99


@pytest.mark.parametrize(
    "cells",
    [
        [str(UUID(bytes=RNG.bytes(16), version=4)) for _ in range(ROW_COUNT)],
        [f"ORD-{number:06}" for number in range(ROW_COUNT)],
        [f"{token}@post.example" for token in generate_tokens(9)],
        ["{:03}-{:02}-{:04}".format(*RNG.integers(0, [999, 99, 9999])) for _ in range(ROW_COUNT)],
    ],
)
def test_strings_without_informative_parts_are_ids(cells):
    schema, _ = Schema.fit_transform({"a": cells, "x": RNG.random(ROW_COUNT)})
    assert schema.column_types["a"] == "id"


def test_long_phrases_that_repeat_are_categories():
    phrases = [f"one of a few long phrases, number {number}" for number in range(40)]
    assert fit_column(phrases * 25)[0].column_types["a"] == "category"


TIMES = pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(0, 3e7, 60), unit="s")
SECONDS = TIMES.as_unit("s").asi8
TIME_SPELLINGS = {
    "unix-s": SECONDS,
    "unix-ms": SECONDS * 10**3,
    "unix-us": (SECONDS * 10**6).astype(str),
    "unix-ns": SECONDS * 10**9,
    "compact": TIMES.strftime("%Y%m%d%H%M%S").astype(np.int64),
    "sas": TIMES.strftime("%d%b%Y:%H:%M:%S").str.upper(),
    "many-zones": TIMES.strftime("%Y-%m-%dT%H:%M:%S") + RNG.choice(["Z", "-08:00", "+0530"], 60),
    "zoned-dtype": TIMES.tz_localize("Asia/Kolkata"),
} | {
    time_format: TIMES.strftime(time_format)
    for time_format in [
        "%Y%m%dT%H%M%S",
        "%Y%m%d_%H%M%S",
        "%Y-%m-%d %H:%M:%S,000",
        "%Y-%m-%d %H:%M:%S-08",
        "%Y-%m-%d %H:%M:%S PST",
        "%Y-%m-%dT%H:%M:%S+01:00[Europe/Paris]",
        "%Y-%m-%d-%H.%M.%S.000000",
        "%d-%b-%y %I.%M.%S.000000 %p",
        "[%d/%b/%Y:%H:%M:%S +0200]",
        "%a %b %d %H:%M:%S %Y",
        "%a %b %d %H:%M:%S +0200 %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %Y %H:%M:%S GMT+0200 (Central European Summer Time)",
        "%Y年%m月%d日 %H:%M:%S",
    ]
}


def get_seconds(schema, table):
    return schema.parsers[0].origin + schema.parsers[0].step * table.values[:, 0]


@pytest.mark.parametrize("spelling", TIME_SPELLINGS)
def test_timestamp_has_its_clock_time_in_any_spelling(spelling):
    cells = pd.Series(TIME_SPELLINGS[spelling])
    schema, table = fit_column(cells, "created_at")
    plain_schema, _ = fit_column(TIMES.astype(str), "created_at")
    np.testing.assert_array_equal(get_seconds(schema, table), SECONDS)
    for fitted, new_cells in [(schema, TIMES.astype(str)), (plain_schema, cells)]:
        for row_count in (1, len(cells)):
            table = fitted.transform({"created_at": new_cells[:row_count]})
            np.testing.assert_array_equal(get_seconds(fitted, table), SECONDS[:row_count])
    formatted = schema.parsers[0].format_cells(SECONDS * 1.0, cells)
    table = schema.transform({"created_at": formatted})
    np.testing.assert_array_equal(get_seconds(schema, table), SECONDS)


def test_utc_is_converted_to_the_training_zone():
    zoned = TIMES.tz_localize("UTC").tz_convert("America/Los_Angeles")
    for cells in (zoned, zoned.tz_convert("-08:00").astype(str)):
        schema, expected = fit_column(cells)
        for new_cells in (zoned.tz_convert("UTC"), SECONDS):
            table = pickle.loads(pickle.dumps(schema)).transform({"a": new_cells})
            np.testing.assert_array_equal(table.values, expected.values)
        [diagnostic] = schema.transform({"a": "2024-03-01 09:00+01:00"}).diagnostics
        assert diagnostic.code == "time-zone-mismatch"


def test_parser_with_zero_utc_offset_converts_every_zone():
    """Stored formats 1 and 2 are converted to such a parser."""
    cells = pd.Series(TIME_SPELLINGS["many-zones"])
    parser = replace(fit_column(cells)[0].parsers[0], utc_offset=0.0)
    expected = pd.DatetimeIndex(pd.to_datetime(cells, utc=True)).as_unit("s").asi8
    np.testing.assert_array_equal(parser.parse(cells, ParseContext()), expected)


def test_time_column_is_ordered_by_instant():
    times = parse_time_column(pd.Series(["2024-01-01T09:00+09:00", "2024-01-01T01:00-08:00"]))
    assert times[0] < times[1]


@pytest.mark.parametrize(
    ("name", "cells", "column_type", "expected_type"),
    [
        ("a", SECONDS, None, "date"),
        ("a", SECONDS - 15 * 10**8, "date", "date"),
        ("revenue", SECONDS, None, "whole"),
        ("response_time", RNG.integers(10**6, 10**10, 60), None, "whole"),
        ("order_date", RNG.integers(43_000, 46_000, 60), None, "date"),
        ("spend_to_date", RNG.integers(20_000, 60_000, 60), None, "whole"),
        ("milesToDate", RNG.integers(20_000, 60_000, 60), None, "whole"),
        ("balance_at_due_date", RNG.uniform(20_000, 60_000, 60), None, "number"),
    ],
)
def test_numbers_are_dates_only_with_evidence(name, cells, column_type, expected_type):
    assert fit_column(cells, name, column_type)[0].column_types[name] == expected_type


@pytest.mark.parametrize("codes", [["V57", "E812.0", "V45.81"], ["0001F", "1036F", "3074F"]])
def test_resampled_codes_are_real_codes(codes):
    numerals = [f"{number / 10:g}" for number in RNG.integers(1000, 9999, 60)]
    X = pd.DataFrame({"diag": RNG.choice(numerals + codes, ROW_COUNT), "x": RNG.random(ROW_COUNT)})
    schema, table = Schema.fit_transform(X)
    assert schema.column_types["diag"] == "category"
    assert not np.isnan(table.values).any()
    resampled, _ = TableSampler(SMOTE(random_state=0)).fit_resample(X, Y)
    assert set(resampled["diag"]) == set(X["diag"])


@pytest.mark.parametrize(
    "template", ["POINT ({} {})", "SRID=4326;POINT({} {})", "({}, {})", "[{},{}]", "{}, {}"]
)
def test_point_is_two_numbers(template):
    coordinates = (RNG.random((ROW_COUNT, 2)) * [-1, 1] + [-2, 48]).round(5)
    X = pd.DataFrame({"a": [template.format(*row) for row in coordinates], "x": Y * 1.5})
    schema, table = Schema.fit_transform(X)
    assert schema.column_types["a"] == "point"
    np.testing.assert_array_equal(table.values, np.column_stack([coordinates, X["x"]]))
    resampled, _ = TableSampler(SMOTE(random_state=0)).fit_resample(X, Y)
    parsed = pickle.loads(pickle.dumps(schema)).transform(resampled)
    assert not parsed.diagnostics
    assert len(np.unique(parsed.values[:, 1])) > ROW_COUNT + 100


def test_first_missing_value_is_reported():
    schema, _ = Schema.fit_transform({"a": [1.5, 2.5, 3.5], "b": [1.5, None, 2.5]})
    [diagnostic] = schema.transform({"a": [2, None], "b": [2, None]}).diagnostics
    assert (diagnostic.code, diagnostic.column) == ("first-missing", "a")
