"""Formatting of synthetic dates and durations like the other cells of their column."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import time, timedelta

import numpy as np

from resample_kit.io.cells import clean_cell
from resample_kit.schema.datetimes import (
    MONTH_NAMES,
    MONTH_NUMBERS,
    SECONDS_PER_DAY,
    TIME_PATTERN,
    UNIX_EPOCH,
    get_utc_offset,
    match_date,
    split_timestamp,
)


def format_datetimes(seconds: np.ndarray, examples: Iterable[object], date_order: str) -> list[str]:
    """Return `seconds` in the format of the dates in `examples`."""
    timestamps = [
        timestamp
        for timestamp in map(split_timestamp, examples)
        if match_date(timestamp.date_text, date_order)
    ]
    # The date with the fewest digits shows whether fields are zero-padded, and the time with the
    # most fields shows the resolution.
    date_text = min(
        (timestamp.date_text for timestamp in timestamps),
        key=lambda text: (sum(map(str.isdecimal, text)), -len(text)),
    )
    _, separator, time_text = max(
        timestamps, key=lambda parts: (parts.time_text.count(":"), -len(parts.time_text))
    )
    matched_date = match_date(date_text, date_order)
    assert matched_date is not None  # `timestamps` contains only matching dates
    date_template, field_order = matched_date
    time_template = TIME_PATTERN.fullmatch(time_text)
    texts = []
    for local_seconds in seconds:
        local_time = UNIX_EPOCH + timedelta(seconds=local_seconds)
        fields = {"y": local_time.year, "m": local_time.month, "d": local_time.day}
        text = _substitute_groups(
            date_template, {group: fields[letter] for group, letter in enumerate(field_order, 1)}
        )
        if time_template:
            text += separator + _format_time(local_seconds % SECONDS_PER_DAY, time_template)
        texts.append(text)
    return texts


def format_durations(seconds: np.ndarray, examples: list[object]) -> Sequence[object]:
    """Return `seconds` as times of day or durations, with the type and format of `examples`."""
    if isinstance(examples[0], time | timedelta):
        durations = [timedelta(seconds=value) for value in seconds]
        if type(examples[0]) is time:
            return [(UNIX_EPOCH + duration).time() for duration in durations]
        return durations
    matches = filter(None, (TIME_PATTERN.fullmatch(clean_cell(cell)) for cell in examples))
    template = min(matches, key=lambda match: (not match["second"], len(match[0])))
    return [_format_time(value + get_utc_offset(template), template) for value in seconds]


def _format_time(seconds: float, template: re.Match[str]) -> str:
    minutes, second = divmod(round(abs(seconds)), 60)
    hour, minute = divmod(minutes, 60)
    fraction = re.sub(r"\d", "0", (template["second"] or "")[2:])
    fields: dict[int | str, int | str] = {
        "hour": hour,
        "minute": minute,
        "second": f"{second:02}{fraction}",
    }
    if template["meridiem"]:
        meridiem = "p" if hour % 24 >= 12 else "a"
        fields["hour"] = hour % 12 or 12
        fields["meridiem"] = meridiem.upper() if template["meridiem"].isupper() else meridiem
    sign = "-" if seconds < 0 else ""
    return sign + _substitute_groups(template, fields)


def _substitute_groups(template: re.Match[str], fields: Mapping[int | str, int | str]) -> str:
    """Return the text of `template` from its first field on, with `fields` in its groups."""
    text, offset = "", min(template.start(group) for group in fields if template[group])
    for group, value in fields.items():
        if example := template[group]:
            text += template.string[offset : template.start(group)] + _format_field(value, example)
            offset = template.end(group)
    return text + template.string[offset:]


def _format_field(value: int | str, example: str) -> str:
    if isinstance(value, str):
        return value
    if example.lower() in MONTH_NUMBERS:
        month_name = MONTH_NAMES[value - 1]
        month_name = month_name.upper() if example.isupper() else month_name.title()
        return month_name[:3] if len(example) == 3 else month_name
    is_two_digit_year = value > 999 and len(example) == 2
    return str(value % 100 if is_two_digit_year else value).zfill(len(example))
