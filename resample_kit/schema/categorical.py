"""The parser for categorical and Boolean columns, which maps cells to category codes."""

import re
from collections import Counter
from collections.abc import Collection, Set
from dataclasses import dataclass, field
from hashlib import blake2b
from math import inf, isnan, nan

import numpy as np
import pandas as pd

from resample_kit.exceptions import format_values
from resample_kit.io.cells import DEFAULT_MISSING_TOKENS, MISSING_TOKENS, clean_cell, normalize_cell
from resample_kit.io.numbers import MAX_EXACT_INTEGER, parse_number
from resample_kit.schema.booleans import BOOLEAN_TOKENS, is_boolean_vocabulary
from resample_kit.schema.columns import MAX_EXAMPLE_COUNT, Column, FactorizedColumn, format_examples
from resample_kit.schema.context import ParseContext
from resample_kit.schema.identifiers import has_id_name, has_id_or_serial_name, has_person_name
from resample_kit.schema.limits import MAX_ONE_HOT_CATEGORIES
from resample_kit.schema.parsed_table import UNSEEN_CODE
from resample_kit.stored import Stored

# Starts the key of a category that differs from another only in letter case.
CASE_SENSITIVE_PREFIX = "\0"
CHECK_MARKS = {"x", "\u2713", "\u2714"}
MIN_ROWS_TO_STORE_NAME = 10
MAX_NAME_LENGTH = 60
# An email address, a run of six digits, or nine digits in groups, as in a phone number.
IDENTIFIER_PATTERN = re.compile(r"\w@\w|\d{6}|(?:\d[ .()-]{0,2}){9}")


@dataclass(frozen=True)
class CategoricalParser(Stored):
    """Maps cells to category codes, in sorted order: false before true, and 9 before 10.

    Keys are stored as hashes, so that a stored model does not disclose an individual's value.
    Only the frequent categories of a low-cardinality column keep their names, for the subgroup
    report.
    """

    name: str
    category_count: int
    hashes: np.ndarray  # of all known keys, sorted
    codes: np.ndarray  # the category code per element of `hashes`
    is_boolean: bool
    missing_code: float  # of an empty cell: NaN, unless the column has one value and empty cells
    category_names: dict[int, str] = field(default_factory=dict)  # by code
    missing_tokens: tuple[str, ...] = DEFAULT_MISSING_TOKENS  # missing, unless a known key

    @property
    def is_id(self) -> bool:
        is_high_cardinality = self.category_count > MAX_ONE_HOT_CATEGORIES
        return has_id_name(self.name) or (is_high_cardinality and has_id_or_serial_name(self.name))

    @classmethod
    def fit(
        cls,
        name: str,
        factorized: FactorizedColumn,
        context: ParseContext,
        as_boolean: bool = False,
    ) -> CategoricalParser:
        """Return the parser for the column `factorized`. With `as_boolean`, 1 and 1.0 are equal."""
        spellings = factorized.group_spellings(normalize_integer if as_boolean else normalize_cell)
        for token in spellings.keys() & _select_missing_tokens(spellings, factorized.is_declared):
            del spellings[token]
        categories = _split_case_variants(name, factorized, spellings, context)
        keys = sorted(categories, key=_get_sort_key)
        code_by_key, missing_code = {key: code for code, key in enumerate(keys)}, nan
        if len(keys) == 1 and factorized.counts[categories[keys[0]]].sum() < len(factorized.codes):
            # One value and empty cells form a Boolean, in which an empty cell is the opposite.
            code_by_key[keys[0]] = BOOLEAN_TOKENS.get(keys[0], 1)
            missing_code = 1.0 - code_by_key[keys[0]]
        is_boolean = bool(keys) and (not isnan(missing_code) or is_boolean_vocabulary(keys))
        category_count = len(keys) if isnan(missing_code) else 2

        boolean_codes = {"0": 0, "1": 1} if is_boolean and category_count == 2 else {}
        known_codes = boolean_codes | _find_aliases(code_by_key, is_boolean) | code_by_key
        hashes = _hash_keys(list(known_codes))
        hash_order = hashes.argsort()
        category_names = {}
        for key in [] if _is_sensitive(name, keys) else keys:
            if factorized.counts[categories[key]].sum() >= MIN_ROWS_TO_STORE_NAME:
                most_frequent_cell = factorized.uniques[categories[key][0]]
                category_names[code_by_key[key]] = clean_cell(most_frequent_cell)[:MAX_NAME_LENGTH]
        return cls(
            name=name,
            category_count=category_count,
            hashes=hashes[hash_order],
            codes=np.array(list(known_codes.values()), np.int32)[hash_order],
            is_boolean=is_boolean,
            missing_code=missing_code,
            category_names=category_names,
        )

    def parse(self, column: Column, context: ParseContext) -> np.ndarray:
        """Return the category code per row, or `UNSEEN_CODE`, or `missing_code`."""
        return self.parse_factorized(FactorizedColumn.from_column(column), context)

    def parse_factorized(self, factorized: FactorizedColumn, context: ParseContext) -> np.ndarray:
        codes = self._encode_cells(factorized.uniques)
        if (is_unseen := codes == UNSEEN_CODE).any():
            examples = format_examples(factorized.uniques[is_unseen][: MAX_EXAMPLE_COUNT + 1])
            context.add_cell_count(
                "unseen-categories",
                self.name,
                factorized.counts[is_unseen].sum(),
                f"cell(s) with categories that were not seen in training ({examples}).",
            )
        return factorized.expand_to_rows(codes, self.missing_code)

    def format_cells(self, values: np.ndarray, template: pd.Series) -> list[object]:
        """Return each code of `values` as its most frequent spelling in `template`."""
        factorized = FactorizedColumn.from_column(template)
        codes = self._encode_cells(factorized.uniques).tolist()
        ascending_indices = np.argsort(factorized.counts, kind="stable")
        cell_by_code = {codes[index]: factorized.uniques[index] for index in ascending_indices}
        return [cell_by_code.get(code) for code in values.tolist()]

    def _encode_cells(self, cells: np.ndarray) -> np.ndarray:
        keys = [normalize_cell(cell) for cell in cells]
        codes = self._look_up_codes(keys)
        unmatched = (codes == UNSEEN_CODE).nonzero()[0].tolist()
        if not unmatched:
            return codes
        exact_codes = self._look_up_codes(
            [CASE_SENSITIVE_PREFIX + clean_cell(cells[index]) for index in unmatched]
        )
        alias_codes = self._look_up_codes(
            [_canonicalize_key(keys[index], self.is_boolean) for index in unmatched]
        )
        codes[unmatched] = np.where(exact_codes == UNSEEN_CODE, alias_codes, exact_codes)
        missing_tokens = set(self.missing_tokens)
        if isnan(self.missing_code):
            # "None" may be a category, except where an empty cell has the same meaning.
            missing_tokens.discard("none")
        for index in unmatched:
            if codes[index] == UNSEEN_CODE and keys[index] in missing_tokens:
                codes[index] = self.missing_code
        return codes

    def _look_up_codes(self, keys: list[str]) -> np.ndarray:
        hashes = _hash_keys(keys)
        indices = self.hashes.searchsorted(hashes) % len(self.hashes)
        return np.where(self.hashes[indices] == hashes, self.codes[indices], UNSEEN_CODE)


def normalize_integer(cell: object) -> str:
    """Return `normalize_cell(cell)`, with 1, +1 and 1.0 all mapped to "1"."""
    text = normalize_cell(cell)
    match = re.fullmatch(r"\+?(-?[1-9]\d*|0)(?:[.,]0{1,2}|\.0*)?", text)
    return match[1] if match else text


def _select_missing_tokens(keys: Collection[str], is_declared: bool) -> Set[str]:
    """Return the tokens that denote a missing value in a column with these `keys`."""
    if is_declared:
        return {""}
    # "None" is a category. So is "-" together with "+", and "NA" together with "EU" and "US".
    other_keys = set(keys) - MISSING_TOKENS
    category_tokens = {"none", "-"} if "+" in other_keys else {"none"}
    are_two_letter_codes = all(re.fullmatch("[a-z]{2}", key) for key in other_keys)
    if other_keys and are_two_letter_codes and other_keys != {"no"}:
        category_tokens.add("na")
    return MISSING_TOKENS - category_tokens


def _split_case_variants(
    name: str, factorized: FactorizedColumn, spellings: dict[str, list[int]], context: ParseContext
) -> dict[str, list[int]]:
    """Return the indices per category key: Male and male are one, but AA, Aa and aa are three."""
    is_case_sensitive = (
        (len(spellings) == 1 or all(len(key) <= 2 for key in spellings))
        and not is_boolean_vocabulary(spellings)
        and not spellings.keys() <= CHECK_MARKS
    )
    categories: dict[str, list[int]] = {}
    ambiguous_variants = []
    for key, indices in spellings.items():
        variants = factorized.group_by_case(indices) if len(indices) > 1 else {}
        are_frequent = len(variants) > 1 and factorized.has_frequent_variants(variants)
        if len(variants) > 1 and (factorized.is_declared or (are_frequent and is_case_sensitive)):
            for variant, variant_indices in variants.items():
                categories[CASE_SENSITIVE_PREFIX + variant] = variant_indices
        else:
            categories[key] = indices
        if are_frequent and not factorized.is_declared and key not in BOOLEAN_TOKENS:
            ambiguous_variants = list(variants)
    if ambiguous_variants:
        is_sensitive = _is_sensitive(name, categories)
        examples = "" if is_sensitive else f" ({format_values(ambiguous_variants)})"
        treatment = "separate categories" if is_case_sensitive else "one category"
        context.add_diagnostic(
            "case-variants",
            name,
            f"has values that differ only in case{examples}. They are treated as {treatment}.",
        )
    return categories


def _is_sensitive(name: str, keys: Collection[str]) -> bool:
    """Return whether a category name of this column could identify an individual."""
    return (
        len(keys) > MAX_ONE_HOT_CATEGORIES
        or has_id_or_serial_name(name)
        or (has_person_name(name) and not is_boolean_vocabulary(keys))
        or any(IDENTIFIER_PATTERN.search(key) for key in keys)
    )


def _get_sort_key(key: str) -> tuple[float, str]:
    """Return a key that sorts integers numerically, before all other categories."""
    is_integer = len(key) < 20 and key.removeprefix("-").isdecimal()
    return (int(key), "") if is_integer else (inf, key)


def _find_aliases(code_by_key: dict[str, int], is_boolean: bool) -> dict[str, int]:
    """Return the code for each canonical form that belongs to exactly one key."""
    canonical_keys = {key: _canonicalize_key(key, is_boolean) for key in code_by_key}
    key_counts = Counter(canonical_keys.values())
    return {
        alias: code_by_key[key] for key, alias in canonical_keys.items() if key_counts[alias] == 1
    }


def _canonicalize_key(key: str, is_boolean: bool) -> str:
    """Return the form that a round trip through another program keeps: 7 for 007, 1 for yes."""
    if key[:1].isalpha() and not is_boolean:
        return key
    value, unit = parse_number(key)
    if not any(unit) and abs(value) < MAX_EXACT_INTEGER:
        key = normalize_cell(value)
    if not is_boolean or key == "-1":  # in a column of 0 and 1, the meaning of -1 is unknown
        return key
    return str(BOOLEAN_TOKENS.get(key, 1 if key in CHECK_MARKS else key))


def _hash_keys(keys: list[str]) -> np.ndarray:
    digests = (blake2b(key.encode(errors="replace"), digest_size=8).digest() for key in keys)
    return np.frombuffer(b"".join(digests), "<u8")
