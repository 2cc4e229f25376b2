"""Pickling of this package's objects as one `restore` call that wraps an archive.

`restore` is the only name of this package that such a pickle imports, so it must never move. This
module imports no numeric library.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from pkgutil import resolve_name
from typing import Any, Self, SupportsIndex

from resample_kit.serialization.archive import FORMAT_VERSION, check_format_version
lazy from resample_kit.serialization.reader import read_archive
lazy from resample_kit.serialization.registry import find_record, resolve_reference
lazy from resample_kit.serialization.writer import write_archive
lazy from resample_kit.utils.pickling import pickle_with_code

# Named by a string, because that package is in a higher layer.
_LEGACY_RESTORE = "resample_kit.legacy.format2.records:restore"

_is_plain_pickling: ContextVar[bool] = ContextVar("is_plain_pickling", default=False)


def restore(name: str, version: int, state: Any = None) -> Any:
    """Return the object that the archive `state` holds, or without one the callable `name`."""
    check_format_version(version)
    if version < FORMAT_VERSION:
        return resolve_name(_LEGACY_RESTORE)(name, state)
    return resolve_reference(name) if state is None else read_archive(state, allow_pickle=True)


class Stored:
    """The base class of the classes in `serialization.records`. A subclass pickles normally."""

    def prepare_for_storage(self) -> Self:
        """Return the object to pickle or deep-copy in place of this one."""
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        record = None if _is_plain_pickling.get() else find_record(type(self))
        if record is None:
            return object.__reduce_ex__(self.prepare_for_storage(), protocol)
        return restore, (record.tag, FORMAT_VERSION, write_archive(self, allow_pickle=True))

    # The default implementations of these two call `__reduce_ex__`, which builds an archive.

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        duplicate = memo[id(self)] = object.__new__(type(self))
        state: Any = deepcopy(self.prepare_for_storage().__getstate__(), memo)
        if hasattr(duplicate, "__setstate__"):
            duplicate.__setstate__(state)
        else:
            vars(duplicate).update(state or {})
        return duplicate


@contextmanager
def use_plain_pickling() -> Iterator[None]:
    """Pickle `Stored` objects by class path and `__dict__` within the block, in this thread.

    This is much faster than an archive, but only the same version of the package can read it.
    """
    token = _is_plain_pickling.set(True)
    try:
        yield
    finally:
        _is_plain_pickling.reset(token)


def dump_for_transport(value: object) -> bytes:
    """Return a plain pickle of `value` for a worker process, with lambdas and local classes."""
    with use_plain_pickling():
        return pickle_with_code(value)
