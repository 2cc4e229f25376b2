"""Lookup in the table of records, and validation and construction of objects by it."""

import inspect
from collections.abc import Collection, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Any

from resample_kit.serialization.field_types import Record, ValidationContext, require
from resample_kit.serialization.records import (
    classifiers,
    inspection,
    model,
    pipelines,
    preprocessing,
    samplers,
    schema,
    search,
)

RECORDS = [
    *schema.RECORDS,
    *preprocessing.RECORDS,
    *classifiers.RECORDS,
    *model.RECORDS,
    *inspection.RECORDS,
    *samplers.RECORDS,
    *search.RECORDS,
    *pipelines.RECORDS,
]
# The callables that are stored by tag, in addition to the classes of the records.
REFERENCES = samplers.REFERENCES | {"code": "resample_kit.serialization.pickling:restore_code"}

# Named by a string and imported on demand, because that package is in a higher layer.
_LEGACY_PACKAGE = "resample_kit.legacy."
_LEGACY_TAG_PREFIX = "legacy."


@cache
def _index_records(include_legacy: bool) -> dict[str, Record]:
    legacy_records = resolve_name(f"{_LEGACY_PACKAGE}records:RECORDS") if include_legacy else []
    return {record.tag: record for record in [*RECORDS, *legacy_records]}


def get_record(tag: str) -> Record:
    """Return the record with `tag`, or raise ValueError."""
    records = _index_records(tag.startswith(_LEGACY_TAG_PREFIX))
    require(tag in records, f"unknown tag {tag!r}")
    return records[tag]


@cache
def _import_path(path: str) -> Any:
    return resolve_name(path)


def resolve_reference(tag: str) -> Any:
    """Return the class or function with `tag`."""
    return _import_path(REFERENCES.get(tag) or get_record(tag).class_path)


@cache
def _index_paths(include_legacy: bool) -> dict[tuple[str, str], str]:
    """Return each tag by its callable's top-level package and name, without importing anything."""
    paths = {tag: record.class_path for tag, record in _index_records(include_legacy).items()}
    return {
        (path.partition(".")[0], path.partition(":")[2]): tag
        for tag, path in (paths | REFERENCES).items()
    }


def find_reference_tag(value: object) -> str | None:
    """Return the tag of the class or function `value`, or None if it has none."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not (isinstance(module, str) and isinstance(name, str)):
        return None
    tag = _index_paths(module.startswith(_LEGACY_PACKAGE)).get((module.partition(".")[0], name))
    return tag if tag and resolve_reference(tag) is value else None


def find_record(cls: type) -> Record | None:
    """Return the record of exactly `cls`, or None if it has none."""
    tag = find_reference_tag(cls)
    return None if tag is None or tag in REFERENCES else get_record(tag)


def _get_tags(value: object) -> Collection[str]:
    record = find_record(type(value))
    return () if record is None else (record.tag, record.substitutes or record.tag)


def validate_fields(record: Record, values: Mapping[str, object]) -> dict[str, object]:
    """Return the validated `values`, which are keyed by stored name, or raise ValueError."""
    field_types = record.all_fields
    required = set(record.fields)
    if not values.keys().isdisjoint(record.fitted):
        required.update(record.fitted)
    if missing := required - values.keys():
        raise ValueError(f"{record.tag} lacks the fields {sorted(missing)}")
    if unknown := values.keys() - field_types.keys():
        raise ValueError(f"{record.tag} has the unknown fields {sorted(unknown)}")
    context, validated = ValidationContext(_get_tags), {}
    for name, value in values.items():
        try:
            validated[name] = field_types[name].validate_value(value, context)
        except ValueError as error:
            raise ValueError(f"{record.tag}.{name}: {error}") from None
    return validated


def check_consistency(record: Record, instance: object, field_names: Collection[str]) -> None:
    """Run the record's check on `instance`, unless `field_names` show that it is unfitted."""
    if record.check and all(name in field_names for name in record.fitted):
        try:
            record.check(instance)
        except ValueError as error:
            raise ValueError(f"{record.tag}: {error}") from None


def build_object(record: Record, values: Mapping[str, object]) -> Any:
    """Return the validated object with these `values`, which are keyed by stored name."""
    cls = _import_path(record.class_path)
    # A later version of a third-party class may have more parameters, which need their defaults.
    instance = _build_default_instance(cls) if record.is_third_party else object.__new__(cls)
    attribute_names = record.attribute_names
    for name, value in validate_fields(record, values).items():
        object.__setattr__(instance, attribute_names[name], value)  # works on a frozen dataclass
    check_consistency(record, instance, values)
    return instance


def _build_default_instance(cls: type) -> Any:
    """Return an instance with None for each required parameter, which a field then replaces."""
    parameters = inspect.signature(cls).parameters.values()
    return cls(**{item.name: None for item in parameters if item.default is item.empty})


def create_object[T](cls: type[T], /, **attributes: object) -> T:
    """Return a validated instance of the stored class `cls`, without calling its `__init__`."""
    record = find_record(cls)
    if record is None:
        raise TypeError(f"{cls.__name__} is not a stored class.")
    stored_names = {attribute: name for name, attribute in record.attribute_names.items()}
    values = {stored_names.get(name, name): value for name, value in attributes.items()}
    return build_object(record, values)
