"""The types of stored fields. They validate values both before writing and after reading."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

# An integer is a fixed size, a name must have one size throughout a record, and None is any size.
type Dimension = int | str | None


def require(condition: object, message: str) -> None:
    """Raise ValueError with `message` unless `condition` is true."""
    if not condition:
        raise ValueError(message)


def require_indices(indices: Any, stop: int, name: str) -> None:
    """Raise ValueError unless all `indices` are in `range(stop)`."""
    indices = np.asarray(indices)
    is_valid = not indices.size or 0 <= indices.min() <= indices.max() < stop
    require(is_valid, f"{name} must be in range({stop})")


def require_sorted(values: np.ndarray, name: str) -> None:
    require((values[1:] >= values[:-1]).all(), f"{name} must be sorted")


@dataclass
class ValidationContext:
    """The state shared by the fields of one record."""

    get_tags: Callable[[object], Collection[str]]  # returns the tags that a value satisfies
    sizes: dict[str, int] = field(default_factory=dict)

    def check_size(self, dimension: Dimension, size: int) -> None:
        expected = self.sizes.setdefault(dimension, size) if type(dimension) is str else dimension
        if expected is not None and size != expected:
            raise ValueError(f"dimension {dimension!r} must have size {expected}; got {size}")


def _require_type(value: object, expected_type: Any, description: str) -> None:
    if not isinstance(value, expected_type):
        raise ValueError(f"expected {description}; got {type(value).__name__}")


class FieldType:
    def validate_value(self, value: Any, context: ValidationContext) -> Any:
        """Return `value` with NumPy scalars converted to built-in types, or raise ValueError."""
        return value


class Parameter(FieldType):
    """Any value. One that has no explicit encoding is stored as a pickle member."""


class Pickled(FieldType):
    """Third-party state, which is always stored as one pickle member."""


class Scorer(FieldType):
    """Like `Parameter`, but a callable is stored as a pickle member that loading may skip."""


class Boolean(FieldType):
    def validate_value(self, value: Any, context: ValidationContext) -> bool:
        _require_type(value, (bool, np.bool_), "a Boolean")
        return bool(value)


@dataclass
class Integer(FieldType):
    min: int | None = None

    def validate_value(self, value: Any, context: ValidationContext) -> int:
        _require_type(value, Integral, "an integer")
        if self.min is not None and value < self.min:
            raise ValueError(f"expected at least {self.min}; got {value}")
        return int(value)


@dataclass
class Float(FieldType):
    finite: bool = False

    def validate_value(self, value: Any, context: ValidationContext) -> float:
        _require_type(value, Real, "a number")
        require(not self.finite or math.isfinite(value), "expected a finite number")
        return float(value)


class String(FieldType):
    """A string, which must be one of `choices` if any are given."""

    def __init__(self, *choices: str) -> None:
        self.choices = choices

    def validate_value(self, value: Any, context: ValidationContext) -> str:
        _require_type(value, str, "a string")
        if self.choices and value not in self.choices:
            raise ValueError(f"expected one of {self.choices}; got {value!r}")
        return str(value)


class Array(FieldType):
    """An array whose `dtype.kind` is in `kinds`, with one entry of `shape` per axis."""

    def __init__(self, kinds: str, *shape: Dimension, finite: bool = False) -> None:
        self.kinds, self.shape, self.finite = kinds, shape, finite

    def validate_value(self, value: Any, context: ValidationContext) -> np.ndarray:
        _require_type(value, np.ndarray, "an array")
        if value.dtype.kind not in self.kinds:
            raise ValueError(f"expected a dtype of kind {self.kinds!r}; got {value.dtype}")
        if value.ndim != len(self.shape):
            raise ValueError(f"expected {len(self.shape)} dimensions; got shape {value.shape}")
        for dimension, size in zip(self.shape, value.shape, strict=True):
            context.check_size(dimension, size)
        require(not self.finite or np.isfinite(value).all(), "expected finite values")
        return value


class Labels(Array):
    """A one-dimensional array of class labels, of any dtype."""

    def __init__(self, length: Dimension = "classes") -> None:
        super().__init__("biufcmMOSTUV", length)


@dataclass
class SparseMatrix(FieldType):
    """A CSR matrix of finite values."""

    rows: Dimension = None
    columns: Dimension = None

    def validate_value(self, value: Any, context: ValidationContext) -> csr_matrix:
        _require_type(value, csr_matrix, "a CSR matrix")
        context.check_size(self.rows, value.shape[0])
        context.check_size(self.columns, value.shape[1])
        require(np.isfinite(value.data).all(), "expected finite values")
        return value


class Booster(FieldType):
    """A LightGBM booster."""

    def validate_value(self, value: Any, context: ValidationContext) -> Any:
        require(is_booster(value), "expected a LightGBM booster")
        return value


def is_booster(value: object) -> bool:
    """Return whether `value` is a `lightgbm.Booster`, without importing LightGBM."""
    return (type(value).__module__, type(value).__name__) == ("lightgbm.basic", "Booster")


class Object(FieldType):
    """A stored object with one of `tags`."""

    def __init__(self, *tags: str) -> None:
        self.tags = tags

    def validate_value(self, value: Any, context: ValidationContext) -> Any:
        if not any(tag in self.tags for tag in context.get_tags(value)):
            raise ValueError(f"expected {' or '.join(self.tags)}; got {type(value).__name__}")
        return value


@dataclass
class Optional(FieldType):
    """None, or a value of `value_type`."""

    value_type: FieldType

    def validate_value(self, value: Any, context: ValidationContext) -> Any:
        return None if value is None else self.value_type.validate_value(value, context)


@dataclass
class ListOf(FieldType):
    item_type: FieldType
    length: Dimension = None

    def validate_value(self, value: Any, context: ValidationContext) -> Any:
        _require_type(value, (list, tuple), "a sequence")
        context.check_size(self.length, len(value))
        return [self.item_type.validate_value(item, context) for item in value]


class TupleOf(ListOf):
    def validate_value(self, value: Any, context: ValidationContext) -> tuple[Any, ...]:
        return tuple(super().validate_value(value, context))


@dataclass
class MappingOf(FieldType):
    value_type: FieldType
    key_type: FieldType = field(default_factory=String)

    def validate_value(self, value: Any, context: ValidationContext) -> dict[Any, Any]:
        _require_type(value, Mapping, "a mapping")
        return {
            self.key_type.validate_value(key, context): self.value_type.validate_value(
                item, context
            )
            for key, item in value.items()
        }


@dataclass
class Attribute(FieldType):
    """A field whose Python attribute is `name`, which differs from its stored name."""

    name: str
    value_type: FieldType

    def validate_value(self, value: Any, context: ValidationContext) -> Any:
        return self.value_type.validate_value(value, context)


@dataclass(frozen=True)
class Record:
    """The stored form of one class. The keys of the three mappings are the stored field names."""

    tag: str
    class_path: str  # "module:Class"
    fields: Mapping[str, FieldType]
    fitted: Mapping[str, FieldType] = field(default_factory=dict)  # all present, or all absent
    optional: Mapping[str, FieldType] = field(default_factory=dict)  # each may be absent
    # Raises ValueError if the fields are inconsistent. It is not called on an unfitted object.
    check: Callable[[Any], None] | None = None
    substitutes: str | None = None  # another tag, in whose place this one is accepted

    @property
    def is_third_party(self) -> bool:
        return not self.class_path.startswith("resample_kit.")

    @property
    def all_fields(self) -> dict[str, FieldType]:
        return {**self.fields, **self.fitted, **self.optional}

    @property
    def attribute_names(self) -> dict[str, str]:
        """The Python attribute of each field, by stored name."""
        return {
            name: field_type.name if isinstance(field_type, Attribute) else name
            for name, field_type in self.all_fields.items()
        }


def declare_parameters(names: str) -> dict[str, FieldType]:
    """Return a `Parameter` field for each of the space-separated constructor parameter `names`."""
    return dict.fromkeys(names.split(), Parameter())


# Set on an estimator by scikit-learn's `set_fit_request` and similar methods.
METADATA_ROUTING = {"metadata_request": Attribute("_metadata_request", Pickled())}
