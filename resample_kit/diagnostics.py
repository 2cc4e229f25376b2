"""Non-fatal findings about the data or the result, and how they reach the user."""

import inspect
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

_is_command_line = False


class ResampleKitWarning(UserWarning):
    """A diagnostic about the data or the result. The command line prints it as a note."""


@dataclass(frozen=True)
class Diagnostic:
    """A finding to report. Logic reads `code`, `column` and `values`, and never `message`."""

    code: str  # in kebab case, such as "unseen-categories"
    message: str
    column: str | None = None
    values: Mapping[str, object] = field(default_factory=dict, compare=False)

    def __str__(self) -> str:
        return self.message


def format_option(command_line: str, python: str) -> str:
    """Return the spelling of an option for the interface that the user called."""
    return command_line if _is_command_line else python


@contextmanager
def use_command_line_options() -> Iterator[None]:
    """Make `format_option` return command-line spellings within the block."""
    global _is_command_line
    previous, _is_command_line = _is_command_line, True
    try:
        yield
    finally:
        _is_command_line = previous


def emit_warnings(diagnostics: Iterable[Diagnostic]) -> None:
    """Warn once per distinct message, attributed to the first caller outside this package."""
    stack_level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        stack_level, frame = stack_level + 1, frame.f_back
    for message in dict.fromkeys(diagnostic.message for diagnostic in diagnostics):
        warnings.warn(message, ResampleKitWarning, stacklevel=stack_level)


def merge_batch_diagnostics(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Keep the first diagnostic of each code and column, and mark it if later batches differ."""
    groups: dict[tuple[str, str | None], dict[Diagnostic, None]] = {}
    for diagnostic in diagnostics:
        groups.setdefault((diagnostic.code, diagnostic.column), {})[diagnostic] = None
    return [
        replace(first, message=f"{first} Later rows have further cases.") if others else first
        for first, *others in groups.values()
    ]
