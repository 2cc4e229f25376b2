"""Exception classes, and builders for the errors that several packages raise."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """An invalid argument or invalid data. The message gives the cause and the remedy."""


class SmallClassError(InputError):
    """A class has too few rows to be cross-validated."""


class SamplerError(ValueError):
    """A sampler cannot process the given rows, or returned an invalid result."""


def make_unknown_name_error(noun: str, name: str, valid_names: Iterable[str]) -> InputError:
    """Return the error for an unknown `name`, suggesting the closest of `valid_names`."""
    names = {valid.casefold(): valid for valid in valid_names}
    closest = [names[match] for match in get_close_matches(name.casefold(), names, cutoff=0.5)]
    if closest:
        suggestions = format_values(closest, " or ")
        return InputError(f"There is no {noun} {name!r}. Did you mean {suggestions}?")
    choices = format_values(names.values())
    return InputError(f"There is no {noun} {name!r}. Choose from: {choices}.")


def make_missing_extra_error(purpose: str, extra: str) -> InputError:
    return InputError(
        f"{purpose} needs the {extra!r} extra. "
        f'In a clone of resample-kit, run: pip install ".[{extra}]"'
    )


def format_values(values: Iterable[object], separator: str = ", ", max_count: int = 30) -> str:
    """Return the first `max_count` values, quoted and joined."""
    quoted = [repr(str(value)) for value in values]
    return separator.join(quoted[:max_count]) + (", ..." if len(quoted) > max_count else "")


def format_exception(error: BaseException) -> str:
    """Return `error` on one line, prefixed with its type unless this package defines it."""
    text = " ".join(str(error).split()).rstrip(".")
    if isinstance(error, SamplerError | InputError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
