"""The time zone of a training column, and conversion of new timestamps to it.

A timestamp's value is its clock time as written, so that the hour is the local one. UTC is the
exception: files and databases convert to it, so it says nothing about the local hour.
"""

import numpy as np
import pandas as pd

from resample_kit.schema.columns import count_non_missing
from resample_kit.schema.datetimes import ParsedDatetimes

MAX_DAYLIGHT_SAVING_SHIFT = 3600  # in seconds
MAX_ZONE_LOOKUP_SECONDS = 7e9  # from 1970; zone rules are looked up within this range


def detect_time_zone(column: pd.Series, parsed: ParsedDatetimes) -> tuple[float | None, str | None]:
    """Return the most frequent UTC offset and the zone's name, if `column` has one time zone."""
    offsets = parsed.utc_offsets[~np.isnan(parsed.utc_offsets + parsed.seconds)]
    if len(offsets) <= count_non_missing(parsed.seconds) / 2:
        return None, None
    unique_offsets, counts = np.unique(offsets, return_counts=True)
    modal_offset = float(unique_offsets[counts.argmax()])
    if zone_name := getattr(getattr(column.dtype, "tz", None), "key", None):
        return modal_offset, zone_name
    is_one_zone = np.ptp(unique_offsets) <= MAX_DAYLIGHT_SAVING_SHIFT and unique_offsets.all()
    return modal_offset if is_one_zone or len(unique_offsets) == 1 else None, None


def convert_to_training_zone(
    parsed: ParsedDatetimes, utc_offset: float, zone_name: str | None
) -> tuple[np.ndarray, int]:
    """Return the seconds per row, and how many rows keep the clock time of another zone.

    A timestamp is converted if it is in UTC, or if the training zone is UTC.
    """
    offsets = parsed.utc_offsets
    if not utc_offset and zone_name in (None, "UTC", "Etc/UTC"):
        return np.where(np.isnan(offsets), parsed.seconds, parsed.seconds - offsets), 0
    seconds, is_utc = parsed.seconds.copy(), (offsets == 0) & ~np.isnan(parsed.seconds)
    if zone_name and is_utc.any():
        lookup_seconds = seconds[is_utc].clip(-MAX_ZONE_LOOKUP_SECONDS, MAX_ZONE_LOOKUP_SECONDS)
        utc_times = pd.DatetimeIndex(lookup_seconds.astype(np.int64).astype("datetime64[s]"))
        local_times = utc_times.tz_localize("UTC").tz_convert(zone_name).tz_localize(None)
        seconds[is_utc] += (local_times - utc_times).total_seconds()
    else:
        seconds[is_utc] += utc_offset
    is_foreign = ~is_utc & (np.abs(offsets - utc_offset) > MAX_DAYLIGHT_SAVING_SHIFT)
    return seconds, int(np.count_nonzero(is_foreign))
