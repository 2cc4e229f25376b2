"""Loading of a run's exports, in any released format."""

import bz2
import gzip
import io
import lzma
import warnings
import zlib
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import joblib

from resample_kit.diagnostics import Diagnostic, emit_warnings
from resample_kit.exceptions import InputError, format_exception
from resample_kit.legacy.pickles import is_legacy_pickle, unpickle_legacy
from resample_kit.legacy.reports import extract_details
from resample_kit.legacy.results import get_relevant_versions, upgrade_result
from resample_kit.results.record import JSONObject
from resample_kit.runs import layout
from resample_kit.runs.locking import recover_run_directory
from resample_kit.serialization.files import find_archive
from resample_kit.serialization.reader import read_archive
from resample_kit.utils.versions import format_changed_versions, get_installed_version
lazy from resample_kit.model import Model
lazy from resample_kit.plugins.configured import configure_sampler
lazy from resample_kit.plugins.registry import Registry
lazy from resample_kit.resampling.table_sampler import TableSampler

# The compression formats of `joblib.dump`, by file signature. A pickle's format can be detected
# only after decompression, for which joblib has no public function.
DECOMPRESSORS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x1f\x8b": gzip.decompress,
    b"\x78": zlib.decompress,
    b"BZ": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
    b"\x5d\x00": lzma.decompress,
}


def load(path: str | PathLike[str], allow_pickle: bool = True) -> Any:
    """Load a model, a sampler or a search.

    Unlike `joblib.load`, this reads every released format, and warns if the installed libraries
    differ from those that wrote the run.

    Parameters
    ----------
    path : str or path-like
        A run directory, its model.joblib or sampler.joblib, an exported model.zip, or a pickled
        `SamplerSearchCV`.
    allow_pickle : bool, default=True
        Whether to unpickle, which runs code from the file. Pass False for a file that you do not
        trust: no code from it runs, and a file that needs unpickling is refused.

    Returns
    -------
    Model, TableSampler or SamplerSearchCV
        The content of the file. For a run directory, its model.

    Raises
    ------
    InputError
        If the file is missing, corrupt or in a newer format, or if it needs unpickling and
        `allow_pickle` is False.
    """
    diagnostics: list[Diagnostic] = []
    export = Export(Path(path), diagnostics.append, allow_pickle=allow_pickle)
    loaded: object
    if export.path.is_dir():
        loaded = export.load_model()
    elif export.path.name == layout.SAMPLER_FILE:
        loaded = export.load_sampler()
    else:
        loaded = export.load_file(export.path)
    for diagnostic in diagnostics:
        if isinstance(library_warning := diagnostic.values.get("warning"), Warning):
            warnings.warn(library_warning, stacklevel=2)  # with its original category
        else:
            emit_warnings([diagnostic])
    return loaded


def decompress(content: bytes) -> bytes:
    """Return the decompressed `content`, or `content` itself if it is not compressed."""
    for signature, decompressor in DECOMPRESSORS.items():
        if content.startswith(signature):
            return decompressor(content)
    return content


class Export:
    """A run directory, one of its joblib files, an exported archive or a pickled search."""

    def __init__(
        self, path: Path, notify: Callable[[Diagnostic], None], *, allow_pickle: bool = True
    ) -> None:
        if not path.exists():
            raise InputError(f"There is no run directory or export at {path}.")
        self.path = path
        self.notify = notify
        self.allow_pickle = allow_pickle
        self.directory = path if path.is_dir() else path.parent
        self.result: JSONObject = {}  # result.json in the current format, if there is one
        if path.is_dir() or path.name in layout.EXPORT_FILES:
            recover_run_directory(self.directory)
            if (result_path := self.directory / layout.RESULT_FILE).exists():
                self.result = upgrade_result(layout.read_json(result_path))
        self.changed_versions = format_changed_versions(get_relevant_versions(self.result))

    @property
    def protected_paths(self) -> list[Path]:
        """The files that a command's output must not replace."""
        return [self.path, *(self.directory / name for name in layout.EXPORT_FILES)]

    def load_model(self) -> Model:
        return self._load_component(layout.MODEL_FILE, "model_", "predict_parsed")

    def load_sampler(self) -> TableSampler:
        """Return the stored sampler. If that fails to load, rebuild it from result.json."""
        try:
            return self._load_component(layout.SAMPLER_FILE, "best_sampler_", "fit_resample")
        except InputError:
            # Rebuilding imports and calls whatever result.json names, so it needs the same trust.
            if "sampler" not in self.result or not self.allow_pickle:
                raise
        sampler = self._rebuild_sampler()
        message = (
            f"{layout.SAMPLER_FILE} does not load, so it is rebuilt from {layout.RESULT_FILE}."
        )
        self.notify(Diagnostic("rebuilt-sampler", message))
        return sampler

    def load_file(self, path: Path) -> object:
        """Return the content of `path`, which is this export or one of its files."""
        try:
            with warnings.catch_warnings(record=True, action="always") as caught_warnings:
                warnings.simplefilter("ignore", DeprecationWarning)
                loaded = self._deserialize(path)
        except InputError as error:
            # The archive reader names the missing module, but only result.json names its package.
            if self.changed_versions and isinstance(error.__cause__, ImportError | AttributeError):
                raise InputError(f"{error} It was written with {self.changed_versions}.") from error
            raise
        except Exception as error:
            remedy = (
                f"It was written with {self.changed_versions}: install that, or tune again."
                if self.changed_versions
                else "If a module is missing, install it. Otherwise, tune again."
            )
            raise InputError(
                f"{path} does not load ({format_exception(error)}). {remedy}"
            ) from error
        if self.changed_versions:
            message = f"{path} was written with {self.changed_versions}. Results may differ."
            self.notify(Diagnostic("changed-versions", message))
        else:  # without a result.json, only the libraries themselves can detect another version
            for text, caught in {str(caught.message): caught for caught in caught_warnings}.items():
                values = {"warning": caught.message}
                self.notify(Diagnostic("library-warning", " ".join(text.split()), values=values))
        return loaded

    def read_report_details(self) -> str | None:
        """Return the HTML of the search details in report.html, or None if there is no report."""
        path = self.directory / layout.REPORT_FILE
        return extract_details(path.read_text("utf-8", "replace")) if path.exists() else None

    def _deserialize(self, path: Path) -> object:
        content = decompress(path.read_bytes())
        if (archive := find_archive(content)) is not None:
            return read_archive(archive, allow_pickle=self.allow_pickle)
        is_legacy = is_legacy_pickle(content)
        if not self.allow_pickle:
            alternative = ", or convert it with `resample-kit upgrade`" if is_legacy else ""
            raise InputError(
                f"{path} cannot be loaded without unpickling, and allow_pickle is False. "
                f"If you trust the file, pass allow_pickle=True{alternative}."
            )
        if is_legacy:
            return unpickle_legacy(content, self.result)
        return joblib.load(io.BytesIO(content))

    def _load_component(self, file_name: str, search_attribute: str, required_method: str) -> Any:
        """Return the content of `file_name`, or the `search_attribute` of a pickled search."""
        path = self.path / file_name if self.path.is_dir() else self.path
        if not path.exists():
            raise InputError(
                f"{self.directory} has no {file_name}. Run `resample-kit tune` to completion."
            )
        loaded = self.load_file(path)
        component = getattr(loaded, search_attribute, loaded)
        if not hasattr(component, required_method):
            raise InputError(
                f"{path} is not a {file_name} of resample-kit. Specify the run directory."
            )
        return component

    def _rebuild_sampler(self) -> TableSampler:
        entry = self.result["sampler"]
        name, package = entry["name"], entry["package"]
        if not package and ":" not in name:
            raise InputError(
                f"{layout.SAMPLER_FILE} does not load, and {name} was passed as an object, "
                f"which {layout.RESULT_FILE} cannot rebuild. Tune again."
            )
        if package and not get_installed_version(package):
            raise InputError(
                f"The sampler {name!r} comes from the package {package}, "
                "which is not installed. Install it."
            )
        spec = Registry().samplers.resolve_spec(name)
        sampler = configure_sampler(spec, entry["params"], entry["seed"])
        return TableSampler(sampler, self.result["data"]["columns"])
