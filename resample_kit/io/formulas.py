"""Reversible escaping of strings that a spreadsheet would evaluate as formulas (CSV injection)."""

import pyarrow as pa
import pyarrow.compute as pc

from resample_kit.io.numbers import ArrowStrings

# Existing leading apostrophes get one more, so that `unescape_formulas` is an exact inverse.
FORMULA_REGEX = r"(?s)^'*[\s\pZ]*[-+=@]."
# A signed number (-5, -1,5 kg, -$3) or a run of signs (+, --) calls no function: no escaping.
LITERAL_REGEX = r"^'*\s*[-+]([-+]*|[$€£]?[\d.,' ]*\d([eE][-+]?\d+)? ?\pL{0,9}[%€£]?)\s*$"


def escape_formulas(strings: ArrowStrings) -> ArrowStrings:
    """Return `strings` with an apostrophe before each formula."""
    if not pc.any(is_formula := _match_formulas(strings)).as_py():
        return strings
    return pc.if_else(is_formula, pc.utf8_replace_slice(strings, 0, 0, "'"), strings)


def unescape_formulas(strings: ArrowStrings) -> ArrowStrings:
    """Return `strings` without the apostrophes that `escape_formulas` added."""
    if not pc.any(has_apostrophe := pc.starts_with(strings, "'")).as_py():
        return strings
    is_escaped = pc.and_(has_apostrophe, _match_formulas(strings))
    return pc.if_else(is_escaped, pc.utf8_slice_codeunits(strings, 1), strings)


def _match_formulas(strings: ArrowStrings) -> pa.BooleanArray | pa.ChunkedArray:
    is_candidate = pc.match_substring_regex(strings, FORMULA_REGEX)
    if not pc.any(is_candidate).as_py():
        return is_candidate
    return pc.and_not(is_candidate, pc.match_substring_regex(strings, LITERAL_REGEX))
