"""Conversion between frozen dataclasses and JSON objects, driven by the field annotations."""

from collections.abc import Mapping
from dataclasses import MISSING, Field, dataclass, field, fields, is_dataclass
from functools import cache
from numbers import Integral, Real
from types import NoneType
from typing import Any, Self, Union, get_args, get_origin, get_type_hints

type JSONObject = dict[str, Any]

_SCALAR_TYPES: dict[object, type] = {bool: bool, int: Integral, float: Real, str: str}


class RecordError(ValueError):
    """A JSON value lacks a required key, or has the wrong type."""


@dataclass(frozen=True)
class Record:
    """A dataclass that converts to and from a JSON object, with one key per field.

    The key is the field's name, or the "key" of its metadata.
    A field with a default is optional in JSON. A record that was read from JSON writes back the
    keys that it has no field for, and omits an absent optional key until its field is changed.
    """

    _source: JSONObject | None = field(default=None, kw_only=True, repr=False, compare=False)

    @classmethod
    def from_json(cls, content: object) -> Self:
        """Return the record for `content`, or raise `RecordError`."""
        record: Self = _decode_dataclass(cls, content, cls.__name__)
        return record

    def to_json(self) -> JSONObject:
        """Return a new dictionary. Values that JSON lacks, such as parameters, are unchanged."""
        return _encode_dataclass(self)


@cache
def _get_json_fields(dataclass_type: type) -> list[tuple[str, Field[Any], object]]:
    """Return the JSON key, the field and the resolved annotation of each field."""
    annotations = get_type_hints(dataclass_type)
    return [
        (definition.metadata.get("key", definition.name), definition, annotations[definition.name])
        for definition in fields(dataclass_type)
        if definition.name != "_source"
    ]


def _get_default(definition: Field[Any]) -> object:
    if definition.default_factory is not MISSING:
        return definition.default_factory()
    return definition.default


def _encode_dataclass(instance: object) -> JSONObject:
    source = getattr(instance, "_source", None)
    content = dict(source or {})
    dataclass_type: type = type(instance)
    for key, definition, _ in _get_json_fields(dataclass_type):
        value = getattr(instance, definition.name)
        if source is None or key in source or value != _get_default(definition):
            content[key] = _encode_field(value, definition)
    return content


def _encode_field(value: object, definition: Field[Any]) -> object:
    # A parameter's value may be any object, including a dataclass that must stay as it is.
    if definition.type is JSONObject and isinstance(value, Mapping):
        return dict(value)
    return _encode_value(value)


def _encode_value(value: object) -> object:
    if is_dataclass(value):
        return _encode_dataclass(value)
    if isinstance(value, list):
        return [_encode_value(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _encode_value(item) for key, item in value.items()}
    return value


def _decode_dataclass(dataclass_type: type, content: object, location: str) -> Any:
    mapping = _check_type(content, dict, location)
    arguments = {"_source": dict(mapping)} if issubclass(dataclass_type, Record) else {}
    for key, definition, annotation in _get_json_fields(dataclass_type):
        if key in mapping:
            arguments[definition.name] = _decode_value(
                annotation, mapping[key], f"{location}.{key}"
            )
        elif _get_default(definition) is MISSING:
            raise RecordError(f"{location} has no key {key!r}.")
    return dataclass_type(**arguments)


def _decode_value(annotation: object, value: object, location: str) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Union and len(arguments) == 2 and arguments[1] is NoneType:
        return None if value is None else _decode_value(arguments[0], value, location)
    if isinstance(annotation, type) and is_dataclass(annotation):
        return _decode_dataclass(annotation, value, location)
    if origin is list:
        items = _check_type(value, list, location)
        return [_decode_value(arguments[0], item, location) for item in items]
    if origin is dict:
        mapping = _check_type(value, dict, location)
        if arguments[1] in _SCALAR_TYPES:
            return dict(mapping)
        return {
            key: _decode_value(arguments[1], item, f"{location}.{key}")
            for key, item in mapping.items()
        }
    if annotation is JSONObject:
        return dict(_check_type(value, dict, location))
    return _check_type(value, _SCALAR_TYPES.get(annotation, object), location)


def _check_type(value: object, expected_type: type, location: str) -> Any:
    if not isinstance(value, expected_type):
        raise RecordError(
            f"{location} must be of type {expected_type.__name__}; got {type(value).__name__}."
        )
    return value
