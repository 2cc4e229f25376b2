"""Serialization of an archive for export, and detection of one in a file's content."""

import pickletools

from resample_kit.diagnostics import Diagnostic, emit_warnings
from resample_kit.serialization.archive import (
    FORMAT_VERSION,
    Archive,
    CorruptArchiveError,
    check_format_version,
    pack_archive,
)
from resample_kit.serialization.pickling import RESTORE_PATH
from resample_kit.serialization.writer import ArchiveWriter

_ZIP_SIGNATURE = b"PK"
_FRAMING_OPCODES = {"PROTO", "FRAME", "MEMOIZE", "BINPUT", "LONG_BINPUT", "STACK_GLOBAL"}


def serialize_archive(value: object) -> bytes:
    """Return `value` as a compressed archive without pickle, or raise `InputError`."""
    writer = ArchiveWriter(allow_pickle=False)
    content = pack_archive(Archive(writer.encode_value(value), writer.members), compress=True)
    emit_warnings(
        Diagnostic(
            "omitted-scorer",
            f"The scorer {name!r} is Python code, so the export omits it. "
            "The exported model can predict, but cannot compute that score.",
        )
        for name in writer.omitted_scorers
    )
    return content


def find_archive(content: bytes) -> bytes | None:
    """Return the archive that `content` is, or that it wraps in a single `restore` call.

    The pickle is disassembled, not executed. Returns None for any other content.
    """
    if content.startswith(_ZIP_SIGNATURE):
        return content
    opcodes = (
        (opcode.name, argument)
        for opcode, argument, _ in pickletools.genops(content)
        if opcode.name not in _FRAMING_OPCODES
    )
    try:
        module, function, _, version = (next(opcodes, (None, None))[1] for _ in range(4))
    except ValueError:
        return None
    if f"{module}:{function}" != RESTORE_PATH or not isinstance(version, int):
        return None
    check_format_version(version)
    if version != FORMAT_VERSION:
        return None
    try:
        (_, archive), *remainder = opcodes
    except ValueError as error:
        raise CorruptArchiveError(f"invalid pickle wrapper: {error}") from error
    is_single_call = [name for name, _ in remainder] == ["TUPLE3", "REDUCE", "STOP"]
    return archive if is_single_call and isinstance(archive, bytes) else None
