"""Pickles that may contain users' code, and the check that it is for this version of Python."""

import io
import operator
import sys
from pkgutil import resolve_name
from types import CodeType, FunctionType
from typing import Any, NoReturn

from resample_kit.exceptions import InputError
from resample_kit.serialization.archive import FORMAT_VERSION
from resample_kit.serialization.registry import find_reference_tag
from resample_kit.utils.pickling import CodePickler

PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"

# Named by a string, because that module is in a higher layer.
RESTORE_PATH = "resample_kit.stored:restore"


def dump_pickle(value: object) -> bytes:
    """Return a pickle of `value` for long-term storage.

    A `Stored` object becomes one `restore` call. Lambdas and the classes of a notebook are
    included by value, and this package's stored classes and factories are named by tag.
    """
    _StoragePickler(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


class _StoragePickler(CodePickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            _, arguments = self.dispatch_table[CodeType](value)
            return operator.call, (restore_code, PYTHON_VERSION, *arguments)
        tag = find_reference_tag(value) if isinstance(value, type | FunctionType) else None
        if tag and value.__module__.startswith("resample_kit."):
            return resolve_name(RESTORE_PATH), (tag, FORMAT_VERSION)
        return super().reducer_override(value)


def restore_code(python_version: str, *code_arguments: Any) -> CodeType:
    """Return the code object. Python itself would accept and misexecute another's bytecode."""
    if python_version != PYTHON_VERSION:
        raise InputError(
            f"This export contains code from a notebook or a script, compiled by Python "
            f"{python_version}, which Python {PYTHON_VERSION} cannot run. "
            f"Load it with Python {python_version}, or tune again."
        )
    return CodeType(*code_arguments)


class UnavailableScorer:
    """Replaces a scorer that was not loaded. Predicting does not call it, and scoring raises.

    `pickle_content` is the scorer's pickle, if there is one, so that saving again preserves it.
    """

    def __init__(self, reason: str, name: str = "scorer", pickle_content: bytes | None = None):
        self.reason = reason
        self.__name__ = name
        self.pickle_content = pickle_content

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise InputError(
            f"The model's scorer {self.__name__!r} is unavailable, so the model can predict but "
            f"cannot compute that score. {self.reason}"
        )
