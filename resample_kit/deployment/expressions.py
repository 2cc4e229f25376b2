"""A graph of per-row computations, which both the ONNX and the SQL writer translate.

Every value is a float64, and a missing value propagates through arithmetic: it is NaN in ONNX and
NULL in SQL. A comparison with a missing value is false.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

type Operand = Expression | float | np.ndarray


@dataclass(frozen=True, eq=False)
class Expression:
    """One value per row. After `stack_columns`, which only ONNX supports, it has several."""

    operator: str  # the ONNX operator's name if there is one, and otherwise in lower case
    operands: tuple[Expression, ...] = ()
    data: Any = None

    __array_ufunc__ = None  # NumPy defers to the reflected operators below

    def __add__(self, other: Operand) -> Expression:
        return apply_operator("Add", self, other)

    def __sub__(self, other: Operand) -> Expression:
        return apply_operator("Sub", self, other)

    def __rsub__(self, other: Operand) -> Expression:
        return apply_operator("Sub", other, self)

    def __mul__(self, other: Operand) -> Expression:
        return apply_operator("Mul", self, other)

    def __truediv__(self, other: Operand) -> Expression:
        return apply_operator("Div", self, other)

    def __rtruediv__(self, other: Operand) -> Expression:
        return apply_operator("Div", other, self)

    def __floordiv__(self, other: Operand) -> Expression:
        return apply_operator("Floor", self / other)

    def __mod__(self, other: Operand) -> Expression:
        return self - self // other * other

    def __matmul__(self, other: np.ndarray) -> Expression:
        return apply_operator("MatMul", self, other)

    def __lt__(self, other: Expression | float) -> Expression:
        return apply_operator("Less", self, other)

    def __gt__(self, other: Expression | float) -> Expression:
        return apply_operator("Less", other, self)

    def __abs__(self) -> Expression:
        return apply_operator("Abs", self)


class LookupTable(NamedTuple):
    """The data of the `lookup` operator, and with string keys of the `category` operator."""

    values_by_key: dict[Any, float]
    default: float
    missing_value: float

    def get_value(self, key: float) -> float:
        return self.missing_value if np.isnan(key) else self.values_by_key.get(key, self.default)

    def compose_with(self, second: LookupTable) -> LookupTable:
        """Return the table that applies this one, and then `second`."""
        default = second.get_value(self.default)
        pairs = ((key, second.get_value(value)) for key, value in self.values_by_key.items())
        values_by_key = {key: value for key, value in pairs if value != default}
        return LookupTable(values_by_key, default, second.get_value(self.missing_value))


class TreeNodes(NamedTuple):
    """The data of the `trees` operator, which sums the `leaf_values` of all trees.

    Each array has one entry per node. The nodes of a tree are contiguous and start with its root.
    """

    tree_indices: np.ndarray
    columns: np.ndarray  # -1 for a leaf
    thresholds: np.ndarray
    is_equality: np.ndarray  # the test is `value == threshold`, not `value <= threshold`
    is_true_if_missing: np.ndarray
    true_children: np.ndarray  # indices into these arrays
    false_children: np.ndarray
    leaf_values: np.ndarray  # (nodes, outputs)


class ModelGraph(NamedTuple):
    inputs: list[Expression]  # of the operators `number`, `date` and `string`; `data` is the name
    categories: dict[Expression, LookupTable]  # the table of each `category` operator
    probabilities: list[Expression]
    class_index: Expression
    classes: np.ndarray


def to_expression(operand: Operand) -> Expression:
    if isinstance(operand, Expression):
        return operand
    return Expression("constant", data=np.asarray(operand, dtype=float))


def apply_operator(operator: str, *operands: Operand) -> Expression:
    return Expression(operator, tuple(map(to_expression, operands)))


def sum_terms(terms: Iterable[Operand]) -> Expression:
    return apply_operator("Sum", *terms)


def select_where(condition: Expression, if_true: Operand, if_false: Operand) -> Expression:
    return apply_operator("Where", condition, if_true, if_false)


def is_missing(value: Expression) -> Expression:
    return apply_operator("IsNaN", value)


def fill_missing(value: Expression, replacement: Operand) -> Expression:
    return select_where(is_missing(value), replacement, value)


def clip_value(value: Expression, low: float, high: float) -> Expression:
    return select_where(value < low, low, select_where(value > high, high, value))


def compute_exp(value: Expression) -> Expression:
    return apply_operator("Exp", value)


def compute_log(value: Expression) -> Expression:
    return apply_operator("Log", value)


def look_up_value(
    key: Expression,
    keys: ArrayLike,
    values: ArrayLike,
    default: float = 0.0,
    missing_value: float | None = None,
) -> Expression:
    """Return the element of `values` for `key`. A missing key gives `default` unless specified."""
    pairs = zip(np.asarray(keys, float).tolist(), np.asarray(values, float).tolist(), strict=True)
    table = LookupTable(
        {key: value for key, value in pairs if value != default},
        float(default),
        float(default if missing_value is None else missing_value),
    )
    if key.operator == "lookup":
        return Expression("lookup", key.operands, key.data.compose_with(table))
    return Expression("lookup", (key,), table)


def interpolate_value(
    value: Expression, knots: np.ndarray, knot_values: np.ndarray, missing_value: float
) -> Expression:
    """Return `np.interp(value, knots, knot_values)`, or `missing_value`."""
    if len(knots) == 1 or (knot_values == knot_values[0]).all():
        return select_where(is_missing(value), missing_value, knot_values[0])
    data = np.asarray(knots, float), np.asarray(knot_values, float)
    return select_where(is_missing(value), missing_value, Expression("interpolate", (value,), data))


def stack_columns(columns: Sequence[Expression]) -> Expression:
    return apply_operator("stack", *columns)


def select_columns(matrix: Expression, indices: ArrayLike) -> Expression:
    return Expression("columns", (matrix,), np.asarray(indices, np.int64))


def split_columns(matrix: Expression, column_count: int) -> list[Expression]:
    return [select_columns(matrix, [index]) for index in range(column_count)]


def sort_expressions(outputs: Iterable[Expression]) -> list[Expression]:
    """Return `outputs` and all that they depend on, each after its operands."""
    ordered: dict[Expression, None] = {}
    pending = list(outputs)[::-1]
    while pending:
        if unvisited := [operand for operand in pending[-1].operands if operand not in ordered]:
            pending += unvisited[::-1]
        else:
            ordered[pending.pop()] = None
    return list(ordered)


def make_unused_prefix(names: Iterable[str]) -> str:
    """Return a prefix for intermediate values that none of `names` starts with, in any case."""
    prefix, lowered_names = "v_", [name.lower() for name in names]
    while any(name.startswith(prefix) for name in lowered_names):
        prefix += "_"
    return prefix
