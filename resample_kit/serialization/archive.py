"""The zip container: a manifest, the members that it refers to, and their checksums."""

import hashlib
import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from resample_kit.exceptions import InputError, format_exception

FORMAT_NAME = "resample-kit"
FORMAT_VERSION = 3
MANIFEST_NAME = "manifest.json"
CHECKSUMS_NAME = "SHA256SUMS"


class CorruptArchiveError(InputError):
    """An archive is truncated, altered, or does not conform to the specification."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)  # so that it can be pickled
        self.reason = reason

    def __str__(self) -> str:
        return (
            f"The archive is corrupt ({self.reason}). Restore it from a copy, or export it again."
        )


@dataclass(frozen=True)
class Archive:
    root: Any  # the JSON encoding of the stored object
    members: Mapping[str, bytes]


def check_format_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"This was stored in format {version}, by a newer resample-kit. "
            f"The installed one reads up to format {FORMAT_VERSION}: upgrade it."
        )


def pack_archive(archive: Archive, *, compress: bool = False) -> bytes:
    """Return the zip file. Its bytes depend on neither the time nor the operating system."""
    manifest = {"format": FORMAT_NAME, "version": FORMAT_VERSION, "root": archive.root}
    manifest_text = json.dumps(manifest, separators=(",", ":"), allow_nan=False)
    members = {MANIFEST_NAME: manifest_text.encode(), **archive.members}
    members[CHECKSUMS_NAME] = _format_checksums(members)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as zip_file:
        for name, content in members.items():
            info = zipfile.ZipInfo(name)  # dated 1980-01-01
            info.create_system, info.external_attr = 3, 0o644 << 16  # Unix, rw-r--r--
            info.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
            zip_file.writestr(info, content)
    return buffer.getvalue()


def unpack_archive(content: bytes) -> Archive:
    """Return the archive in `content`, after verifying its version and checksums."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as zip_file:
            names = [name for name in zip_file.namelist() if not name.endswith("/")]
            members = {name: zip_file.read(name) for name in names}
        manifest = json.loads(members.get(MANIFEST_NAME, b"null"))
    except MemoryError:
        raise
    except Exception as error:  # zipfile and its decompressors raise many unrelated types
        raise CorruptArchiveError(format_exception(error)) from error
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT_NAME:
        raise InputError(
            f"This zip file is not a resample-kit archive: it has no {MANIFEST_NAME} with "
            f'"format": "{FORMAT_NAME}". Create one with `resample-kit export`.'
        )
    version = manifest.get("version")
    if isinstance(version, int):
        check_format_version(version)  # first, because a newer format may have other checksums
    if version != FORMAT_VERSION:
        raise CorruptArchiveError(f"invalid format version {version!r}")
    if members.pop(CHECKSUMS_NAME, None) != _format_checksums(members):
        raise CorruptArchiveError(f"its members do not match {CHECKSUMS_NAME}")
    return Archive(manifest.get("root"), members)


def _format_checksums(members: Mapping[str, bytes]) -> bytes:
    """Return the output that `sha256sum` gives for `members`, sorted by name."""
    lines = (f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n" for name in sorted(members))
    return "".join(lines).encode()
