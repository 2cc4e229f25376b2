"""Records of the schema and its column parsers."""

import re
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from resample_kit.serialization.field_types import (
    Array,
    Boolean,
    Float,
    Integer,
    ListOf,
    MappingOf,
    Object,
    Optional,
    Record,
    String,
    TupleOf,
    require,
    require_indices,
    require_sorted,
)


def _check_schema(schema: Any) -> None:
    if schema.dense_column_indices is not None:
        require((schema.dense_column_indices >= 0).all(), "column indices must not be negative")


def _check_categorical_parser(parser: Any) -> None:
    require_sorted(parser.hashes, "hashes")
    require_indices(parser.codes, parser.category_count, "codes")


def _check_datetime_parser(parser: Any) -> None:
    number_formats = (None, "compact", "serial", "unix-s", "unix-ms", "unix-us", "unix-ns")
    require(parser.number_format in number_formats, "unknown number_format")
    if parser.time_zone is not None:
        try:
            ZoneInfo(parser.time_zone)
        except ZoneInfoNotFoundError, OSError:
            raise ValueError(f"unknown time_zone {parser.time_zone!r}") from None


def _check_text_parser(parser: Any) -> None:
    try:
        re.compile(parser.token_pattern)
    except re.PatternError as error:
        raise ValueError(f"invalid token_pattern: {error}") from None


_NUMERIC_FIELDS = {
    "name": String(),
    "is_integer": Boolean(),
    "decimal_mark": String(),
    "unit": TupleOf(String(), 2),
    "value_range": Object("value-range"),
    "max_magnitude": Float(),
}
_PARSER = Object(
    "numeric-parser",
    "duration-parser",
    "coordinate-parser",
    "datetime-parser",
    "categorical-parser",
    "text-parser",
    "sparse-matrix-parser",
)

RECORDS = [
    Record(
        "schema",
        "resample_kit.schema.schema:Schema",
        {
            "column_types": MappingOf(String()),
            "parsers": ListOf(_PARSER),
            "dense_column_indices": Optional(Array("iu", None)),
            "missing_fractions": MappingOf(Float()),
            "max_sparse_magnitude": Float(),
        },
        optional={"raw_layout": Optional(Object("raw-layout"))},
        check=_check_schema,
    ),
    Record("numeric-parser", "resample_kit.schema.parsers:NumericParser", _NUMERIC_FIELDS),
    Record("duration-parser", "resample_kit.schema.parsers:DurationParser", _NUMERIC_FIELDS),
    Record(
        "coordinate-parser",
        "resample_kit.schema.parsers:CoordinateParser",
        _NUMERIC_FIELDS | {"axis": Integer(min=0)},
        check=lambda parser: require(parser.axis < 2, "axis must be 0 or 1"),
    ),
    Record(
        "datetime-parser",
        "resample_kit.schema.parsers:DatetimeParser",
        {
            "name": String(),
            "origin": Float(finite=True),
            "step": Integer(min=1),
            "date_order": Optional(String()),
            "century_start_year": Integer(),
            "value_range": Object("value-range"),
            "cyclic_only": Boolean(),
            "max_serial_distance_years": Float(),
            "number_format": Optional(String()),
            "utc_offset": Optional(Float(finite=True)),
            "time_zone": Optional(String()),
        },
        check=_check_datetime_parser,
    ),
    Record(
        "categorical-parser",
        "resample_kit.schema.categorical:CategoricalParser",
        {
            "name": String(),
            "category_count": Integer(min=0),
            "hashes": Array("u", "keys"),
            "codes": Array("i", "keys"),
            "is_boolean": Boolean(),
            "missing_code": Float(),
            "category_names": MappingOf(String(), key_type=Integer()),
            "missing_tokens": TupleOf(String()),
        },
        check=_check_categorical_parser,
    ),
    Record(
        "text-parser",
        "resample_kit.schema.parsers:TextParser",
        {
            "name": String(),
            "ngram_range": TupleOf(Integer(min=1), 2),
            "token_pattern": String(),
            "feature_count": Integer(min=1),
            "lowercase": Boolean(),
            "missing_tokens": TupleOf(String()),
            "max_missing_length": Integer(min=0),
            "is_id": Boolean(),
        },
        check=_check_text_parser,
    ),
    Record(
        "sparse-matrix-parser",
        "resample_kit.schema.parsers:SparseMatrixParser",
        {"name": String(), "column_count": Integer(min=0)},
    ),
    Record(
        "value-range",
        "resample_kit.schema.value_range:ValueRange",
        {
            "low": Float(),
            "high": Float(),
            "median_magnitude": Float(),
            "tolerance": Float(),
            "max_scale_ratio": Float(),
        },
    ),
]
