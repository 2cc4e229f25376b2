"""Reading of Weka's ARFF format and KEEL's .dat format: declarations, followed by data rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import pyarrow as pa

from resample_kit.diagnostics import Diagnostic
from resample_kit.exceptions import InputError, format_values
from resample_kit.io.attrs import encode_diagnostics
from resample_kit.io.body import make_names_unique
from resample_kit.io.cells import normalize_cell
from resample_kit.io.dtypes import NumericArray, convert_to_numbers
from resample_kit.io.layout import check_column_count
from resample_kit.io.numbers import parse_number, parse_plain_floats

QUOTED_REGEX = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
UNCOMMENTED_PATTERN = re.compile(rf"(?:{QUOTED_REGEX}|[^%])*")
COMMA_SEPARATED_PATTERN = re.compile(rf"(?:^|,)\s*({QUOTED_REGEX}|[^,]*?)\s*(?=,|$)")
SPACE_SEPARATED_PATTERN = re.compile(rf"{QUOTED_REGEX}|[^\s,]+")
ROW_WEIGHT_PATTERN = re.compile(r"(?<=\S)[\s,]+\{\s*[-+\d.eE]+\s*\}$")
ATTRIBUTE_PATTERN = re.compile(rf"@attribute\s+({QUOTED_REGEX}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
FILE_START_PATTERN = re.compile(
    r"(?:\s*%[^\r\n]*[\r\n])*\s*@(?:relation|attribute)\s", re.IGNORECASE
)
MISSING_TOKENS = ("?", "<null>", "")
# The strftime directive per field of Java's date patterns. A field precedes its own prefixes.
DATE_DIRECTIVES = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m"},
    **{"dd": "%d", "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M"},
    **{"ss": "%S", "SSS": "%f", "a": "%p", "EEE": "%a", "XXX": "%z", "Z": "%z"},
}


@dataclass(frozen=True)
class Attribute:
    name: str
    data_type: str  # the rest of the declaration

    @property
    def categories(self) -> list[str]:
        """The declared values of a nominal attribute. Empty for other types."""
        listing = self.data_type.strip("{} ") if self.data_type.startswith("{") else ""
        pattern = COMMA_SEPARATED_PATTERN if "," in listing else SPACE_SEPARATED_PATTERN
        return list(dict.fromkeys(filter(None, _split_values(listing, pattern))))

    def convert_cells(
        self, cells: Sequence[str | None], keep_strings: bool
    ) -> pd.Series | NumericArray:
        """Return `cells` with the declared type, or raise `ValueError` with the mismatch."""
        if self.categories:
            return self._convert_nominal(cells, keep_strings)
        if self.data_type.lower().startswith("date"):
            return self._convert_dates(cells)
        strings = pa.chunked_array([cells], pa.large_string())
        if keep_strings or self.data_type.lower() == "string":
            return strings.to_pandas()
        numbers = convert_to_numbers(strings, ".")
        if numbers is None:
            numbers = parse_plain_floats(strings, ".")
        return strings.to_pandas() if numbers is None else numbers

    def _convert_nominal(self, cells: Sequence[str | None], keep_strings: bool) -> NumericArray:
        categories = self.categories
        code_by_cell = {category: code for code, category in enumerate(categories)}
        for cell in set(cells) - {None, *categories}:  # KEEL's files have inexact spellings
            matches = [code for code, name in enumerate(categories) if _are_equivalent(cell, name)]
            if len(matches) != 1:
                raise ValueError(
                    f"{cell!r} is not among its categories, {format_values(categories)}"
                )
            code_by_cell[str(cell)] = matches[0]
        numbers = None if keep_strings else convert_to_numbers(pa.chunked_array([categories]), ".")
        if numbers is not None and pd.Series(numbers).nunique() < len(categories):
            numbers = None
        codes = [-1 if cell is None else code_by_cell[cell] for cell in cells]
        if numbers is not None and len(categories) <= 2:
            return pd.api.extensions.take(numbers, codes, allow_fill=True)
        return pd.Categorical.from_codes(codes, categories if numbers is None else numbers)

    def _convert_dates(self, cells: Sequence[str | None]) -> pd.Series:
        java_pattern = _unquote(self.data_type[len("date") :].strip()) or ""
        date_format = re.sub(
            "|".join(["'[^']*'", *DATE_DIRECTIVES]),  # a quoted literal, or a field
            lambda match: DATE_DIRECTIVES.get(match[0], match[0][1:-1]),
            java_pattern,
        )
        dates = pd.to_datetime(
            pd.Series(cells), format=date_format or "ISO8601", utc="%z" in date_format
        )
        if "%y" not in date_format:
            return dates
        max_year = pd.Timestamp.now().year + 20  # as in Java
        return dates.mask(dates.dt.year > max_year, dates - pd.DateOffset(years=100))


@dataclass
class Declarations:
    attributes: list[Attribute] = field(default_factory=list)
    # KEEL's @inputs and @outputs, if declared.
    input_names: list[str | None] | None = None
    output_names: list[str | None] | None = None

    def select_names(self, names: list[str]) -> list[str]:
        """Return the declared inputs and outputs among `names`, or all if any is unknown."""
        inputs = names if self.input_names is None else self.input_names
        outputs = names[-1:] if self.output_names is None else self.output_names
        declared_names = {*inputs, *outputs}
        if not declared_names <= set(names):
            return names
        return [name for name in names if name in declared_names]


def is_arff(first_block: str) -> bool:
    return FILE_START_PATTERN.match(first_block[: 2**17]) is not None


def read_arff(path: Path, text: str, keep_strings: bool) -> pd.DataFrame:
    """Return the table in `text`. With `keep_strings`, numbers are not converted."""
    lines = _iter_content_lines(text)
    declarations = _parse_declarations(lines)
    attributes = declarations.attributes
    sparse_defaults = [(attribute.categories or ["0"])[0] for attribute in attributes]
    rows, has_weights, diagnostics = [], False, []
    for line_number, line in lines:
        if line.endswith("}"):
            line, weight_count = ROW_WEIGHT_PATTERN.subn("", line)
            has_weights |= bool(weight_count)
        rows.append(_parse_row(line, sparse_defaults))
        if len(rows[-1]) != len(attributes):
            raise InputError(
                f"Line {line_number} of {path} does not have one value for each of the "
                f"{len(attributes)} attributes that the file declares. Correct or remove it."
            )
    if has_weights:
        message = "The file's row weights are not used. To use them, make them a column."
        diagnostics.append(Diagnostic("unused-row-weights", message))

    names = make_names_unique([attribute.name for attribute in attributes])
    selected_names = set(declarations.select_names(names))
    if unused_names := [name for name in names if name not in selected_names]:
        message = f"{format_values(unused_names)}: not among the file's @inputs, and excluded."
        diagnostics.append(Diagnostic("undeclared-inputs", message))
    columns = {}
    for name, attribute, cells in zip(names, attributes, zip(*rows, strict=True), strict=False):
        if name not in selected_names:
            continue
        try:
            columns[name] = attribute.convert_cells(cells, keep_strings)
        except ValueError as error:
            # pandas appends advice about its own parameters, which the user cannot pass.
            cause = str(error).partition(". You might")[0]
            raise InputError(
                f"Attribute {name!r} of {path} is not as declared: {cause}. "
                "Correct the value or the declaration."
            ) from None
    frame = pd.DataFrame(columns)
    target_name = declarations.output_names[0] if declarations.output_names else None
    frame.attrs = {"decimal": ".", "target": target_name, **encode_diagnostics(diagnostics)}
    return frame


def _iter_content_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield `(line_number, line)` without comments, skipping blank lines."""
    for line_number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if content := (UNCOMMENTED_PATTERN.findall(line)[0] if "%" in line else line).strip():
            yield line_number, content


def _parse_declarations(lines: Iterator[tuple[int, str]]) -> Declarations:
    """Consume `lines` up to and including @data, and return what they declare."""
    declarations = Declarations()
    for _, line in lines:
        if match := ATTRIBUTE_PATTERN.match(line):
            name, data_type = match.groups()
            declarations.attributes.append(Attribute(_unquote(name) or "", data_type))
        elif match := re.match(r"@inputs?\s+(.+)", line, re.IGNORECASE):
            declarations.input_names = _split_values(match[1], SPACE_SEPARATED_PATTERN)
        elif match := re.match(r"@outputs?\s+(.+)", line, re.IGNORECASE):
            declarations.output_names = _split_values(match[1], SPACE_SEPARATED_PATTERN)
        elif line.lower().startswith("@data"):
            break
    check_column_count(len(declarations.attributes))
    return declarations


def _parse_row(line: str, sparse_defaults: list[str]) -> list[str | None]:
    """Return the values in `line`. The list has the wrong length if the line is invalid."""
    if not line.startswith("{"):
        if "'" in line or '"' in line:
            row = _split_values(line, COMMA_SEPARATED_PATTERN)
        else:
            row = [_unquote(value.strip()) for value in line.split(",")]
        is_complete = len(row) == len(sparse_defaults)
        return row if is_complete else _split_values(line, SPACE_SEPARATED_PATTERN)
    row = [*sparse_defaults]  # a sparse row such as {1 X, 3 Y} lists only its nonzero values
    for index, value in re.findall(rf"(\d+)\s+({QUOTED_REGEX}|[^,}}]+)", line):
        if int(index) >= len(row):
            return []
        row[int(index)] = _unquote(value.strip())
    return row


def _split_values(line: str, pattern: re.Pattern[str]) -> list[str | None]:
    return [_unquote(value) for value in pattern.findall(line)]


def _unquote(value: str) -> str | None:
    """Return `value` without quotation marks and escapes, or None for a missing value."""
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", value[1:-1])
    return None if value in MISSING_TOKENS else value


def _are_equivalent(cell: object, category: str) -> bool:
    if normalize_cell(cell) == normalize_cell(category):
        return True
    return parse_number(cell).value == parse_number(category).value
