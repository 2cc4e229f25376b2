"""The spellings of false and true."""

from collections.abc import Collection

BOOLEAN_PAIRS = [("0", "1"), ("-1", "1"), ("false", "true"), ("f", "t"), ("no", "yes"), ("n", "y")]
# Maps each normalized token to 0 (false) or 1 (true).
BOOLEAN_TOKENS = {token: value for pair in BOOLEAN_PAIRS for value, token in enumerate(pair)}


def is_boolean_vocabulary(tokens: Collection[str]) -> bool:
    """Return whether the normalized `tokens` all belong to one of `BOOLEAN_PAIRS`."""
    return len(tokens) <= 2 and any(set(tokens) <= set(pair) for pair in BOOLEAN_PAIRS)
