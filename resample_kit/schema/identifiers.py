"""Detection of identifier and row-number columns."""

import re

import numpy as np
import pandas as pd

from resample_kit.io.cells import cell_to_text
from resample_kit.schema.columns import count_non_missing
from resample_kit.schema.frames import normalize_name, tokenize_name
from resample_kit.schema.limits import MAX_ONE_HOT_CATEGORIES

ENTITY_TOKENS = (
    *("user", "customer", "client", "patient", "subject", "member"),
    *("account", "order", "product", "item", "device", "session"),
)
ID_TOKENS = {"id", "uid", "uuid", "guid", "identifier", *(f"{name}id" for name in ENTITY_TOKENS)}
PERSON_TOKENS = {"user", "customer", "client", "patient", "subject", "employee", "person"}
SERIAL_TOKENS = {"no", "nr", "num", "number", "#", "key", "serial", "ssn", "phone"}
CODE_TOKENS = {
    *("code", "zip", "zipcode", "postcode", "fips", "mcc", "naics", "sic", "isco"),
    *("icd", "icd9", "icd10", "cpt", "drg"),
}
ALPHANUMERIC_CODE_PATTERN = re.compile(r"[A-Za-z]{1,3}-?\d[\d.]*[A-Za-z]?|\d{3,}[A-Z]\d*")
MIN_ALPHANUMERIC_CODE_COUNT = 2  # a single one may be a typing error or a sentinel
INDEX_NAMES = {"", "index", "idx", "row", "rownames", "rownum", "rowid", "unnamed", "unnamed0"}
MIN_SERIAL_CODE = 1000
# With this many expected collisions, a measurement has none in only 1 of 22,000 tables.
MIN_EXPECTED_COLLISIONS = 10
MIN_ID_UNIQUE_FRACTION = 0.95


def has_id_name(name: str) -> bool:
    """Return whether the first or the last token of the column `name` is one of `ID_TOKENS`."""
    tokens = tokenize_name(name)
    return not ID_TOKENS.isdisjoint(tokens[:1] + tokens[-1:])


def has_id_or_serial_name(name: str) -> bool:
    """Return whether the column `name` has the form of account_id or of account_no."""
    return has_id_name(name) or not SERIAL_TOKENS.isdisjoint(tokenize_name(name)[-1:])


def has_person_name(name: str) -> bool:
    """Return whether the column `name` has the form of patient, patient_name or surname."""
    stem = normalize_name(name).removesuffix("name")
    return stem in PERSON_TOKENS or stem in ("", "first", "last", "full", "sur")


def is_code_column(name: str, values: np.ndarray) -> bool:
    """Return whether `name` marks the integer `values` as categorical codes.

    The magnitude distinguishes a code such as account_no from a count such as visit_no.
    """
    if has_id_name(name) or not CODE_TOKENS.isdisjoint(tokenize_name(name)[-1:]):
        return True
    return has_id_or_serial_name(name) and bool(np.fmin.reduce(values) >= MIN_SERIAL_CODE)


def has_alphanumeric_codes(column: pd.Series) -> bool:
    """Return whether `column` has codes such as V57 or E812.0, among numerals that repeat."""
    cells = [cell_to_text(cell).strip() for cell in column.dropna().drop_duplicates()]
    code_count = sum(bool(ALPHANUMERIC_CODE_PATTERN.fullmatch(cell)) for cell in cells)
    return code_count >= MIN_ALPHANUMERIC_CODE_COUNT and len(cells) <= column.count() / 2


def is_numeric_id(name: str, values: np.ndarray, frame: pd.DataFrame) -> bool:
    """Return whether the integer `values`, one per row of `frame`, identify or number the rows."""
    if np.nanmax(values) - np.nanmin(values) < count_non_missing(values) / 10 - 1:
        return False  # the fast path for most columns
    present_values = values[~np.isnan(values)]
    sorted_values = np.sort(present_values)
    sorted_steps = np.diff(sorted_values)
    row_count, unique_count = len(present_values), 1 + int(np.count_nonzero(sorted_steps))
    is_high_cardinality = unique_count > MAX_ONE_HOT_CATEGORIES
    is_mostly_unique = unique_count >= row_count / 2
    if normalize_name(name) in INDEX_NAMES and is_mostly_unique:
        return is_high_cardinality or unique_count == row_count
    if has_id_name(name) or (is_high_cardinality and is_code_column(name, values)):
        return unique_count >= MIN_ID_UNIQUE_FRACTION * row_count
    if unique_count < max(10, row_count / 10):
        return False
    if (sorted_steps == 1).all():
        return True
    row_steps = np.diff(present_values)
    if (row_steps == row_steps[0]).all() or (is_mostly_unique and np.mean(row_steps == 1) > 0.9):
        return True  # a counter, which may restart where files were concatenated
    # Measurements this dense would collide at random (the birthday problem), in any row order.
    # Identifiers do not, except in duplicate rows.
    expected_collisions = unique_count**2 / (2 * (sorted_values[-1] - sorted_values[0] + 1))
    excess_collisions = expected_collisions - MIN_EXPECTED_COLLISIONS
    if excess_collisions < 0:
        return False
    if row_count - unique_count <= excess_collisions / 20:
        return True
    repeated_values = np.unique(sorted_values[1:][sorted_steps == 0])
    return _are_duplicate_rows(
        frame, values, repeated_values[:: max(1, len(repeated_values) // 10)]
    )


def _are_duplicate_rows(
    frame: pd.DataFrame, values: np.ndarray, repeated_values: np.ndarray
) -> bool:
    """Return whether the first two rows with each of `repeated_values` are equal in all columns."""
    if frame.shape[1] < 3:  # too few other columns for equality to be evidence
        return False
    pairs = (frame.iloc[np.flatnonzero(values == value)[:2]] for value in repeated_values)
    return all(pair.iloc[0].equals(pair.iloc[1]) for pair in pairs)
