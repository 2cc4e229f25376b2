"""Formatting of user-supplied text and parameter values for display."""

import re
from collections.abc import Mapping

# Control characters, bidirectional formatting characters and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_unprintable(text: object) -> str:
    """Return `text` with each unprintable character replaced by its escape sequence."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], str(text))


def truncate_text(text: object, max_length: int = 40) -> str:
    """Return `text`, escaped and truncated to `max_length` characters.

    The middle is removed, because long names often differ only in their suffix.
    """
    escaped, half_length = escape_unprintable(text), max_length // 2
    if len(escaped) <= max_length:
        return escaped
    return f"{escaped[:half_length]}…{escaped[1 - half_length :]}"


def format_value(value: object) -> str:
    """Return `value` as a string, with three significant digits if it is a float."""
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def format_params(params: Mapping[str, object]) -> str:
    """Return `params` as comma-separated `name=value` pairs."""
    return ", ".join(f"{name}={format_value(value)}" for name, value in params.items())
