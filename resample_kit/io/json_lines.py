"""Reading of JSON Lines, and of a JSON array of objects, as tables of strings.

Arrow's JSON reader is not used: it converts timestamps to UTC, rounds integers above 2**63, and
rejects NaN and columns of mixed types.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from io import StringIO
from itertools import chain
from pathlib import Path

import pyarrow as pa

from resample_kit.exceptions import InputError
from resample_kit.io.compression import get_format_suffix
from resample_kit.io.formats import JSON_SUFFIXES
from resample_kit.io.layout import HEAD_ROW_COUNT, check_column_count
from resample_kit.io.numbers import detect_decimal_mark

JSON_START_PATTERN = re.compile(r'\s*(\[\s*)?\{\s*"(?:[^"\\\n]|\\.)*"\s*:')
REMEDY = "Save the table as JSON Lines, with one object per row and per line."

type Record = dict[str, object]


def is_json(path: Path, first_block: str) -> bool:
    """Return whether the text is JSON, and not delimited text with JSON in its first cell."""
    if get_format_suffix(path) in JSON_SUFFIXES:
        return True
    if not JSON_START_PATTERN.match(first_block):
        return False
    return first_block.lstrip().partition("\n")[0].rstrip().endswith(tuple("[]{}"))


class JSONReader:
    """Finds the `column_names` of all records, and iterates over batches of their values.

    A file of several `blocks` is read twice, through `reopen`, since any record may add a key.
    """

    def __init__(
        self,
        path: Path,
        blocks: Iterator[str],
        reopen: Callable[[], Iterator[str]],
        decimal_mark: str | None,
    ) -> None:
        self._path, self._reopen = path, reopen
        batches = self._iter_records(blocks)
        first_batch = next(batches, [])
        self._only_batch: list[Record] | None = first_batch
        key_counts: Counter[tuple[str, ...]] = Counter()
        for records in chain([first_batch], batches):
            key_counts.update(map(tuple, records))
            if records is not first_batch and path.is_file():
                self._only_batch = None
            elif records is not first_batch:  # a pipe can be read only once
                first_batch += records
        # The usual last key stays last, because it is the default target.
        last_keys: Counter[str] = Counter()
        for keys, count in key_counts.items():
            last_keys.update(dict.fromkeys(keys[-1:], count))
        if not last_keys:
            raise InputError(f"{path} is empty.")
        [(last_key, _)] = last_keys.most_common(1)
        names = dict.fromkeys(chain.from_iterable(key_counts))
        self.column_names = sorted(names, key=lambda name: name == last_key)
        check_column_count(len(names))
        # JSON numbers are formatted like the numbers in strings, so one decimal mark parses both.
        head_cells = [cell for record in first_batch[:HEAD_ROW_COUNT] for cell in record.values()]
        self.decimal_mark = decimal_mark or detect_decimal_mark(head_cells) or "."

    def __iter__(self) -> Iterator[pa.Table]:
        batches = [self._only_batch] if self._only_batch else self._iter_records(self._reopen())
        for records in batches:
            columns = [
                self._format_cells(record.get(name) for record in records)
                for name in self.column_names
            ]
            yield pa.table(columns, self.column_names)

    def _iter_records(self, blocks: Iterator[str]) -> Iterator[list[Record]]:
        """Yield the flattened records of each non-empty block."""
        line_offset = 0
        for block in blocks:
            if not line_offset and block.lstrip().startswith("["):
                values = self._parse("".join(chain([block], blocks)), 0)
            else:
                lines = StringIO(block, newline="").readlines()
                values = [
                    self._parse(line.rstrip(), index)
                    for index, line in enumerate(lines, line_offset)
                    if line.strip()
                ]
                line_offset += len(lines)
            assert isinstance(values, list)
            if not all(isinstance(value, dict) for value in values):
                raise InputError(f"{self._path} has a row that is not a JSON object. {REMEDY}")
            is_document = get_format_suffix(self._path) == ".json" and line_offset <= 1
            if is_document and len(values) == 1 and _is_nested_table(values[0]):
                raise InputError(f"{self._path} is one JSON object that contains a table. {REMEDY}")
            if values:
                yield list(map(_flatten_record, values))

    def _parse(self, text: str, line_offset: int) -> object:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            line_number = line_offset + getattr(error, "lineno", 1)
            raise InputError(
                f"Line {line_number} of {self._path} is not valid JSON "
                f"({getattr(error, 'msg', error)}). {REMEDY}"
            ) from None

    def _format_cells(self, values: Iterable[object]) -> pa.Array:
        cells: list[str | None] = []
        for value in values:
            if value is None or isinstance(value, str):
                cells.append(value or None)
            elif isinstance(value, float):
                cells.append(repr(value).replace(".", self.decimal_mark))
            elif isinstance(value, int):  # including Booleans
                cells.append(str(value).lower())
            else:
                cells.append(json.dumps(value, ensure_ascii=False))
        try:
            return pa.array(cells, pa.string())
        except UnicodeError:  # a truncated string may end with half of a surrogate pair
            return pa.array([cell and cell.encode(errors="replace") for cell in cells], pa.string())


def _is_nested_table(record: Record) -> bool:
    """Return whether `record` holds columns or rows, as pandas' other `orient` values write."""
    values = list(record.values())
    has_rows = any(
        isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict | list)
        for value in values
    )
    return has_rows or (bool(values) and all(isinstance(value, dict | list) for value in values))


def _flatten_record(record: Record) -> Record:
    """Return `record` with {"a": {"b": 1}} as {"a.b": 1}."""
    if dict not in map(type, record.values()):
        return record
    flattened: Record = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flattened |= {f"{key}.{name}": cell for name, cell in _flatten_record(value).items()}
        else:
            flattened[key] = value
    return flattened
