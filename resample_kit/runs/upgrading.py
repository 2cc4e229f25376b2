"""Rewriting of a run directory or a pickle in the current format."""

import glob
import gzip
import pickle
from pathlib import Path

from resample_kit.exceptions import InputError, format_exception
from resample_kit.legacy.pickles import is_legacy_pickle
from resample_kit.runs import layout
from resample_kit.runs.loading import Export, decompress
from resample_kit.runs.locking import lock_run_directory
from resample_kit.runs.transaction import write_run_files
from resample_kit.serialization.files import find_archive
from resample_kit.serialization.pickling import UnavailableScorer, dump_pickle
from resample_kit.utils.files import atomic_write, remove_temporary_files, write_and_sync
from resample_kit.utils.json_text import format_json


def upgrade_export(export: Export) -> list[Path]:
    """Rewrite all outdated files of `export` or none of them, and return their paths."""
    if export.path.is_dir():
        with lock_run_directory(export.path):
            # Another command may have changed the run before the lock was acquired.
            contents = _convert_run(Export(export.path, export.notify))
            if contents:
                write_run_files(export.path, contents)
        return [export.path / name for name in contents]
    if (content := _convert_pickle(export, export.path)) is None:
        return []
    target = export.path.resolve()
    remove_temporary_files(target.parent, glob.escape(target.name))
    with atomic_write(target) as temporary_path:
        write_and_sync(temporary_path, content)
    return [export.path]


def _convert_run(export: Export) -> dict[str, bytes]:
    """Return the new content of each outdated file of a run directory, by file name."""
    if not export.result:
        raise InputError(f"{export.path} has no {layout.RESULT_FILE}, so it is not a finished run.")
    contents = {}
    for name in (layout.SAMPLER_FILE, layout.MODEL_FILE):
        path = export.path / name
        if path.exists() and (content := _convert_pickle(export, path)) is not None:
            contents[name] = content
    result = dict(export.result)
    if "model_bytes" in result and layout.MODEL_FILE in contents:
        result["model_bytes"] = len(contents[layout.MODEL_FILE])
    stored_version = layout.read_json(export.path / layout.RESULT_FILE)["format_version"]
    if contents or stored_version < result["format_version"]:
        contents[layout.RESULT_FILE] = format_json(result).encode()
    return contents


def _convert_pickle(export: Export, path: Path) -> bytes | None:
    """Return the content of `path` in the current format, or None if it is up to date."""
    loaded, file_content = export.load_file(path), path.read_bytes()
    pickled = decompress(file_content)
    if find_archive(pickled) is not None or not is_legacy_pickle(pickled):
        return None
    if isinstance(getattr(loaded, "scoring", None), UnavailableScorer):
        raise InputError(
            f"{path} has a scorer that another Python version compiled, which upgrading would "
            "discard. Upgrade it with that version. Nothing was changed, and it still predicts."
        )
    try:
        content = dump_pickle(loaded)
        pickle.loads(content)
    except Exception as error:
        raise InputError(
            f"{path} cannot be stored in the current format ({format_exception(error)}). "
            "Nothing was changed, and resample_kit.load still opens it."
        ) from error
    # An uncompressed file stays uncompressed, so that `pickle.load` can still read it.
    return content if pickled is file_content else gzip.compress(content, mtime=0)
