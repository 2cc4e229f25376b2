"""Identification of a file's format, by its signature and its suffix."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from resample_kit.exceptions import InputError, format_values
from resample_kit.io.compression import (
    PARQUET_SUFFIXES,
    WORKBOOK_SUFFIXES,
    get_compression_suffix,
    get_format_suffix,
)

type FileFormat = Literal["Parquet", "Feather", "workbook", "statistical", "text"]

PARQUET_SIGNATURES = (b"PAR1\x15", b"PAR1\x19")
FEATHER_SIGNATURE = b"ARROW1\0\0"
FEATHER_SUFFIXES = (".feather", ".arrow", ".ipc")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
STATISTICAL_FORMATS = {
    ".dta": "Stata",
    ".sas7bdat": "SAS",
    ".xpt": "SAS transport",
    ".sav": "SPSS",
    ".zsav": "SPSS",
    ".por": "SPSS portable",
}
UNSUPPORTED_SUFFIXES = {
    "an R data file": (".rds", ".rdata", ".rda"),
    "a Python pickle": (".pkl", ".pickle", ".joblib"),
    "a MATLAB file": (".mat",),
    "a NumPy archive": (".npz",),
    "an ORC file": (".orc",),
    "an Access database": (".mdb", ".accdb"),
    "a DuckDB database": (".duckdb",),
    "a dBase file": (".dbf",),
    "an Apple Numbers file": (".numbers",),
    "a Word document": (".doc", ".docx"),
    "an XML file": (".xml",),
    "an HTML file": (".html", ".htm"),
    "a YAML file": (".yaml", ".yml"),
    "a LIBSVM file": (".libsvm", ".svmlight"),
    "a tar archive": (".tar", ".tgz"),
}
UNSUPPORTED_SIGNATURES = {
    "an SQLite database": (b"SQLite format 3\0",),
    "an Avro file": (b"Obj\x01",),
    "an HDF5 file": (b"\x89HDF",),
    "a NumPy array file": (b"\x93NUMPY",),
    "an Arrow IPC stream": (b"\xff\xff\xff\xff",),
    "a Feather version 1 file": (b"FEA1\0",),
    "a PDF file": (b"%PDF-",),
    "an XML file": (b"<?xml ",),
    "an HTML file": (b"<!DOCTYPE html", b"<!doctype html", b"<html"),
    "a 7-Zip archive": (b"7z\xbc\xaf",),
    "a Zstandard archive": (b"\x28\xb5\x2f\xfd",),
    "a RAR archive": (b"Rar!\x1a",),
}
# Supported formats that are selected by suffix, for the message about a misnamed file.
SUFFIX_BY_SIGNATURE = {
    b"PK\x03\x04": ".xlsx if it is a workbook, or .zip if it is an archive",
    b"\xd0\xcf\x11\xe0": ".xls",
    b"\x1f\x8b": ".gz",
}


def identify_format(path: Path, head: bytes) -> FileFormat:
    """Return the format of the file `path`, which starts with `head`, or raise `InputError`."""
    suffix = get_format_suffix(path)
    for description, signatures in UNSUPPORTED_SIGNATURES.items():
        if head.startswith(signatures):
            raise make_unsupported_format_error(path, description)
    if head.startswith(PARQUET_SIGNATURES) or suffix in PARQUET_SUFFIXES:
        return "Parquet"
    if head.startswith(FEATHER_SIGNATURE) or suffix in FEATHER_SUFFIXES:
        return "Feather"
    if suffix in WORKBOOK_SUFFIXES:
        return "workbook"
    if suffix in STATISTICAL_FORMATS:
        return "statistical"
    for description, suffixes in UNSUPPORTED_SUFFIXES.items():
        if suffix in suffixes:
            raise make_unsupported_format_error(path, description)
    for signature, expected_suffix in SUFFIX_BY_SIGNATURE.items():
        if head.startswith(signature) and not get_compression_suffix(path):
            raise InputError(f"{path} is not a text file. End its name with {expected_suffix}.")
    return "text"


def identify_common_format(directory: Path, paths: Iterable[Path]) -> FileFormat:
    """Return the format of all `paths`, or raise `InputError` if they cannot form one table."""
    examples: dict[tuple[FileFormat, str], Path] = {}
    for path in paths:
        with path.open("rb") as file:
            file_format = identify_format(path, file.peek())
        suffix = get_format_suffix(path) if file_format == "text" else ""
        examples.setdefault((file_format, suffix), path)
    if len(examples) > 1:
        names = format_values(path.name for path in examples.values())
        raise InputError(
            f"The directory {directory} has files of several formats: {names}. Name a single "
            "file, or move the files that are not part of the table."
        )
    [(file_format, _)] = examples
    if file_format in ("workbook", "statistical"):
        raise InputError(
            f"{directory} is a directory of {file_format} files. Name a single file: only "
            "delimited text, JSON Lines, Parquet and Feather are read from a directory."
        )
    return file_format


def make_unsupported_format_error(path: Path, description: str) -> InputError:
    return InputError(
        f"{path} is {description}, which is not supported. Export the table as CSV or Parquet."
    )
