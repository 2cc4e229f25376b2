"""Discretization of a column into a few named bins: its categories, or ranges of its values."""

from dataclasses import dataclass
from math import floor, log10

import numpy as np

from resample_kit.schema.anonymity import MIN_ANONYMOUS_ROWS
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.limits import MAX_ONE_HOT_CATEGORIES
from resample_kit.schema.parsers import ColumnParser, DatetimeParser, NumericParser
from resample_kit.stored import Stored

EDGE_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
MIN_CATEGORY_FRACTION = 0.02  # for a category of a high-cardinality column to get a separate bin
MAX_QUANTILE_ROWS = 20_000
MISSING_LABEL = "(empty)"
UNSEEN_LABEL = "(unseen category)"


@dataclass(frozen=True)
class Bins(Stored):
    """The bins of one column. The last bin is for missing values.

    For a categorical column, the bin before the last is for all categories that are not in `keys`.
    Text, date and id columns are binned only as present or missing, because new rows are expected
    to have new values.
    """

    column: str
    keys: np.ndarray  # sorted: category codes, or the upper bounds of all ranges but the last
    key_names: list[str]
    is_ordered: bool
    is_high_cardinality: bool = False  # `keys` has only the most frequent categories, unnamed

    @classmethod
    def from_values(cls, parser: ColumnParser, values: np.ndarray) -> Bins:
        """Return the bins of `values`, which are the output of `parser`."""
        present = _sample_present_values(values)
        if isinstance(parser, CategoricalParser) and not parser.is_id:
            return cls._from_category_codes(parser, present)
        if not isinstance(parser, NumericParser) or not len(present):
            return cls(parser.name, np.empty(0), [], is_ordered=True)
        present = np.sort(present)
        minimum, maximum = present[0], present[-1]
        edges = np.unique(compute_rounded_quantiles(present, np.array(EDGE_QUANTILES)))
        if edges[0] >= maximum > minimum:  # nearly every row has the maximum
            edges = compute_rounded_quantiles(present[present < maximum], np.ones(1))
        edges = edges[edges < maximum]
        return cls(parser.name, edges, [f"{edge:.12g}" for edge in edges], is_ordered=True)

    @classmethod
    def _from_category_codes(cls, parser: CategoricalParser, codes: np.ndarray) -> Bins:
        keys = np.arange(parser.category_count)
        is_high_cardinality = parser.category_count > MAX_ONE_HOT_CATEGORIES
        if is_high_cardinality:
            counts = np.bincount(codes[codes >= 0].astype(int), minlength=parser.category_count)
            keys = keys[counts >= max(MIN_CATEGORY_FRACTION * len(codes), 4 * MIN_ANONYMOUS_ROWS)]
        names = [_get_category_name(parser, code) for code in keys.tolist()]
        return cls(
            parser.name, keys, names, is_ordered=False, is_high_cardinality=is_high_cardinality
        )

    @property
    def bin_count(self) -> int:
        return len(self.keys) + 2

    @property
    def has_subgroups(self) -> bool:
        """Whether the present values fall into several bins that have names."""
        return len(self.keys) > 0 and not self.is_high_cardinality

    def assign_bins(self, values: np.ndarray) -> np.ndarray:
        """Return the bin index of each of `values`."""
        bin_indices = self.keys.searchsorted(values)
        if not self.is_ordered:
            bin_indices[np.append(self.keys, np.nan)[bin_indices] != values] = len(self.keys)
        bin_indices[np.isnan(values)] = self.bin_count - 1
        return bin_indices.astype(np.uint8)

    def get_subgroup_masks(self) -> dict[str, np.ndarray]:
        """Return a mask over the bins for each category, or each union of adjacent ranges."""
        last, names = len(self.keys), self.key_names
        if self.is_ordered:
            spans = {f"up to {upper}": (0, end) for end, upper in enumerate(names)}
            for start, lower in enumerate(names, start=1):
                spans[f"over {lower}"] = start, last
                for end in range(start, last):
                    spans[f"over {lower}, up to {names[end]}"] = start, end
        else:
            spans = {name: (index, index) for index, name in enumerate(names)}
            if not self.is_high_cardinality:
                spans[UNSEEN_LABEL] = last, last
        spans[MISSING_LABEL] = last + 1, last + 1
        indices = np.arange(self.bin_count)
        return {name: (start <= indices) & (indices <= end) for name, (start, end) in spans.items()}


def compute_representative_values(
    parser: ColumnParser, values: np.ndarray, count: int
) -> np.ndarray:
    """Return `count` values with the distribution of `values`, including its missing fraction.

    For a text column, all of them are missing.
    """
    if not isinstance(parser, NumericParser | DatetimeParser | CategoricalParser):
        return np.full(count, np.nan)
    present = np.sort(_sample_present_values(values))
    missing_count = round(count * float(np.isnan(values).mean())) if len(present) else count
    if missing_count == count:
        return np.full(count, np.nan)
    fractions = (np.arange(count - missing_count) + 0.5) / (count - missing_count)
    if isinstance(parser, CategoricalParser):
        quantiles = present[(fractions * len(present)).astype(int)]
    else:
        quantiles = compute_rounded_quantiles(present, fractions)
    return np.append(quantiles, np.full(missing_count, np.nan))


def compute_rounded_quantiles(sorted_values: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Return quantiles that identify no row, rounded to the spacing of the values around them.

    A frequent value is rounded up, and more finely, so that a bin that ends there includes it.
    """
    row_count = len(sorted_values)

    def get_value(index: int) -> float:
        return float(sorted_values[min(max(index, 0), row_count - 1)])

    half_window, quantiles = max(2, round(0.03 * row_count)), []
    indices = (fractions * row_count).astype(int).clip(0, row_count - 1)
    starts = sorted_values.searchsorted(sorted_values[indices]).tolist()
    stops = sorted_values.searchsorted(sorted_values[indices], "right").tolist()
    for index, start, stop in zip(indices.tolist(), starts, stops, strict=True):
        value = get_value(index)
        is_frequent = stop - start >= max(MIN_ANONYMOUS_ROWS, MIN_CATEGORY_FRACTION * row_count)
        if is_frequent:
            spacings = value - get_value(start - 1), get_value(stop) - value
            scale = min(filter(None, spacings), default=abs(value) or 1.0) / 20
        else:
            scale = (get_value(index + half_window) - get_value(index - half_window)) / 2
        digits = -floor(log10(scale or abs(value) or 1.0))
        rounded = round(value, digits)
        is_excluded = is_frequent and rounded < value
        quantiles.append(round(rounded + 10.0**-digits, digits) if is_excluded else rounded)
    return np.array(quantiles)


def _sample_present_values(values: np.ndarray) -> np.ndarray:
    sample = values[:: len(values) // MAX_QUANTILE_ROWS + 1]
    return sample[~np.isnan(sample)]


def _get_category_name(parser: CategoricalParser, code: int) -> str:
    default = "(blank)" if code == parser.missing_code else f"(category {code + 1})"
    return parser.category_names.get(code, default)
