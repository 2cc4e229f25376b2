"""Detection of a pickle's format, and unpickling in any format."""

import io

import joblib

from resample_kit.legacy.bytecode import check_no_stubs
from resample_kit.results.record import JSONObject
lazy from resample_kit.legacy.format1.unpickler import unpickle_format1

PACKAGE_MARKER = b"resample_kit."
RESTORE_MARKER = b"resample_kit.stored"  # in format 2 and later
ARCHIVE_MARKERS = (b"PK\x03\x04", b"manifest.json")  # in format 3 and later


def is_legacy_pickle(pickled: bytes) -> bool:
    """Return whether `pickled` holds objects of this package in format 1 or 2."""
    return PACKAGE_MARKER in pickled and not all(marker in pickled for marker in ARCHIVE_MARKERS)


def unpickle_legacy(pickled: bytes, result: JSONObject) -> object:
    """Return the converted content of `pickled`. `result` is its run's result.json, or empty."""
    if RESTORE_MARKER in pickled:
        value = joblib.load(io.BytesIO(pickled))
    else:
        value = unpickle_format1(pickled, result)
    check_no_stubs(value)
    return value
