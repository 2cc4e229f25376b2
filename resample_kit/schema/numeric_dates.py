"""Dates that are written as numbers: compact digits, serial dates and Unix time."""

from collections.abc import Callable
from datetime import date

import numpy as np

from resample_kit.io.cells import sample_cells
from resample_kit.schema.datetimes import SECONDS_PER_DAY
from resample_kit.schema.frames import tokenize_name
from resample_kit.schema.identifiers import has_id_or_serial_name

SECONDS_PER_YEAR = 365.25 * SECONDS_PER_DAY
# In seconds since 1970. A spreadsheet's serial date is the number of days since this epoch.
SPREADSHEET_EPOCH = -25_569 * SECONDS_PER_DAY
MIN_SERIAL_DATE, MAX_SERIAL_DATE = 5_000, 73_050  # in 1913 and 2099
UNIX_TICKS_PER_SECOND = {"unix-s": 1.0, "unix-ms": 1e3, "unix-us": 1e6, "unix-ns": 1e9}
NUMBER_FORMATS = ("compact", "serial", *UNIX_TICKS_PER_SECOND)
MIN_UNIX_MAGNITUDE = 1e8  # three years in seconds; a smaller number is rarely a Unix time
MIN_SECONDS, MAX_SECONDS = -62_135_596_800, 253_402_300_800  # of the years 1 to 9999
MIN_VALID_FRACTION = 0.95  # the rest may be sentinels, such as 0
MIN_UNNAMED_UNIX_COUNT = 20

DATE_TOKENS = {"date", "datetime", "timestamp", "dob", "birthday", "birthdate"}
TIME_TOKENS = DATE_TOKENS | {"time", "ts", "dt", "at", "epoch", "unix", "created", "updated"}
QUANTITY_TOKENS = {
    *("amount", "amt", "balance", "bytes", "cost", "count", "days", "income", "mileage"),
    *("price", "revenue", "salary", "sales", "size", "spend", "sum", "total", "usd", "eur"),
}


def detect_number_format(name: str, values: np.ndarray, is_date: bool = False) -> str | None:
    """Return the one of `NUMBER_FORMATS` in which `values` are dates, or None.

    Unless `is_date` says that they are dates, the column `name` is part of the evidence.
    """
    sample = sample_cells(values, 1000)
    if np.isnan(sample).all():
        sample = sample_cells(values[~np.isnan(values)], 1000)
    sample = sample[~np.isnan(sample)]
    if not len(sample) or (magnitude := np.median(np.abs(sample))) < MIN_SERIAL_DATE:
        return None
    if np.mean(~np.isnan(convert_to_seconds(sample, "compact"))) >= MIN_VALID_FRACTION:
        return "compact"
    tokens = tokenize_name(name)
    # In spend_to_date and year_to_date, "to date" means "so far".
    is_quantity = "to date" in " ".join(tokens) or not QUANTITY_TOKENS.isdisjoint(tokens)
    if is_quantity and not is_date:
        return None
    if np.nanmin(values) >= MIN_SERIAL_DATE and np.nanmax(values) <= MAX_SERIAL_DATE:
        return "serial" if is_date or not DATE_TOKENS.isdisjoint(tokens) else None
    if magnitude < MIN_UNIX_MAGNITUDE:
        return None
    for number_format, ticks in UNIX_TICKS_PER_SECOND.items():
        if magnitude / ticks < 200 * SECONDS_PER_YEAR:
            is_unix_time = is_date or _is_unix_time(name, sample / ticks, len(values))
            return number_format if is_unix_time else None
    return None


def _is_unix_time(name: str, seconds: np.ndarray, row_count: int) -> bool:
    """Return whether `seconds` are recent. The test is stricter if `name` is not a time's."""
    years, current_year = 1970 + seconds / SECONDS_PER_YEAR, date.today().year
    if has_id_or_serial_name(name):
        return False
    if not TIME_TOKENS.isdisjoint(tokenize_name(name)):
        is_recent = (years >= 1990) & (years < current_year + 20)
        return bool(is_recent[seconds > 0].sum() >= MIN_VALID_FRACTION * max(1, sum(seconds > 0)))
    is_counter = np.ptp(seconds) < 10 * row_count
    is_recent = years.min() >= 2005 and years.max() < current_year + 2
    return bool(is_recent and not is_counter and len(set(seconds)) >= MIN_UNNAMED_UNIX_COUNT)


def convert_numbers(
    numbers: np.ndarray,
    training_format: str | None,
    compute_distance: Callable[[np.ndarray], np.ndarray] | None = None,
    max_distance: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `(seconds, utc_offsets)`, with each number in `training_format` if it fits.

    A number fits if `compute_distance`, from the training range, is below `max_distance`. Any other
    number has the first of `NUMBER_FORMATS` in which it fits.
    """
    seconds = convert_to_seconds(numbers, training_format)
    utc_offsets = np.full(len(numbers), 0.0 if training_format in UNIX_TICKS_PER_SECOND else np.nan)
    if compute_distance is None:
        return seconds, utc_offsets
    best_distances = np.nan_to_num(compute_distance(seconds), nan=np.inf)
    for number_format in NUMBER_FORMATS:
        if not len(
            indices := np.flatnonzero((best_distances >= max_distance) & ~np.isnan(numbers))
        ):
            break
        candidates = convert_to_seconds(numbers[indices], number_format)
        distances = np.where(np.isnan(candidates), np.inf, compute_distance(candidates))
        is_accepted = distances < (np.inf if number_format == "compact" else max_distance)
        if is_unix := number_format in UNIX_TICKS_PER_SECOND:
            is_accepted &= np.abs(candidates) >= MIN_UNIX_MAGNITUDE
        accepted = indices[is_accepted]
        seconds[accepted], best_distances[accepted] = candidates[is_accepted], -np.inf
        utc_offsets[accepted] = 0.0 if is_unix else np.nan
    return seconds, utc_offsets


def convert_to_seconds(values: np.ndarray, number_format: str | None) -> np.ndarray:
    """Return `values` in seconds since 1970, with NaN for those invalid in `number_format`."""
    if number_format is None:
        return np.full(len(values), np.nan)
    if number_format == "compact":
        return _convert_compact_digits(values)
    if number_format == "serial":
        seconds = SPREADSHEET_EPOCH + np.round(values * SECONDS_PER_DAY)
    else:
        seconds = values / UNIX_TICKS_PER_SECOND[number_format]
    return np.where((seconds >= MIN_SECONDS) & (seconds < MAX_SECONDS), seconds, np.nan)


def _convert_compact_digits(values: np.ndarray) -> np.ndarray:
    """Convert YYYYMMDD, YYYYMMDDhhmm and YYYYMMDDhhmmss, of the years 1900 to 2099."""
    padding = np.select([values < 1e8, values < 1e12], [1e6, 1e2], 1)
    padded = np.where(values == np.floor(values), values, 0) * padding
    is_valid = (padded >= 1900e10) & (padded < 2100e10)
    digits = np.where(is_valid, padded, 1970_01_01_00_00_00).astype(np.int64)
    month, day, hour, minute, second = (digits // 100**power % 100 for power in range(4, -1, -1))
    months = ((digits // 10**10 - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    is_valid &= (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    is_valid &= (hour < 24) & (minute < 60) & (second < 60)
    seconds = days.astype(np.int64) * SECONDS_PER_DAY + 3600 * hour + 60 * minute + second
    return np.where(is_valid, seconds, np.nan)


def convert_to_numbers(seconds: np.ndarray, number_format: str, example: float) -> np.ndarray:
    """Return the inverse of `convert_to_seconds`, with as many compact digits as `example` has."""
    if number_format == "serial":
        return (seconds - SPREADSHEET_EPOCH) / SECONDS_PER_DAY
    if number_format in UNIX_TICKS_PER_SECOND:
        return seconds * UNIX_TICKS_PER_SECOND[number_format]
    texts = np.datetime_as_string(seconds.astype(np.int64).astype("datetime64[s]"))
    digit_count = len(f"{example:.0f}")
    return np.array(["".join(filter(str.isdecimal, text))[:digit_count] for text in texts], float)
