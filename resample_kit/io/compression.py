"""File formats and compression, as determined by a path's suffixes."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Literal, cast
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from resample_kit.exceptions import InputError, format_values

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
COMPRESSION_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zip")


def get_compression_suffix(path: Path) -> str:
    """Return ".gz" for data.CSV.gz, and "" for an uncompressed file."""
    return path.suffix.lower() if path.suffix.lower() in COMPRESSION_SUFFIXES else ""


def get_format_suffix(path: Path) -> str:
    """Return ".csv" for data.CSV.gz and for data.csv."""
    return (path.with_suffix("") if get_compression_suffix(path) else path).suffix.lower()


@contextmanager
def open_compressed(file: IO[bytes], path: Path, mode: Literal["r", "w"]) -> Iterator[IO[bytes]]:
    """Yield the uncompressed stream of `file`. `path` gives the compression and the member name."""
    with ExitStack() as stack:
        match get_compression_suffix(path):
            case ".gz" | ".gzip":
                file = cast(IO[bytes], gzip.GzipFile(path.stem, mode, 6, file))
            case ".bz2":
                file = bz2.BZ2File(file, mode)
            case ".xz":
                file = stack.enter_context(lzma.open(file, mode))
            case ".zip":
                archive = stack.enter_context(ZipFile(file, mode, ZIP_DEFLATED))
                member_name = path.stem if mode == "w" else _get_single_member_name(archive)
                try:
                    file = archive.open(member_name, mode, force_zip64=mode == "w")
                except NotImplementedError:
                    raise BadZipFile(
                        "its compression method, such as Deflate64, is not supported. Extract it"
                    ) from None
        yield stack.enter_context(file)


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Raise `InputError` for a failure to read or decompress `path` within the block."""
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError, BadZipFile) as error:
        if cause := getattr(error, "strerror", None):
            raise InputError(f"Cannot read {path}: {cause}. Check the path.") from error
        raise InputError(f"Cannot decompress {path}: {error}.") from error


def _get_single_member_name(archive: ZipFile) -> str:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and "__MACOSX/" not in member.filename
    ]
    if len(members) != 1:
        names = format_values(member.filename for member in members)
        raise BadZipFile(f"it must contain one file, but contains {names or 'none'}")
    [member] = members
    if member.flag_bits & 1:
        raise BadZipFile("it is protected by a password")
    return member.filename
