"""The converters of the column parsers: from a typed input to the value in a `ParsedTable`."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from resample_kit.deployment.expressions import (
    Expression,
    LookupTable,
    fill_missing,
    look_up_value,
    select_where,
    sort_expressions,
)
from resample_kit.deployment.training_values import TrainingValues, encode_spellings
from resample_kit.diagnostics import format_option
from resample_kit.exceptions import InputError, format_values
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.parsed_table import UNSEEN_CODE
from resample_kit.schema.parsers import (
    ColumnParser,
    DatetimeParser,
    DurationParser,
    NumericParser,
    TextParser,
)
from resample_kit.schema.schema import Schema


def convert_schema(schema: Schema) -> tuple[list[Expression], list[Expression]]:
    """Return the input and the parsed value of each feature."""
    if schema.dense_column_indices is not None:
        raise InputError(
            "Cannot export a model of a sparse matrix, because an export has one input per column. "
            "Tune on a data frame, or export to model.zip."
        )
    if text_names := [parser.name for parser in schema.parsers if isinstance(parser, TextParser)]:
        name = text_names[0]
        as_ignored = format_option(f"--drop {name}", f"kinds={{{name!r}: 'ignored'}}")
        as_category = format_option(f"--kind {name}=category", f"kinds={{{name!r}: 'category'}}")
        raise InputError(
            f"Cannot export the free text in {format_values(text_names)}. Tune again with "
            f"{as_ignored} or {as_category}, or export to model.zip."
        )
    converted = [_convert_parser(parser) for parser in schema.parsers]
    return [source for source, _ in converted], [value for _, value in converted]


def _convert_parser(parser: ColumnParser) -> tuple[Expression, Expression]:
    if isinstance(parser, NumericParser) and type(parser) in (NumericParser, DurationParser):
        source = Expression("number", data=parser.name)
        return source, select_where(abs(source) > parser.max_magnitude, np.nan, source)
    if isinstance(parser, DatetimeParser):
        source = Expression("date", data=parser.name)
        return source, (source - parser.origin) / parser.step
    if not isinstance(parser, CategoricalParser):
        raise InputError(
            f"Cannot export column {parser.name!r}, whose cells hold several values. Split it "
            "into numeric columns and tune again, or export to model.zip."
        )
    if not _is_numeric_flag(parser):
        source = Expression("string", data=parser.name)
        return source, Expression("category", (source,), parser)
    source, numbers = Expression("number", data=parser.name), [-1, 0, 1]
    codes_by_spelling = encode_spellings(parser, list(numbers))
    codes = [codes_by_spelling[str(number)] for number in numbers]
    return source, look_up_value(source, numbers, codes, UNSEEN_CODE, parser.missing_code)


def replace_missing(parser: ColumnParser, value: Expression, fill_value: float) -> Expression:
    """Return the parsed `value`, with `fill_value` for a missing value unless that is NaN too."""
    if np.isnan(fill_value):
        return value
    if isinstance(parser, CategoricalParser):  # a lookup merges with those that consume it
        codes = np.arange(parser.category_count)
        return look_up_value(value, codes, codes, UNSEEN_CODE, fill_value)
    return fill_missing(value, fill_value)


def _is_numeric_flag(parser: CategoricalParser) -> bool:
    """Return whether the column is a Boolean that is written in digits."""
    names = set(parser.category_names.values())
    return parser.is_boolean and bool(names) and names <= {"-1", "0", "1"}


def build_category_tables(
    outputs: Iterable[Expression], training_values: TrainingValues
) -> dict[Expression, LookupTable]:
    """Return the table of each `category` operator that `outputs` depend on.

    A category that every consumer treats as unseen is omitted, so that its name is not disclosed.
    """
    used_codes: defaultdict[Expression, set[float]] = defaultdict(set)
    for consumer in sort_expressions(outputs):
        for operand in consumer.operands:
            if operand.operator == "category":
                used_codes[operand] |= _list_distinguished_codes(operand.data, consumer)

    tables = {}
    for expression, codes in used_codes.items():
        parser = expression.data
        code_by_spelling = {
            spelling: code
            for spelling, code in encode_spellings(
                parser, training_values.cells[parser.name]
            ).items()
            if code in codes or np.isnan(code)
        }
        tables[expression] = LookupTable(code_by_spelling, UNSEEN_CODE, parser.missing_code)
        matched_codes = codes & set(code_by_spelling.values())
        training_values.record_disclosure(parser.name, len(matched_codes), len(codes))
    return tables


def _list_distinguished_codes(parser: CategoricalParser, consumer: Expression) -> set[float]:
    """Return the codes that `consumer` can distinguish from an unseen category."""
    codes = set(map(float, range(parser.category_count)))
    if consumer.operator == "lookup":
        unseen_value = consumer.data.get_value(UNSEEN_CODE)
        return {code for code in codes if consumer.data.get_value(code) != unseen_value}
    return set() if consumer.operator == "IsNaN" else codes
