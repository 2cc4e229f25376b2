"""docs/format.md must agree with the table of records. A failure shows the line to add."""

import re
from pathlib import Path

import pytest

from resample_kit.serialization import field_types as types
from resample_kit.serialization.registry import RECORDS, REFERENCES, resolve_reference
from resample_kit.serialization.scalars import SCALAR_CODECS

SPECIFICATION_PATH = Path(__file__).parents[2] / "docs" / "format.md"


@pytest.fixture(scope="module")
def specification():
    return SPECIFICATION_PATH.read_text(encoding="utf-8")


def format_dimensions(*dimensions):
    return ", ".join("_" if dimension is None else str(dimension) for dimension in dimensions)


def format_type(field_type):
    match field_type:
        case types.Attribute(value_type=value_type):
            return format_type(value_type)
        case types.Optional(value_type=value_type):
            return f"{format_type(value_type)}?"
        case types.ListOf(item_type=item_type, length=length):
            name = "tuple" if isinstance(field_type, types.TupleOf) else "list"
            return f"{name}({format_type(item_type)}{'' if length is None else f', {length}'})"
        case types.MappingOf(key_type=key_type, value_type=value_type):
            return f"dict({format_type(key_type)}, {format_type(value_type)})"
        case types.Labels(shape=shape):
            return f"labels[{format_dimensions(*shape)}]"
        case types.Array(kinds=kinds, shape=shape):
            return f"{kinds}[{format_dimensions(*shape)}]"
        case types.SparseMatrix(rows=rows, columns=columns):
            return f"csr[{format_dimensions(rows, columns)}]"
        case types.Object(tags=tags):
            return " or ".join(tags)
    return "any" if isinstance(field_type, types.Parameter) else type(field_type).__name__.lower()


def format_fields(fields):
    """Return the fields in order, with consecutive fields of one type grouped."""
    groups = []
    for name, field_type in fields.items():
        if not groups or groups[-1][0] != format_type(field_type):
            groups.append((format_type(field_type), []))
        groups[-1][1].append(f"`{name}`")
    return "; ".join(f"{', '.join(names)}: {type_name}" for type_name, names in groups)


def format_row(record):
    sections = {"": record.fields, "**Fitted:** ": record.fitted, "**Optional:** ": record.optional}
    cells = [prefix + format_fields(fields) for prefix, fields in sections.items() if fields]
    return f"| `{record.tag}` | {'. '.join(cells)} |"


def test_specification_lists_every_tag_and_field(specification):
    section = specification.partition("## Records")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `.*", section, re.MULTILINE)
    assert rows == [format_row(record) for record in RECORDS]


def test_specification_lists_every_reference_and_scalar_type(specification):
    assert [
        name for name in [*REFERENCES, *SCALAR_CODECS] if f"`{name}`" not in specification
    ] == []


def test_tags_are_unique_and_resolve_to_distinct_callables():
    tags = [*(record.tag for record in RECORDS), *REFERENCES]
    assert len({resolve_reference(tag) for tag in tags}) == len(tags)
