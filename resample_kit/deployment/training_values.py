"""Recovery of the categories and numbers that a model stores only as hashes, from a table."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from resample_kit.diagnostics import format_option
from resample_kit.exceptions import InputError, format_values
from resample_kit.io.cells import cell_to_text, clean_cell
from resample_kit.schema.booleans import BOOLEAN_TOKENS
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.context import ParseContext
from resample_kit.schema.frames import to_frame
from resample_kit.schema.limits import MAX_ONE_HOT_CATEGORIES
from resample_kit.schema.parsed_table import UNSEEN_CODE
from resample_kit.schema.schema import Schema


@dataclass
class TrainingValues:
    """The distinct values of each feature in `data`, which is the training table or None."""

    schema: Schema
    data: object
    disclosed_counts: dict[str, int] = field(default_factory=dict)  # by column name
    incomplete_columns: list[str] = field(default_factory=list)

    @cached_property
    def cells(self) -> dict[str, list[object]]:
        """Each categorical column's cells, most frequent first, and then its stored names."""
        frame = pd.DataFrame() if self.data is None else to_frame(self.data)
        labels = {} if self.data is None else self.schema.locate_columns(frame.columns)
        cells_by_column: dict[str, list[object]] = {}
        for parser in self.schema.parsers:
            if isinstance(parser, CategoricalParser):
                cells = frame[labels[parser.name]].value_counts().index if labels else []
                cells_by_column[parser.name] = [*cells, *parser.category_names.values()]
        return cells_by_column

    @cached_property
    def _parsed_values(self) -> np.ndarray:
        if self.data is None:
            return np.empty((0, len(self.schema.parsers)))
        return self.schema.transform(self.data).values

    def list_parsed_values(self, feature_index: int) -> np.ndarray:
        """Return the distinct values of a feature, without NaN. Category codes need no table."""
        parser = self.schema.parsers[feature_index]
        if isinstance(parser, CategoricalParser):
            return np.arange(UNSEEN_CODE, parser.category_count)
        column = self._parsed_values[:, feature_index]
        return np.unique(column[~np.isnan(column)])

    def record_disclosure(self, name: str, matched_count: int, required_count: int) -> None:
        """Record that the export lists `matched_count` values of column `name`."""
        if matched_count < required_count:
            self.incomplete_columns.append(name)
        elif matched_count:
            self.disclosed_counts[name] = max(matched_count, self.disclosed_counts.get(name, 0))

    def check_complete(self) -> None:
        """Raise `InputError` if the export requires a value that `data` lacks."""
        if names := list(dict.fromkeys(self.incomplete_columns)):
            raise InputError(
                f"The export needs values of {format_values(names)} that the model stores only as "
                "hashes. Pass the complete training table with "
                f"{format_option('--data TABLE', 'data=X')}."
            )


def name_categories(parser: CategoricalParser, cells: list[object]) -> dict[float, str]:
    """Return the first spelling in `cells` of each category code."""
    codes = _parse_cells(parser, cells)
    pairs = zip(codes[::-1], cells[::-1], strict=True)
    return {code: clean_cell(cell) for code, cell in pairs if code >= 0}


def encode_spellings(parser: CategoricalParser, cells: list[object]) -> dict[str, float]:
    """Return the code that `parser` gives to each likely spelling of `cells` or of a missing value.

    An export compares strings exactly, so it lists what the parser would normalize.
    """
    spellings = [text for cell in cells for text in (cell_to_text(cell), clean_cell(cell))]
    # A database may store an integer code as a float, and a Boolean as an integer.
    spellings += [f"{text}.0" for text in spellings if text.removeprefix("-").isdecimal()]
    if parser.is_boolean:
        spellings += [*BOOLEAN_TOKENS, "0.0", "1.0"]
    if parser.category_count <= MAX_ONE_HOT_CATEGORIES:
        spellings += _list_case_variants(spellings)
    spellings += ["NaN", *_list_case_variants(parser.missing_tokens)]
    spellings = list(dict.fromkeys(spellings))
    return dict(zip(spellings, _parse_cells(parser, spellings), strict=True))


def _list_case_variants(texts: Iterable[str]) -> list[str]:
    return [variant for text in texts for variant in (text.lower(), text.upper(), text.title())]


def _parse_cells(parser: CategoricalParser, cells: Iterable[object]) -> list[float]:
    column = pd.Series(np.fromiter(cells, object), dtype=object)
    return parser.parse(column, ParseContext()).tolist() if len(column) else []
