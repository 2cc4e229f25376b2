"""Recovery of a format-2 run whose `decide` command was killed.

That command kept backups in `.rollback/` until all new files were written. Other programs use
that name too, so the directory is only touched if it holds backups of this very run.
"""

import json
from pathlib import Path

BACKUP_DIRECTORY = ".rollback"
LOCK_FILE = ".lock"
RESULT_FILE = "result.json"
# In the order of restoration. RESULT_FILE is last, since it identifies the remaining backups.
BACKUP_FILES = ("model.joblib", "report.html", RESULT_FILE)
RULE_INDEPENDENT_ENTRIES = ("versions", "sampler", "trials")


def has_pending_rollback(directory: Path) -> bool:
    """Return whether `directory` is a run with the backups of an interrupted `decide`."""
    backup_directory = directory / BACKUP_DIRECTORY
    try:
        if not (directory / LOCK_FILE).exists() or not all(
            path.name in BACKUP_FILES and path.is_file(follow_symlinks=False)
            for path in backup_directory.iterdir()
        ):
            return False
        result = json.loads((directory / RESULT_FILE).read_bytes())
        backup = json.loads((backup_directory / RESULT_FILE).read_bytes())
        is_same_run = all(result[key] == backup[key] for key in RULE_INDEPENDENT_ENTRIES)
        return is_same_run and result["format_version"] in (1, 2)
    except OSError, ValueError, KeyError, TypeError:
        return False


def roll_back(directory: Path) -> None:
    """Restore any pending backups in `directory`, whose lock the caller must hold."""
    if not has_pending_rollback(directory):
        return
    backup_directory = directory / BACKUP_DIRECTORY
    for name in BACKUP_FILES:
        if (backup_directory / name).exists():
            (backup_directory / name).move((directory / name).resolve())
        for temporary_path in directory.glob(f".draft-[0-9]*-{name}"):
            temporary_path.unlink()
    backup_directory.rmdir()
