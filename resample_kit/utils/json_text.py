"""JSON text for content that may include NumPy values and arbitrary parameter values."""

import json


def format_json(content: object, indent: int | None = 2) -> str:
    """Return `content` as JSON. An object that JSON cannot represent is written as its repr."""
    return json.dumps(content, indent=indent, default=_convert_to_json_value)


def _convert_to_json_value(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
