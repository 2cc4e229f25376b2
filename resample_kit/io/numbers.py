"""Parsing of formatted numbers: 1,234.5 and 1.234,5, (12) and 12-, $12 and 12 kg."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import islice
from math import isnan, nan
from numbers import Real
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resample_kit.io.cells import cell_to_text

type ArrowStrings = pa.Array | pa.ChunkedArray
type Unit = tuple[str, str]  # (prefix, suffix)

NO_UNIT = ("", "")
CURRENCY_REGEX = r"(?:[A-Z]{0,2}\$|[€£¥₹]|USD|EUR|GBP|CHF)"
NUMERIC_CODE_REGEX = r"^\s*(0\d+|\+\d{7,})\s*$"  # 007 and +447700900123 are not quantities
OPPOSITE_MARK = {".": ",", ",": "."}
MAX_DECIMAL_MARK_VOTES = 40
MAX_EXACT_INTEGER = 2**53  # above it, float64 loses the last digits
COMMON_MISSING_TOKENS = ["", "?", "NA", "N/A", "n/a", "NULL", "null"]
PRECHECK_SIZE = 100  # values that are tested first, so that most columns fail early


class Quantity(NamedTuple):
    value: float
    unit: Unit = NO_UNIT


NOT_A_NUMBER = Quantity(nan)


def _compile_number_pattern(decimal_mark: str, thousands_mark: str) -> re.Pattern[str]:
    return re.compile(
        rf"""(?P<bracket>\()? (?P<sign>[-+]?) (?P<prefix>(?:{CURRENCY_REGEX}\ *)?)
        (?P<inner_sign>-?) (?=[{decimal_mark}]?\d)
        (?P<integer> [1-9]\d{{0,2}} (?:,\d\d(?=,))* (?:[{thousands_mark}'\u2019\ ]\d{{3}})+ | \d*)
        (?:[{decimal_mark}](?P<fraction>\d*))? (?P<exponent>(?:[eE][-+]?\d+)?) (?P<last_sign>-?)
        (?P<suffix>(?:\ ?(?:[%$€£¥₹°]|[^\W\d_])(?:[^\W\d_]|/){{0,9}})?) (?(bracket)\))""",
        re.VERBOSE,
    )


NUMBER_PATTERNS = {mark: _compile_number_pattern(mark, OPPOSITE_MARK[mark]) for mark in ".,"}


def parse_number(cell: object, decimal_mark: str = ".") -> Quantity:
    """Return the value of `cell` (NaN if invalid) and its unit. `decimal_mark` resolves 1,234."""
    if not isinstance(cell, str | bytes):
        return Quantity(float(cell) if isinstance(cell, Real | Decimal | np.bool_) else nan)
    quantity = _parse_text(text := cell_to_text(cell), decimal_mark)
    return _parse_text(text, OPPOSITE_MARK[decimal_mark]) if isnan(quantity.value) else quantity


def _parse_text(text: str, decimal_mark: str) -> Quantity:
    unsigned = text.removeprefix("-")
    if unsigned.replace(decimal_mark, "", 1).isdecimal() or unsigned.lower() in ("inf", "infinity"):
        return Quantity(float(text.replace(decimal_mark, ".")))
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").strip()
    if not (match := NUMBER_PATTERNS[decimal_mark].fullmatch(text)):
        return NOT_A_NUMBER
    integer_digits = "".join(filter(str.isdecimal, match["integer"]))
    magnitude = float(f"{integer_digits}.{match['fraction'] or 0}{match['exponent']}")
    is_negative = match["bracket"] or "-" in match.group("sign", "inner_sign", "last_sign")
    return Quantity(-magnitude if is_negative else magnitude, (match["prefix"], match["suffix"]))


def parse_plain_floats(strings: ArrowStrings, decimal_mark: str) -> np.ndarray | None:
    """Return `strings` as floats, or None unless each is an unformatted number or is missing.

    This is the vectorized fast path for `parse_number`.
    """
    if decimal_mark == ",":
        if pc.any(pc.match_substring(strings, ".")).as_py():
            return None
        strings = pc.replace_substring(strings, ",", ".")
    if (values := try_cast(strings, pa.float64())) is not None:
        return values
    is_missing = pc.is_in(strings, pa.array(COMMON_MISSING_TOKENS))
    if not pc.any(is_missing).as_py():
        return None
    return try_cast(pc.if_else(is_missing, None, strings), pa.float64())


def try_cast(strings: ArrowStrings, data_type: pa.DataType) -> np.ndarray | None:
    """Return `strings` cast to `data_type`, or None if any element is invalid."""
    try:
        strings[:PRECHECK_SIZE].cast(data_type)  # a cast that fails on every element is slow
        return strings.cast(data_type).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _parse_with_both_marks(cells: Iterable[object]) -> Iterator[tuple[str, float, float]]:
    """Yield `(text, point_value, comma_value)` for each string with a point or a comma."""
    for text in (cell_to_text(cell) for cell in cells if isinstance(cell, str | bytes)):
        if "." in text or "," in text:
            yield text, _parse_text(text, ".").value, _parse_text(text, ",").value


def count_decimal_marks(cells: Iterable[object]) -> Counter[str]:
    """Count the first `cells` that are valid with only one decimal mark, by that mark."""
    votes = (
        "." if isnan(comma_value) else ","
        for _, point_value, comma_value in _parse_with_both_marks(cells)
        if isnan(point_value) != isnan(comma_value)
    )
    return Counter(islice(votes, MAX_DECIMAL_MARK_VOTES))


def detect_decimal_mark(cells: Iterable[object]) -> str | None:
    """Return the majority mark among the `cells` that are valid with only one mark, or None."""
    vote_counts = count_decimal_marks(cells)
    return max(vote_counts, key=vote_counts.__getitem__, default=None)


def find_ambiguous_number(cells: Iterable[object]) -> str:
    """Return the first cell, such as 1.234, whose value depends on the decimal mark, or ""."""
    for text, point_value, comma_value in _parse_with_both_marks(cells):
        if abs(point_value - comma_value) > 0:
            return text
    return ""


def are_integers(values: np.ndarray) -> bool:
    """Return whether `values` has non-NaN elements, and all are exactly represented integers."""
    if any((subset > np.floor(subset)).any() for subset in (values[:PRECHECK_SIZE], values)):
        return False
    return bool(np.fmax.reduce(np.abs(values), initial=np.nan) < MAX_EXACT_INTEGER)


def has_numeric_codes(strings: ArrowStrings, values: np.ndarray) -> bool:
    """Return whether `strings` has a code such as 007, or an integer that `values` rounds."""
    if are_integers(values):
        candidates = pc.unique(strings.filter(pc.less(strings, "1")))
        return bool(pc.any(pc.match_substring_regex(candidates, NUMERIC_CODE_REGEX)).as_py())
    if not (is_inexact := np.abs(values) >= MAX_EXACT_INTEGER).any():
        return False
    is_integer = pc.match_substring_regex(strings.filter(is_inexact), r"^\W*\d+\s*$")
    return bool(pc.any(is_integer).as_py())


def find_equivalent_spellings(
    strings: ArrowStrings, sample: Iterable[object], decimal_mark: str
) -> list[str]:
    """Return two cells such as 1.1 and 1.10, which are one number but may be two codes, or [].

    Codes repeat, so `strings` is searched only if its `sample` has duplicates.
    """
    decimal_cells = [cell for cell in sample if isinstance(cell, str) and decimal_mark in cell]
    if len(set(decimal_cells)) >= 0.95 * len(decimal_cells):
        return []
    uniques = pc.unique(pc.utf8_trim_whitespace(pc.unique(strings)))
    uniques = uniques.filter(pc.match_substring(uniques, decimal_mark))
    stems = pc.utf8_rtrim(uniques, "0")
    stem_counts = stems.value_counts()
    shared_stems = stem_counts.field("values").filter(pc.greater(stem_counts.field("counts"), 1))
    return sorted(uniques.filter(pc.is_in(stems, shared_stems[:1])).to_pylist())[:2]
