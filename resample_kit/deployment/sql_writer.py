"""Translation of a `ModelGraph` to one SQL query, in SQLite's dialect."""

from collections import Counter
from collections.abc import Iterable
from itertools import batched, pairwise

import numpy as np

from resample_kit.deployment.expressions import (
    Expression,
    LookupTable,
    ModelGraph,
    make_unused_prefix,
    sort_expressions,
)
from resample_kit.exceptions import InputError, format_values

TEMPLATES = {
    "Add": "({0} + {1})",
    "Sub": "({0} - {1})",
    "Mul": "({0} * {1})",
    "Div": "({0} / {1})",
    "Less": "{0} < {1}",
    "IsNaN": "{0} IS NULL",
    "Where": "CASE WHEN {0} THEN {1} ELSE {2} END",
    "Abs": "ABS({0})",
    "Floor": "FLOOR({0})",
    "Exp": "EXP({0})",
    "Log": "LN({0})",
    "Sin": "SIN({0})",
}
# A column's name is qualified, because SQLite reads an unknown unqualified name as a string.
INPUT_TEMPLATES = {
    "string": "COALESCE(CAST(input.{0} AS TEXT), '')",
    # A cast alone would convert text such as '' and 'NA' to 0.
    "number": "CASE WHEN CAST(input.{0} AS REAL) = input.{0} THEN CAST(input.{0} AS REAL) END",
    "date": "CASE WHEN CAST(input.{0} AS REAL) = input.{0} THEN CAST(input.{0} AS REAL) "
    "ELSE CAST(STRFTIME('%s', input.{0}) AS REAL) END",
}
# Prevents the inlining of a subquery, which would copy each expression once per reference.
SUBQUERY_BARRIER = f"LIMIT {2**63 - 1} OFFSET 0"
MAX_CHAINED_TERMS = 100  # SQLite limits the depth of an expression to 1,000


def write_sql(graph: ModelGraph) -> bytes:
    """Return a SELECT from the table `input`, with a nested subquery per level of shared values."""
    names = [expression.data for expression in graph.inputs]
    _check_column_names(names)
    outputs = [graph.class_index, *graph.probabilities]
    expressions, prefix = sort_expressions(outputs), make_unused_prefix(names)
    reference_counts = Counter(outputs)
    for expression in expressions:
        reference_counts.update(expression.operands)
        if expression.operator in ("lookup", "interpolate"):
            operand = expression.operands[0]
            reference_counts[operand] += operand.operator != "category"

    texts: dict[Expression, str] = {}
    levels: dict[Expression, int] = {}  # the number of subqueries that the text depends on
    subqueries: list[list[str]] = []
    for number, expression in enumerate(expressions):
        if expression.operator == "lookup" and expression.operands[0].operator == "category":
            operands = expression.operands[0].operands  # one CASE maps the names to the values
            table = graph.categories[expression.operands[0]].compose_with(expression.data)
            text = _format_lookup(texts[operands[0]], table)
        else:
            operands = expression.operands
            text = _format_expression(expression, [texts[operand] for operand in operands], graph)
        level = max((levels[operand] for operand in operands), default=0)
        is_shared = reference_counts[expression] > 1
        if is_shared and expression.operator not in ("constant", "category"):
            if level == len(subqueries):
                subqueries.append([])
            subqueries[level].append(f"{text} AS {prefix}{number}")
            text, level = f"{prefix}{number}", level + 1
        texts[expression], levels[expression] = text, level

    labels = graph.classes.tolist()
    branches = (f"WHEN {code} THEN {_format_literal(label)}" for code, label in enumerate(labels))
    results = [f"CASE {texts[graph.class_index]} {' '.join(branches)} END AS prediction"]
    for label, probability in zip(labels, graph.probabilities, strict=True):
        results.append(f"{texts[probability]} AS {_quote_identifier(f'probability_{label}')}")
    source = "input"
    for columns in subqueries:
        source = f"(\n{_format_select(['*', *columns], source)}\n{SUBQUERY_BARRIER}\n) AS input"
    return f"{_format_select(results, source)}\n".encode()


def _check_column_names(names: list[str]) -> None:
    counts = Counter(name.encode().lower() for name in names)  # SQLite folds only ASCII letters
    if ambiguous_names := [name for name in names if counts[name.encode().lower()] > 1]:
        raise InputError(
            f"Cannot export to SQL: the column names {format_values(ambiguous_names)} differ only "
            "in letter case, which SQL ignores. Rename one and tune again."
        )


def _format_select(columns: Iterable[str], source: str) -> str:
    return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source}"


def _format_expression(expression: Expression, operands: list[str], graph: ModelGraph) -> str:
    match expression.operator:
        case "constant":
            return _format_literal(float(expression.data))
        case "category":
            return _format_lookup(operands[0], graph.categories[expression])
        case "lookup":
            table = expression.data
            lookup = _format_lookup(operands[0], table)
            missing_value = _format_literal(table.missing_value)
            return TEMPLATES["Where"].format(f"{operands[0]} IS NULL", missing_value, lookup)
        case "interpolate":
            return _format_interpolation(operands[0], *expression.data)
        case "Sum":
            chains = (
                " + ".join(terms) for terms in batched(operands, MAX_CHAINED_TERMS, strict=False)
            )
            return f"(({') + ('.join(chains)}))"
        case operator if operator in INPUT_TEMPLATES:
            return INPUT_TEMPLATES[operator].format(_quote_identifier(expression.data))
        case operator:
            return TEMPLATES[operator].format(*operands)


def _format_lookup(key: str, table: LookupTable) -> str:
    branches = " ".join(
        f"WHEN {_format_literal(known_key)} THEN {_format_literal(value)}"
        for known_key, value in table.values_by_key.items()
    )
    default = _format_literal(table.default)
    return f"CASE {key} {branches} ELSE {default} END" if branches else default


def _format_interpolation(value: str, knots: np.ndarray, knot_values: np.ndarray) -> str:
    points = list(zip(knots.tolist(), knot_values.tolist(), strict=True))
    branches = [f"WHEN {value} <= {points[0][0]!r} THEN {points[0][1]!r}"]
    for (low, low_value), (high, high_value) in pairwise(points):
        slope = (high_value - low_value) / (high - low)
        line = f"{low_value!r} + {slope!r} * ({value} - {low!r})"
        branches.append(f"WHEN {value} < {high!r} THEN {line}")
    return f"CASE {' '.join(branches)} ELSE {points[-1][1]!r} END"


def _format_literal(value: object) -> str:
    if isinstance(value, float) and np.isnan(value):
        return "NULL"
    if isinstance(value, int | float):
        return repr(value).upper() if isinstance(value, bool) else repr(value)
    quoted_parts = ("'" + part.replace("'", "''") + "'" for part in str(value).split("\0"))
    return " || CHAR(0) || ".join(quoted_parts)


def _quote_identifier(name: str) -> str:
    if "\0" in name:
        raise InputError(
            f"Cannot export to SQL: {name!r} contains a NUL character. Rename it and tune again."
        )
    return '"' + name.replace('"', '""') + '"'
