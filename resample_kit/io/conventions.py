"""The decimal mark and the date orders of a file, which are detected once for all its rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from resample_kit.io.dtypes import SAMPLE_SIZE, sample_strings
from resample_kit.io.numbers import count_decimal_marks, find_ambiguous_number

# A convention is adopted if this many distinct cells require it, and fewer require the opposite.
# One stray cell therefore changes no other row.
MIN_EVIDENCE_COUNT = 3
# Batches with ambiguous cells wait for the evidence in later rows, up to this many bytes.
MAX_PENDING_BYTES = 2**28
NUMERIC_DATE_PATTERN = re.compile(r"^\s*(\d\d?)[-/.](\d\d?)[-/.](?:\d{4}|\d\d)\b")
DATE_PREFIX_REGEX = r"^(?P<date>\s*[-/.\d]{6,10})"


@dataclass
class FileConventions:
    """Collects the evidence in a file's batches of strings, until each convention is settled."""

    specified_mark: str | None
    separator: str
    _mark_counts: Counter[str] = field(default_factory=Counter)
    _dates: dict[str, dict[str, set[str]]] = field(
        default_factory=lambda: defaultdict(lambda: {"dmy": set(), "mdy": set()})
    )  # by column name and date order, the dates that are valid only in that order
    _detected_mark: str | None = None
    _date_orders: dict[str, str] = field(default_factory=dict)

    @property
    def decimal_mark(self) -> str | None:
        # "1,2" may be a list, in a comma-separated file with decimal points.
        is_certain = self._detected_mark != self.separator
        return self.specified_mark or (self._detected_mark if is_certain else None)

    @property
    def ambiguous_marks(self) -> str:
        """1,234 is ambiguous in any file, and 1.234 if there is evidence of decimal commas."""
        return ".," if self.separator == ";" or self._detected_mark == "," else ","

    def make_attrs(self) -> dict[Hashable, object]:
        return {
            "decimal": self.decimal_mark,
            "is_decimal_detected": bool(self.decimal_mark and not self.specified_mark),
            "ambiguous_marks": self.ambiguous_marks,
            "detected_date_orders": dict(self._date_orders),
        }

    def iter_settled_batches(self, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Yield each non-empty batch once the conventions that its cells depend on are known."""
        pending: list[pa.Table] = []
        needs_mark, undecided_columns = False, set()
        for batch in filter(len, batches):
            pending.append(batch)
            samples = [sample_strings(strings) for strings in batch.columns]
            needs_mark |= self._add_decimal_evidence(samples)
            for name, strings, sample in zip(
                batch.column_names, batch.columns, samples, strict=True
            ):
                if self._add_date_evidence(name, strings, sample):
                    undecided_columns.add(name)
            is_waiting = undecided_columns - self._date_orders.keys() or (
                needs_mark and not self._detected_mark
            )
            if not is_waiting or sum(table.nbytes for table in pending) > MAX_PENDING_BYTES:
                yield from pending
                pending.clear()
        yield from pending

    def _add_decimal_evidence(self, samples: list[list[str]]) -> bool:
        """Count the marks in `samples`. Return whether a cell depends on an unknown mark."""
        if self.specified_mark or self._detected_mark:
            return False
        for sample in samples[:SAMPLE_SIZE]:
            self._mark_counts += count_decimal_marks(dict.fromkeys(sample))
        self._detected_mark = select_convention(self._mark_counts)
        return not self._detected_mark and any(map(find_ambiguous_number, samples))

    def _add_date_evidence(self, name: str, strings: pa.ChunkedArray, sample: list[str]) -> bool:
        """Collect the dates that require one order. Return whether the column needs an order."""
        if name in self._date_orders or not any(map(NUMERIC_DATE_PATTERN.match, sample[:10])):
            return False
        dates = self._dates[name]
        for cells in (sample, None):  # the sample is nearly always sufficient
            if cells is None:
                matches = pc.extract_regex(strings, DATE_PREFIX_REGEX)
                cells = pc.unique(pc.struct_field(matches, "date")).drop_null().to_pylist()
            for match in filter(None, map(NUMERIC_DATE_PATTERN.match, cells)):
                first, second = int(match[1]), int(match[2])
                if 0 < min(first, second) <= 12 < max(first, second) <= 31:
                    dates["dmy" if first > 12 else "mdy"].add(match[0])
            if date_order := select_convention({key: len(dates[key]) for key in dates}):
                self._date_orders[name] = date_order
                break
        return True


def select_convention(evidence_counts: Mapping[str, int]) -> str | None:
    """Return the only key of `evidence_counts` that has enough evidence, or None."""
    supported = [key for key, count in evidence_counts.items() if count >= MIN_EVIDENCE_COUNT]
    return supported[0] if len(supported) == 1 else None
