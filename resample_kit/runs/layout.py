"""The file names of a run directory, and validation of its JSON files."""

import json
from pathlib import Path

from resample_kit.diagnostics import format_option
from resample_kit.exceptions import InputError
from resample_kit.results.record import JSONObject, RecordError
from resample_kit.results.run_result import RunResult
from resample_kit.stored import FORMAT_VERSION

SAMPLER_FILE = "sampler.joblib"
ESTIMATOR_FILE = "best_estimator.joblib"
MODEL_FILE = "model.joblib"
TRIALS_FILE = "trials.csv"
HELD_OUT_FILE = "held_out.csv"
REPORT_DATA_FILE = "report.json"
REPORT_FILE = "report.html"
RESULT_FILE = "result.json"
# In the order of replacement. RESULT_FILE is last, since it marks a run as finished.
EXPORT_FILES = (
    SAMPLER_FILE,
    ESTIMATOR_FILE,
    MODEL_FILE,
    TRIALS_FILE,
    HELD_OUT_FILE,
    REPORT_DATA_FILE,
    REPORT_FILE,
    RESULT_FILE,
)

SETUP_FILE = "setup.json"
JOURNAL_FILE = "study.journal"
LOCK_FILE = ".lock"
CACHE_DIRECTORY = "outcomes"
ROLLBACK_DIRECTORY = ".resample-kit-rollback"


class CorruptRunError(InputError):
    """A file of a run directory has invalid content."""


def read_json(path: Path, *sections: str) -> JSONObject:
    """Return the object in `path`, which must have `sections` and a supported format version."""
    try:
        content: JSONObject = json.loads(path.read_bytes())
        is_newer = content["format_version"] > FORMAT_VERSION
    except (ValueError, TypeError, KeyError) as error:
        raise make_corrupt_file_error(path) from error
    if is_newer:
        raise InputError(
            f"{path.parent} is in format {content['format_version']}, from a newer resample-kit. "
            f"This version reads up to format {FORMAT_VERSION}: upgrade it."
        )
    if not all(isinstance(content.get(section), dict) for section in sections):
        raise make_corrupt_file_error(path)
    return content


def parse_result(content: JSONObject, path: Path) -> RunResult:
    """Return the result for `content`, which was read from `path`."""
    try:
        return RunResult.from_json(content)
    except RecordError as error:
        raise make_corrupt_file_error(path) from error


def make_corrupt_file_error(path: Path) -> CorruptRunError:
    overwrite_option = format_option("--overwrite", "overwrite=True")
    return CorruptRunError(
        f"{path} is corrupt, or was not written by resample-kit. "
        f"Tune again with {overwrite_option}."
    )
