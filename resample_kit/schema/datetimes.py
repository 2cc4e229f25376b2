"""The grammar of dates, times of day and durations, which converts one cell to seconds."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import cache, lru_cache
from math import isnan, nan
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from resample_kit.io.cells import clean_cell
from resample_kit.io.numbers import parse_number, try_cast
from resample_kit.schema.columns import (
    MAX_EXAMPLE_COUNT,
    Column,
    FactorizedColumn,
    InvalidValues,
    to_arrow_strings,
)
from resample_kit.schema.numbers import ParsedNumbers, parse_numbers, parse_plain_numbers

# Maps numbers to `(seconds, utc_offsets)`, with NaN seconds for a number that is not a date.
type NumberConverter = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

SECONDS_PER_DAY = 86_400
UNIX_EPOCH = datetime(1970, 1, 1)
MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(MONTH_NAMES, 1)
    for length in (3, 4, len(name))
}

FIELD, ORDINAL, SEPARATOR = r"(\d{1,4}|[a-z]{3,9})", "(?:st|nd|rd|th)?", "[-/., ]{1,2}"
DATE_PATTERN = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"{FIELD}{ORDINAL}{SEPARATOR}{FIELD}{ORDINAL}(?:{SEPARATOR}(\d{{1,4}}))?\.?",
    re.IGNORECASE,
)
COMPACT_DATE_PATTERN = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)")
SAS_DATE_PATTERN = re.compile(r"(\d\d?)([a-z]{3})(\d{4}|\d\d)", re.IGNORECASE)
TIME_SEPARATOR_PATTERN = re.compile(r"((?<=\d)T|,? (?:at )?|[:_])(?=\d\d?:)")
TIME_PATTERN = re.compile(
    r"""(?: (?P<days>-?\d{1,6})\ days?,?\ \+? | (?P<minus>-) )?
    (?P<hour>\d{1,6}):(?P<minute>[0-5]\d) (?::(?P<second>[0-5]\d(?:[.,]\d+)?))?
    \s?(?:(?P<meridiem>[ap])\.?m\.?)? \ ?(?P<utc>Z|UTC|GMT)?
    (?:(?P<sign>[-+])(?P<offset_hour>\d\d):?(?P<offset_minute>\d\d)?)?
    (?:\ ?\[?(?-i:[A-Z]{1,4}T|MSK|UTC|[A-Z][a-z]+/[\w/+-]+)\]? | \ \([a-z ]+\))?""",
    re.VERBOSE | re.IGNORECASE,
)
ISO_OFFSET_PATTERN = re.compile(r"(?P<sign>[-+])(?P<offset_hour>\d\d):?(?P<offset_minute>\d\d)?$")
# Substitutions that convert less common timestamps to the form "date hh:mm:ss zone".
TIMESTAMP_REWRITES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in [
        (r"^\[(.*)\]$", r"\1"),  # web server logs
        (r"^(\d{8})[T _-](\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4"),  # 20240422T093141
        (r"^(\d{8})[T _-](\d\d)(\d\d)(?!\d)", r"\1 \2:\3"),
        (r"(?<=\d)[ -](\d\d)\.(\d\d)\.(\d\d)", r" \1:\2:\3"),  # Oracle and Db2
        (r"^(.*[a-z]{3} \d\d?) (\d\d:\d\d:\d\d(?: \S+)?) (\d{4})$", r"\1 \3 \2"),  # ctime
        (r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일] ?", r"\1-\2-\3 "),
        (r"^(\d{4}-\d\d-\d\d[T ]\d\d)(?=$|[Z+-])", r"\1:00"),  # ISO 8601 without minutes
    ]
]
# The field order for each signature, in which Y is four digits, n one or two, b a month name.
FIELD_ORDERS = {
    **{"Ynn": "ymd", "Ybn": "ymd", "nbY": "dmy", "nbn": "dmy"},
    **{"bnY": "mdy", "bnn": "mdy", "bY": "my", "Yb": "ym"},
}


@dataclass(frozen=True)
class ParsedDatetimes:
    seconds: np.ndarray  # per row, the clock time as written, since 1970
    utc_offsets: np.ndarray  # per row, in seconds; NaN if the cell has none
    invalid: InvalidValues = field(default_factory=InvalidValues)
    # A date that is valid only in that order, by date order.
    order_evidence: dict[str, str] = field(default_factory=dict)
    ambiguous_date: str = ""  # a date whose value depends on the order
    has_two_digit_years: bool = False


class TimestampParts(NamedTuple):
    date_text: str
    separator: str = ""
    time_text: str = ""


@lru_cache(maxsize=4096)
def match_date(date_text: str, date_order: str) -> tuple[re.Match[str], str] | None:
    """Return the match of the date's fields and their order, such as "ymd", or None."""
    match = (
        DATE_PATTERN.fullmatch(date_text)
        or COMPACT_DATE_PATTERN.fullmatch(date_text)
        or SAS_DATE_PATTERN.fullmatch(date_text)
    )
    if not match:
        return None
    signature = "".join(_classify_field(text) for text in match.groups() if text)
    # The pattern excludes version numbers such as 1.2.10.
    if signature == "nnY" or re.fullmatch(r"\d\d?/\d\d?/\d\d|\d\d([-.])\d\d\1\d\d", date_text):
        return match, date_order
    if re.fullmatch(r"(19|20)\d\d-\d\d", date_text):
        return match, "ym"
    return (match, FIELD_ORDERS[signature]) if signature in FIELD_ORDERS else None


def _classify_field(text: str) -> str:
    if text.isdecimal():
        return {1: "n", 2: "n", 4: "Y"}.get(len(text), "?")
    return "b" if text.lower() in MONTH_NUMBERS else "?"


def _parse_date(date_text: str, date_order: str, century_start_year: int) -> float:
    if not (matched_date := match_date(date_text, date_order)):
        return nan
    match, field_order = matched_date
    fields = dict(zip(field_order, match.groups(), strict=False))
    year, month = int(fields["y"]), MONTH_NUMBERS.get(fields["m"].lower()) or int(fields["m"])
    if len(fields["y"]) <= 2:
        year = century_start_year + (year - century_start_year) % 100
    try:
        return (datetime(year, month, int(fields.get("d", 1))) - UNIX_EPOCH).total_seconds()
    except ValueError:
        return nan


def parse_time(cell: object) -> float:
    """Return a duration, or a time of day since midnight UTC, in seconds. NaN if invalid."""
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    seconds, utc_offset = _parse_clock_time(clean_cell(cell))
    return seconds if isnan(utc_offset) else seconds - utc_offset


def _parse_clock_time(text: str) -> tuple[float, float]:
    """Return `(seconds, utc_offset)`, with NaN for an invalid time and for an absent offset."""
    if not (match := TIME_PATTERN.fullmatch(text)):
        return nan, nan
    hour = int(match["hour"])
    if match["meridiem"]:
        hour = hour % 12 + (12 if match["meridiem"] in "pP" else 0)
    second = float((match["second"] or "0").replace(",", "."))
    seconds = 3600 * hour + 60 * int(match["minute"]) + second
    day_seconds = SECONDS_PER_DAY * int(match["days"] or 0)
    utc_offset = get_utc_offset(match) if match["sign"] or match["utc"] else nan
    return day_seconds + (-seconds if match["minus"] else seconds), utc_offset


def parse_durations(column: Column) -> ParsedNumbers:
    """Return the durations or times of day in `column`, in seconds."""
    if not isinstance(column, list) and column.dtype.kind == "m":
        return ParsedNumbers(parse_numbers(column.dt.total_seconds()).values)
    factorized = FactorizedColumn.from_column(column)
    seconds = np.array([parse_time(cell) for cell in factorized.uniques], float)
    return ParsedNumbers(
        factorized.expand_to_rows(seconds, nan), invalid=factorized.find_invalid_values(seconds)
    )


def get_utc_offset(match: re.Match[str]) -> int:
    minutes = 60 * int(match["offset_hour"] or 0) + int(match["offset_minute"] or 0)
    return -60 * minutes if match["sign"] == "-" else 60 * minutes


def split_timestamp(cell: object) -> TimestampParts:
    is_clean = isinstance(cell, str) and cell.isascii() and "  " not in cell
    text = str(cell).strip() if is_clean else clean_cell(cell)
    parts = TimestampParts(*TIME_SEPARATOR_PATTERN.split(text, 1))
    if match_date(parts.date_text, "dmy") and not parts.time_text[-5:].startswith((" 19", " 20")):
        return parts
    for pattern, replacement in TIMESTAMP_REWRITES:
        text = pattern.sub(replacement, text)
    return TimestampParts(*TIME_SEPARATOR_PATTERN.split(text.strip(), 1))


def matches_date_pattern(cell: object) -> bool:
    """Return whether `cell` has the form of a date. Eight digits alone count as a number."""
    date_text, _, time_text = split_timestamp(cell)
    is_number = date_text.isdecimal() and not time_text
    return not is_number and match_date(date_text, "dmy") is not None


def parse_datetimes(
    column: Column,
    *,
    date_order: str | None,
    is_order_strict: bool,
    century_start_year: int,
    convert_numbers: NumberConverter,
) -> ParsedDatetimes:
    """Parse each cell of `column`, independently of the others.

    An ambiguous date has `date_order`. A date that is valid only in the other order has that one,
    unless `is_order_strict`. Two digits denote one of the 100 years from `century_start_year`.
    """
    if (parsed := _parse_vectorized(column)) is not None:
        return parsed
    if (numbers := parse_plain_numbers(column, ".")) is not None:
        seconds, utc_offsets = convert_numbers(numbers)
        invalid_numbers = numbers[np.isnan(seconds) & ~np.isnan(numbers)]
        examples = invalid_numbers[: MAX_EXAMPLE_COUNT + 1].tolist()
        return ParsedDatetimes(seconds, utc_offsets, InvalidValues(len(invalid_numbers), examples))

    factorized = FactorizedColumn.from_column(column)
    order_evidence: dict[str, str] = {}
    ambiguous_dates, short_year_dates = [], []

    @cache  # dates repeat even if the timestamps are unique
    def parse_date(text: str) -> float:
        dmy, mdy = (_parse_date(text, order, century_start_year) for order in ("dmy", "mdy"))
        if isnan(dmy) != isnan(mdy):
            order_evidence.setdefault("mdy" if isnan(dmy) else "dmy", text)
        elif abs(dmy - mdy) > 0 and "." not in text:  # the format month.day.year is not in use
            ambiguous_dates.append(text)
        if not (isnan(dmy) and isnan(mdy)) and not re.search(r"\d{4}", text):
            short_year_dates.append(text)
        seconds, other_seconds = (mdy, dmy) if date_order == "mdy" else (dmy, mdy)
        return other_seconds if isnan(seconds) and not is_order_strict else seconds

    parse_clock_time = cache(_parse_clock_time)
    seconds, utc_offsets = np.full((2, len(factorized.uniques)), nan)
    for index, cell in enumerate(factorized.uniques):
        date_text, _, time_text = split_timestamp(cell)
        if time_text:
            time_seconds, utc_offsets[index] = parse_clock_time(time_text)
            seconds[index] = parse_date(date_text) + time_seconds
        elif not date_text.isdecimal():
            seconds[index] = parse_date(date_text)
    if (is_unparsed := np.isnan(seconds)).any():
        quantities = map(parse_number, factorized.uniques[is_unparsed])
        numbers = np.array([nan if any(unit) else value for value, unit in quantities])
        seconds[is_unparsed], utc_offsets[is_unparsed] = convert_numbers(numbers)
    return ParsedDatetimes(
        seconds=factorized.expand_to_rows(seconds, nan),
        utc_offsets=factorized.expand_to_rows(utc_offsets, nan),
        invalid=factorized.find_invalid_values(seconds),
        order_evidence=order_evidence,
        ambiguous_date=ambiguous_dates[0] if ambiguous_dates else "",
        has_two_digit_years=bool(short_year_dates),
    )


def _parse_vectorized(column: Column) -> ParsedDatetimes | None:
    """Parse a datetime dtype or ISO 8601 strings. Return None for other columns."""
    if isinstance(column, list):
        return None
    utc_offsets = np.full(len(column), nan)
    if column.dtype.kind == "M":
        index = pd.DatetimeIndex(column)
        clock_times = index.tz_localize(None).to_numpy()
        if index.tz:
            utc_offsets = (clock_times - index.tz_convert(None).to_numpy()) / np.timedelta64(1, "s")
        return ParsedDatetimes(_convert_to_seconds(clock_times), utc_offsets)
    if (strings := to_arrow_strings(column)) is None:
        return None
    if (clock_times := try_cast(strings, pa.timestamp("us"))) is not None:
        return ParsedDatetimes(_convert_to_seconds(clock_times), utc_offsets)
    if (utc_times := try_cast(strings, pa.timestamp("us", "UTC"))) is None:
        return None
    suffixes = pc.utf8_slice_codeunits(strings, -len("+00:00"))
    unique_suffixes = pc.unique(suffixes).drop_null()
    matches = map(ISO_OFFSET_PATTERN.search, unique_suffixes.to_pylist())
    unique_offsets = pa.array([get_utc_offset(match) if match else 0 for match in matches], "f8")
    utc_offsets = np.asarray(unique_offsets.take(pc.index_in(suffixes, unique_suffixes)))
    return ParsedDatetimes(_convert_to_seconds(utc_times) + utc_offsets, utc_offsets)


def _convert_to_seconds(timestamps: np.ndarray) -> np.ndarray:
    return (timestamps - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def get_current_year() -> int:
    return date.today().year


def get_year(seconds: float) -> int:
    """Return the year of a time given in `seconds` since 1970."""
    return 1970 + int(np.datetime64(int(seconds), "s").astype("datetime64[Y]").astype(int))
