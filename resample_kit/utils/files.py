"""Atomic replacement of a file."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from resample_kit.exceptions import InputError

TEMPORARY_PREFIX = ".tmp-"


def check_not_input(path: Path, input_paths: Iterable[str | Path]) -> None:
    """Raise `InputError` if the output `path` is the same file as one of `input_paths`."""
    if path.exists() and any(Path(name).exists() and path.samefile(name) for name in input_paths):
        raise InputError(f"{path} is an input, and is never overwritten. Choose another name.")


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block raises no exception."""
    target = Path(os.path.realpath(path))  # a symbolic link is kept, and its target is replaced
    if target.exists() and not target.is_file():  # a pipe or a device cannot be replaced
        yield target
        return
    # The name keeps its suffixes, from which writers infer the format and the compression.
    temporary_path = target.with_name(f"{TEMPORARY_PREFIX}{os.getpid()}-{path.name}")
    try:
        if target.exists():
            temporary_path.touch(0o600)  # the new content of a private file is never exposed
        yield temporary_path
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_and_sync(path: Path, content: bytes) -> None:
    """Write `content` to `path`, and return once it is on the storage device."""
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def remove_temporary_files(directory: Path, name_pattern: str) -> None:
    """Remove what `atomic_write` left in a killed process, for names matching `name_pattern`."""
    for temporary_path in directory.glob(f"{TEMPORARY_PREFIX}[0-9]*-{name_pattern}"):
        temporary_path.unlink()
