"""Decompression and decoding of text files."""

from collections.abc import Iterator
from io import TextIOWrapper
from pathlib import Path
from typing import IO

from resample_kit.diagnostics import format_option
from resample_kit.exceptions import InputError
from resample_kit.io.compression import open_compressed, translate_read_errors


def read_text_blocks(path: Path, encoding: str | None, block_size: int) -> Iterator[str]:
    """Yield the decompressed and decoded text of `path`, in blocks of complete lines."""
    with translate_read_errors(path), path.open("rb") as raw_file:
        yield from iter_text_blocks(raw_file, path, encoding, block_size)


def iter_text_blocks(
    raw_file: IO[bytes], path: Path, encoding: str | None, block_size: int
) -> Iterator[str]:
    """Yield the blocks of `read_text_blocks` from the open `raw_file`."""
    encoding = encoding or "UTF-8"
    remedy = (
        f"Specify its {format_option('--encoding', 'encoding')}, such as cp1252 or utf-16, "
        "or save it as UTF-8."
    )
    try:
        with (
            open_compressed(raw_file, path, "r") as file,
            TextIOWrapper(file, encoding, newline="") as text_file,
        ):
            while block := text_file.read(block_size) + text_file.readline():
                if "\0" in block:
                    raise InputError(
                        f"{path} contains NUL characters, so it is corrupt or not {encoding} "
                        f"text. {remedy} If they are padding, remove them."
                    )
                # Each concatenated file may add a byte-order mark. DOS files end with Ctrl-Z.
                yield block.replace("\ufeff", "").removesuffix("\x1a")
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. {remedy}") from None
    except UnicodeError as error:
        raise InputError(f"{path} is not {encoding} text ({error}). {remedy}") from None
