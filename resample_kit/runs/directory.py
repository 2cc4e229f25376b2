"""Opening a run directory for a search, without mixing two searches or losing an export."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from resample_kit.diagnostics import format_option
from resample_kit.exceptions import InputError
from resample_kit.results.record import RecordError
from resample_kit.results.run_result import RunResult
from resample_kit.runs import layout
from resample_kit.runs.fingerprint import RunSetup, describe_differences
from resample_kit.runs.locking import lock_run_directory
from resample_kit.runs.result_cache import ResultCache
from resample_kit.utils.files import atomic_write, remove_temporary_files, write_and_sync
from resample_kit.utils.json_text import format_json
from resample_kit.utils.versions import format_changed_versions


@dataclass(frozen=True)
class RunDirectory:
    """A locked run directory whose setup.json and cached results belong to the current search."""

    path: Path
    cache: ResultCache
    previous_result: RunResult | None  # of an export of the same search, unless it is overwritten

    @property
    def has_report(self) -> bool:
        return self.previous_result is not None and (self.path / layout.REPORT_FILE).exists()

    def has_better_export(self, result: RunResult) -> bool:
        """Return whether the existing export should be kept in preference to `result`.

        A search that stopped early may have more trials, and yet an unfinished model.
        """
        previous = self.previous_result
        if previous is None:
            return False
        if _get_progress(previous) > _get_progress(result):
            return True
        return bool(result.trials.stopped) and previous.score.estimate > result.score.estimate


@contextmanager
def open_run_directory(path: Path, setup: RunSetup, overwrite: bool) -> Iterator[RunDirectory]:
    """Create and lock `path` for the search that `setup` describes.

    Raises `InputError` if `path` contains another search and `overwrite` is false.
    """
    advice = _format_directory_advice()
    with ExitStack() as stack:
        try:
            path.mkdir(parents=True, exist_ok=True)
            stack.enter_context(lock_run_directory(path, f"{advice}, or wait for it to finish."))
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise InputError(
                f"{path} cannot be the run directory: {error.strerror}. {advice}."
            ) from error
        cache, previous_result = ResultCache(path / layout.CACHE_DIRECTORY), None
        if overwrite:
            cache.clear()
        else:
            _check_same_search(path, setup)
            previous_result = _read_previous_result(path, setup)
        cache.prepare_directory()
        remove_temporary_files(path, layout.SETUP_FILE)
        with atomic_write(path / layout.SETUP_FILE) as temporary_path:
            write_and_sync(temporary_path, format_json(setup.to_json()).encode())
        yield RunDirectory(path, cache, previous_result)


def make_conflict_error(path: Path, cause: str) -> InputError:
    """Return the error for a directory that only `overwrite` may replace, because of `cause`."""
    return InputError(
        f"{path} {cause}. {_format_directory_advice()}, or replace this run with "
        f"{format_option('--overwrite', 'overwrite=True')}."
    )


def _check_same_search(path: Path, setup: RunSetup) -> None:
    setup_path = path / layout.SETUP_FILE
    if not setup_path.exists():
        run_files = (*layout.EXPORT_FILES, layout.JOURNAL_FILE)
        if existing_files := [name for name in run_files if (path / name).exists()]:
            raise make_conflict_error(path, f"already contains {', '.join(existing_files)}")
        return
    content = layout.read_json(setup_path, "settings", "versions")
    if content["format_version"] < setup.format_version:
        raise make_conflict_error(
            path,
            f"contains a run in format {content['format_version']}, whose search cannot be "
            "resumed. Its exports still load, and `resample-kit upgrade` converts them",
        )
    try:
        stored_setup = RunSetup.from_json(content)
    except RecordError as error:
        raise layout.make_corrupt_file_error(setup_path) from error
    if differences := describe_differences(stored_setup.settings, setup.settings):
        raise make_conflict_error(path, f"contains a run that differs in {'; '.join(differences)}")
    if changed_versions := format_changed_versions(stored_setup.versions):
        raise make_conflict_error(
            path,
            f"was started with {changed_versions}, and scores from different versions are not "
            "mixed",
        )


def _read_previous_result(path: Path, setup: RunSetup) -> RunResult | None:
    """Return None if result.json is missing, corrupt, or from a search that was overwritten."""
    result_path = path / layout.RESULT_FILE
    with suppress(FileNotFoundError, layout.CorruptRunError):
        result = layout.parse_result(layout.read_json(result_path), result_path)
        if result.fingerprint == setup.fingerprint:
            return result
    return None


def _get_progress(result: RunResult) -> tuple[int, bool]:
    """Return a sort key: the number of trials, then whether the search completed."""
    return result.trials.total, not result.trials.stopped


def _format_directory_advice() -> str:
    return "Choose another directory" + format_option(" with --out", "")
