"""Detection of a delimited file's separator, padding and quoting."""

import csv
import re
from _csv import Reader
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

# In order of preference, because a comma may be a decimal mark and a bar may be part of a code.
SEPARATORS = ("\t", ";", ",", "|")
QUOTING_STYLES = ("double", "backslash", "none")
# A quoted cell, by the way in which it escapes a quotation mark.
QUOTED_CELL_REGEX = {"double": r'"(?:[^"]|"")*+"', "backslash": r'"(?:[^"\\]|\\.)*+"'}
NUMBER_PATTERN = re.compile(r"\s*[-+]?\d*[.,]?\d+([eE][-+]?\d+)?\s*")


@dataclass(frozen=True)
class Dialect:
    separator: str
    is_padded: bool = True  # spaces around a cell are not part of its value
    is_quoted: bool = True

    @classmethod
    def detect(cls, lines: list[str], separator: str | None, quoting: str | None) -> Dialect:
        """Return the dialect of a file that starts with `lines`, with the options that are set."""
        if declaration := re.fullmatch(r'"?sep=([ -~\t])"?\s*', lines[0]):
            separator = separator or declaration[1]
        lines = [line for line in lines if line.strip() and not line.startswith("#")] or lines
        separator = separator or _detect_separator(lines[:40])
        separator_regex = re.escape(separator)
        padding_pattern = re.compile(rf" {separator_regex}|{separator_regex} | \r?$")
        unquoted_lines = (re.sub('"[^"]*"', "_", line) for line in lines)
        padded_count = sum(bool(padding_pattern.search(line)) for line in unquoted_lines)
        # Tab-separated files often have no quoting, and then a quotation mark is literal text.
        is_rectangular = len({line.count(separator) for line in lines}) == 1
        has_unmatched_quote = any(
            line.count('"') % 2 and separator in line and f'{separator}"' in separator + line
            for line in lines
        )
        is_quoted = separator == "," or not (is_rectangular and has_unmatched_quote)
        return cls(
            separator,
            is_padded=separator == " " or padded_count > len(lines) / 2,
            is_quoted=quoting != "none" if quoting else is_quoted,
        )

    def has_backslash_escapes(self, block: str) -> bool:
        """Return whether more lines of `block` require `\\"` to be an escape than forbid it."""
        if "\\" not in block or '\\"' not in block:  # the first test is much faster
            return False
        separator, valid_counts = re.escape(self.separator), {}
        lines = [line for line in block.splitlines() if '\\"' in line]
        for style, quoted_cell in QUOTED_CELL_REGEX.items():
            cell = rf'(?: *{quoted_cell} *|(?!")[^{separator}]*+)'
            line_pattern = re.compile(rf"(?>{cell})(?:{separator}(?>{cell}))*+")
            valid_counts[style] = sum(bool(line_pattern.fullmatch(line)) for line in lines)
        return valid_counts["backslash"] > valid_counts["double"]

    def replace_backslash_escapes(self, block: str) -> str:
        """Return `block` with standard quoting. As in Spark, an unquoted cell has no escapes."""
        if "\\" not in block:
            return block

        def unescape_cell(cell: re.Match[str]) -> str:
            return re.sub(r'\\(["\\])', lambda escape: escape[1].replace('"', '""'), cell[0])

        cell_start = rf"(?<![^{re.escape(self.separator)}\r\n])"
        cell_regex = cell_start + QUOTED_CELL_REGEX["backslash"]
        return re.sub(cell_regex, unescape_cell, block, flags=re.DOTALL)

    def make_reader(self, lines: Iterable[str]) -> Reader:
        csv.field_size_limit(2**31 - 1)
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            skipinitialspace=self.is_padded,
            quoting=csv.QUOTE_MINIMAL if self.is_quoted else csv.QUOTE_NONE,
        )

    def contains_rows(self, cell: str, column_index: int, column_count: int) -> bool:
        """Return whether a multiline `cell` consists of rows after an unmatched quotation mark."""
        separator_regex = re.escape(self.separator)
        if not self.is_padded and self.separator != "\t":
            separator_regex += "(?! )"  # in free text, a space follows a comma
        first_count, *later_counts = (
            len(re.findall(separator_regex, line)) for line in re.split(r"\r\n?|\n", cell)
        )
        if column_count < 2 or not later_counts or first_count != column_count - 1 - column_index:
            return False
        inner_counts = later_counts[:-1]
        has_complete_rows = inner_counts.count(column_count - 1) > len(inner_counts) / 2
        return has_complete_rows or later_counts == [column_index]


class _SeparatorScore(NamedTuple):
    """The criteria by which separators are compared, in order of priority."""

    modal_width_fraction: float = 0.0  # of the rows; 0 if the modal row has a single cell
    has_no_literal_quotes: bool = False
    numeric_fraction: float = 0.0  # of the cells


def _detect_separator(lines: list[str]) -> str:
    if len(lines) > 1 and "," not in lines[0] and all(map(NUMBER_PATTERN.fullmatch, lines[1:])):
        return ";"  # a single column, possibly with decimal commas
    scores = {separator: _score_separator(separator, lines) for separator in SEPARATORS}
    best_separator = max(scores, key=scores.__getitem__)
    if scores[best_separator].modal_width_fraction:
        return best_separator
    has_numbers = any(map(NUMBER_PATTERN.fullmatch, lines[-1].split()))
    return " " if has_numbers and _score_separator(" ", lines).modal_width_fraction > 0.7 else ","


def _score_separator(separator: str, lines: list[str]) -> _SeparatorScore:
    if not any(separator in line for line in lines):
        return _SeparatorScore()
    rows = list(Dialect(separator).make_reader(lines))
    [(modal_width, modal_count)] = Counter(map(len, rows)).most_common(1)
    cells = [cell for row in rows[-5:] for cell in row[:100]]
    number_count = sum(bool(NUMBER_PATTERN.fullmatch(cell)) for cell in cells)
    return _SeparatorScore(
        modal_width_fraction=modal_count / len(rows) if modal_width > 1 else 0.0,
        has_no_literal_quotes='"' not in "".join(cells),
        numeric_fraction=number_count / max(1, len(cells)),
    )
