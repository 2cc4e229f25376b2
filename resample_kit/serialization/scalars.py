"""Encodings of the scalar types that JSON lacks, for class labels and parameter values."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class ScalarCodec:
    python_type: type
    to_arguments: Callable[[Any], list[Any]]  # the arguments are encoded recursively
    from_arguments: Callable[..., Any]


def _format_text(value: object) -> list[str]:
    return [str(value)]


def _split_datetime(value: datetime | time) -> list[object]:
    return [value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold]


def _parse_datetime(text: str, zone: timezone | ZoneInfo | None, fold: int) -> datetime:
    return datetime.fromisoformat(text).replace(tzinfo=zone, fold=fold)


def _parse_time(text: str, zone: timezone | ZoneInfo | None, fold: int) -> time:
    return time.fromisoformat(text).replace(tzinfo=zone, fold=fold)


def _make_timestamp(utc_time: np.datetime64, zone: timezone | ZoneInfo | None) -> pd.Timestamp:
    timestamp = pd.Timestamp(utc_time)
    return timestamp if zone is None else timestamp.tz_localize("UTC").tz_convert(zone)


SCALAR_CODECS = {
    "float": ScalarCodec(float, _format_text, float),  # used only for NaN and infinities
    "complex": ScalarCodec(complex, lambda value: [value.real, value.imag], complex),
    "decimal": ScalarCodec(Decimal, _format_text, Decimal),
    "fraction": ScalarCodec(Fraction, _format_text, Fraction),
    "bytes": ScalarCodec(bytes, lambda value: [value.hex()], bytes.fromhex),
    "uuid": ScalarCodec(UUID, _format_text, UUID),
    "path": ScalarCodec(type(Path()), lambda value: [value.as_posix()], Path),
    "date": ScalarCodec(date, _format_text, date.fromisoformat),
    "time": ScalarCodec(time, _split_datetime, _parse_time),
    "datetime": ScalarCodec(datetime, _split_datetime, _parse_datetime),
    "timedelta": ScalarCodec(
        timedelta, lambda value: [value.days, value.seconds, value.microseconds], timedelta
    ),
    "utc-offset": ScalarCodec(timezone, lambda value: [value.utcoffset(None)], timezone),
    "time-zone": ScalarCodec(ZoneInfo, lambda value: [value.key], ZoneInfo),
    "pandas-timestamp": ScalarCodec(
        pd.Timestamp, lambda value: [value.to_datetime64(), value.tzinfo], _make_timestamp
    ),
    "pandas-timedelta": ScalarCodec(
        pd.Timedelta, lambda value: [value.to_timedelta64()], pd.Timedelta
    ),
    "pandas-interval": ScalarCodec(
        pd.Interval, lambda value: [value.left, value.right, value.closed], pd.Interval
    ),
    "pandas-period": ScalarCodec(
        pd.Period,
        lambda value: [value.ordinal, value.freqstr],
        lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    ),
}
SCALAR_NAMES = {codec.python_type: name for name, codec in SCALAR_CODECS.items()}
