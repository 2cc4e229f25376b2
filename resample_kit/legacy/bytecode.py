"""Code that formats 1 and 2 stored by value, and that another Python version compiled.

Such code cannot run, but a model that needs it only for its scorer can still predict. These
formats store the scorer inline, so its code is first replaced with a stub that raises an error.
Afterwards, a scorer with a stub becomes a placeholder, and any other use of a stub is refused.
"""

import io
from types import CodeType
from typing import Any

from resample_kit.exceptions import InputError
from resample_kit.serialization.pickling import UnavailableScorer, restore_code
from resample_kit.stored import use_plain_pickling
from resample_kit.utils.pickling import CodePickler

FREE_VARIABLES_INDEX = -2  # among the arguments of CodeType, since Python 3.8
STUB_SOURCE = """
def make_stub({free_variables}):
    def stub(*args, **kwargs):
        from resample_kit.exceptions import InputError
        raise InputError({message!r})
        [{free_variables}]
    return stub
"""

_stub_messages: dict[CodeType, str] = {}  # code compares by value, so this stays small


def restore_code_or_stub(python_version: str, *code_arguments: Any) -> CodeType:
    """Return the code object, or a stub if `python_version` is not the running version."""
    try:
        return restore_code(python_version, *code_arguments)
    except InputError as error:
        return _compile_stub(str(error), len(code_arguments[FREE_VARIABLES_INDEX]))


def check_no_stubs(value: object) -> None:
    """Raise `InputError` if `value` refers to a stub, directly or indirectly."""
    if _stub_messages:
        with use_plain_pickling():
            _StubDetector(io.BytesIO()).dump(value)


def replace_unusable_scorer(scoring: object) -> object:
    """Return `scoring`, or an `UnavailableScorer` if it refers to a stub."""
    try:
        check_no_stubs(scoring)
    except InputError as error:
        return UnavailableScorer(str(error), getattr(scoring, "__name__", None) or repr(scoring))
    return scoring


def _compile_stub(message: str, free_variable_count: int) -> CodeType:
    """Return code that raises `message`. A function's closure must match its free variables."""
    free_variables = ", ".join(f"variable_{index}" for index in range(free_variable_count))
    namespace: dict[str, Any] = {}
    exec(STUB_SOURCE.format(free_variables=free_variables, message=message), namespace)
    code = namespace["make_stub"](*[None] * free_variable_count).__code__
    _stub_messages[code] = message
    return code


class _StubDetector(CodePickler):
    """Traverses a value by pickling it."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, CodeType) and value in _stub_messages:
            raise InputError(_stub_messages[value])
        return super().reducer_override(value)
