"""Replacing several files of a run directory in one transaction, with a rollback journal.

The journal is a directory with a backup of each file that changes, and a manifest of the files'
checksums before and after. Writing the manifest begins the transaction, and removing it commits
the transaction. Every function here requires the run directory's lock.
"""

import hashlib
import json
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from resample_kit.runs import layout
from resample_kit.utils.files import atomic_write, remove_temporary_files, write_and_sync

MANIFEST_PATH = Path(layout.ROLLBACK_DIRECTORY, "manifest.json")


def write_run_files(directory: Path, contents: Mapping[str, bytes | None]) -> None:
    """Write all of `contents` or none of it.

    Its keys are among `layout.EXPORT_FILES`, and a value of None deletes that file.
    """
    names = sorted(contents, key=layout.EXPORT_FILES.index)
    try:
        with ExitStack() as replacements:  # on exit, it replaces the files in the order of `names`
            for name in reversed(names):
                if (content := contents[name]) is not None:
                    temporary_path = replacements.enter_context(atomic_write(directory / name))
                    write_and_sync(temporary_path, content)
            _begin_transaction(directory, contents)
            for name in names:
                if contents[name] is None:
                    (directory / name).unlink(missing_ok=True)
        (directory / MANIFEST_PATH).unlink()
    finally:
        roll_back_transaction(directory)


def has_open_transaction(directory: Path) -> bool:
    return (directory / MANIFEST_PATH).is_file()


def roll_back_transaction(directory: Path) -> None:
    """Undo any uncommitted transaction, and remove the journal. Safe to interrupt and repeat."""
    journal_directory = directory / layout.ROLLBACK_DIRECTORY
    if has_open_transaction(directory):
        for name, (old_checksum, new_checksum) in _read_manifest(directory).items():
            path = directory / name
            # Only undo this transaction's own writes: it may not have reached this file, another
            # program may hold the file open, or the user may have replaced it since.
            if _compute_file_checksum(path) == new_checksum:
                if old_checksum is None:
                    path.unlink(missing_ok=True)
                else:
                    (journal_directory / name).move(path.resolve())
        (directory / MANIFEST_PATH).unlink()
    for name in layout.EXPORT_FILES:
        remove_temporary_files(directory, name)
    shutil.rmtree(journal_directory, ignore_errors=True)


def _begin_transaction(directory: Path, contents: Mapping[str, bytes | None]) -> None:
    journal_directory = directory / layout.ROLLBACK_DIRECTORY
    journal_directory.mkdir(exist_ok=True)
    manifest = {}
    for name, new_content in contents.items():
        path = directory / name
        old_content = path.read_bytes() if path.is_file() else None
        if old_content == new_content:
            continue
        manifest[name] = [_compute_checksum(old_content), _compute_checksum(new_content)]
        if old_content is not None:
            backup_path = journal_directory / name
            backup_path.touch(0o600)  # the backup of a private file is never exposed
            write_and_sync(backup_path, old_content)
            shutil.copystat(path, backup_path)
    with atomic_write(directory / MANIFEST_PATH) as temporary_path:
        write_and_sync(temporary_path, json.dumps(manifest).encode())


def _read_manifest(directory: Path) -> dict[str, tuple[str | None, str | None]]:
    """Return the old and the new checksum by file name, for the run's export files only."""
    path = directory / MANIFEST_PATH
    try:
        return {
            name: (old_checksum, new_checksum)
            for name, (old_checksum, new_checksum) in json.loads(path.read_bytes()).items()
            if name in layout.EXPORT_FILES
        }
    except (ValueError, TypeError, AttributeError) as error:
        raise layout.CorruptRunError(
            f"{path} is corrupt, so an interrupted write cannot be rolled back. "
            f"Remove {path.parent}, and run the interrupted command again."
        ) from error


def _compute_file_checksum(path: Path) -> str | None:
    return _compute_checksum(path.read_bytes() if path.is_file() else None)


def _compute_checksum(content: bytes | None) -> str | None:
    return None if content is None else hashlib.sha256(content).hexdigest()
