"""The results of finished jobs, one file each, from which a search resumes."""

import hashlib
import io
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from resample_kit.search.evaluation_result import EvaluationResult
from resample_kit.utils.files import atomic_write, remove_temporary_files
from resample_kit.utils.json_text import format_json

SUFFIX = ".trial"


class ResultCache:
    """Each file has a line with a checksum, a line of JSON, and the arrays in .npz format.

    The checksum detects a partial write, so the files are not synced to the storage device.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def get(self, key: str) -> EvaluationResult | None:
        """Return the result for `key`, or None if its file is missing or fails its checksum."""
        try:
            checksum, _, content = self._get_path(key).read_bytes().partition(b"\n")
        except FileNotFoundError:
            return None
        if checksum != _compute_checksum(key, content):
            return None
        json_line, _, array_bytes = content.partition(b"\n")
        result = EvaluationResult(**json.loads(json_line))
        arrays = dict(np.load(io.BytesIO(array_bytes)))
        return replace(result, interim_scores=tuple(result.interim_scores), **arrays)

    def __setitem__(self, key: str, result: EvaluationResult) -> None:
        fields = vars(result)
        arrays: dict[str, Any] = {
            name: value for name, value in fields.items() if isinstance(value, np.ndarray)
        }
        array_buffer = io.BytesIO()  # np.savez to a file can fail to report a full disk
        np.savez(array_buffer, **arrays)
        json_line = format_json(fields | dict.fromkeys(arrays), indent=None).encode()
        content = json_line + b"\n" + array_buffer.getvalue()
        with atomic_write(self._get_path(key)) as temporary_path:
            temporary_path.write_bytes(_compute_checksum(key, content) + b"\n" + content)

    def prepare_directory(self) -> None:
        self.directory.mkdir(exist_ok=True)
        remove_temporary_files(self.directory, f"*{SUFFIX}")

    def clear(self) -> None:
        for path in self.directory.glob(f"*{SUFFIX}"):
            path.unlink()

    def _get_path(self, key: str) -> Path:
        return self.directory / f"{key}{SUFFIX}"


def _compute_checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).hexdigest().encode()
