"""Writing a model, its sampler, its result and its tables to a run directory."""

import gzip
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from resample_kit.io.writing import write_table
from resample_kit.model import Model
from resample_kit.report.details import SearchDetails
from resample_kit.resampling.table_sampler import TableSampler
from resample_kit.results.run_result import RunResult
from resample_kit.runs import layout
from resample_kit.runs.transaction import write_run_files
from resample_kit.serialization.pickling import dump_pickle
from resample_kit.utils.json_text import format_json
lazy from resample_kit.report.page import render_report


def serialize_export(value: object) -> bytes:
    """Return the content of a file that `joblib.load` reads as `value`."""
    return gzip.compress(dump_pickle(value), compresslevel=3, mtime=0)


def export_run(
    directory: Path,
    *,
    model: Model,
    result: RunResult,
    details: SearchDetails | None,
    sampler: TableSampler,
    estimator: object | None,
    tables: Mapping[str, pd.DataFrame],
) -> RunResult:
    """Replace every export file in the locked `directory`, and return the result as written.

    `tables` is keyed by file name. Export files that this run lacks are deleted, since they
    would describe a previous result.
    """
    contents: dict[str, bytes | None] = dict.fromkeys(layout.EXPORT_FILES)
    contents[layout.SAMPLER_FILE] = serialize_export(sampler)
    if estimator is not None:
        contents[layout.ESTIMATOR_FILE] = serialize_export(estimator)
    contents |= {name: _serialize_table(table) for name, table in tables.items()}
    model_contents, result = _serialize_model_files(model, result, details)
    write_run_files(directory, contents | model_contents)
    return result


def export_model(
    directory: Path, model: Model, result: RunResult, details: SearchDetails | None
) -> RunResult:
    """Replace only the files that depend on the decision rule, and return the result as written."""
    contents, result = _serialize_model_files(model, result, details)
    write_run_files(directory, contents)
    return result


def _serialize_model_files(
    model: Model, result: RunResult, details: SearchDetails | None
) -> tuple[dict[str, bytes], RunResult]:
    """Return the contents by file name, and `result` with the model's size.

    The report is omitted if `details` is None.
    """
    contents = {layout.MODEL_FILE: serialize_export(model)}
    result = replace(result, model_bytes=len(contents[layout.MODEL_FILE]))
    contents[layout.RESULT_FILE] = format_json(result.to_json()).encode()
    if details is not None:
        contents[layout.REPORT_DATA_FILE] = format_json(details.to_json(), indent=None).encode()
        contents[layout.REPORT_FILE] = render_report(result, model, details).encode()
    return contents, result


def _serialize_table(table: pd.DataFrame) -> bytes:
    with TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, "table.csv")
        write_table(table, path)
        return path.read_bytes()
