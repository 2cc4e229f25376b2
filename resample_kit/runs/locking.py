"""Exclusive access to a run directory, and recovery from an interrupted write."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from resample_kit.exceptions import InputError
from resample_kit.legacy import rollback as legacy_rollback
from resample_kit.runs import layout
from resample_kit.runs.transaction import has_open_transaction, roll_back_transaction

LOCK_TIMEOUT = 3  # seconds: enough for another transaction to finish, but not for a search


@contextmanager
def lock_run_directory(directory: Path, remedy: str = "Wait for it to finish.") -> Iterator[None]:
    """Hold the lock of `directory`, after rolling back any interrupted write.

    The operating system releases the lock however the process terminates. If another process
    holds it, the `InputError` ends with `remedy`.
    """
    try:
        lock = FileLock(directory / layout.LOCK_FILE).acquire(timeout=LOCK_TIMEOUT)
    except Timeout:
        raise InputError(f"{directory} is in use by another search or command. {remedy}") from None
    with lock:
        roll_back_transaction(directory)
        legacy_rollback.roll_back(directory)
        yield


def recover_run_directory(directory: Path) -> None:
    """Before reading: wait for a write that is in progress, or roll back an interrupted one."""
    if has_open_transaction(directory) or legacy_rollback.has_pending_rollback(directory):
        with lock_run_directory(directory):
            pass
