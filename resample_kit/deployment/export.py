"""Writing a model to a file, in the format of the file's suffix."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import numpy as np

from resample_kit.deployment.coefficients import is_interpretable
from resample_kit.deployment.expressions import ModelGraph
from resample_kit.deployment.graph import build_model_graph
from resample_kit.deployment.sql_writer import write_sql
from resample_kit.deployment.training_values import TrainingValues
from resample_kit.diagnostics import Diagnostic, emit_warnings, format_option
from resample_kit.ensemble.ensemble import Ensemble
from resample_kit.exceptions import InputError, format_values
from resample_kit.schema.schema import Schema
from resample_kit.serialization.files import serialize_archive
from resample_kit.thresholds.rule import DecisionRule
from resample_kit.utils.files import atomic_write, write_and_sync
lazy from resample_kit.deployment.onnx_writer import write_onnx


class Predictor(Protocol):
    """The parts of a `Model` that determine its predictions."""

    schema: Schema
    ensemble: Ensemble
    rule: DecisionRule
    classes: np.ndarray


def export_model(model: Predictor, path: Path, data: object) -> None:
    """Write `model` to `path` atomically. `data` is the training table, or None."""
    serialize_model = _SERIALIZERS.get(path.suffix.lower())
    if serialize_model is None:
        raise InputError(
            f"Cannot export to {path}: the suffix must be one of {format_values(_SERIALIZERS)}."
        )
    if not path.parent.is_dir():
        raise InputError(f"Cannot export to {path}: the directory {path.parent} does not exist.")
    if path.is_dir():
        raise InputError(f"Cannot export to {path}: it is a directory. Specify a file name.")
    content = serialize_model(model, data)
    with atomic_write(path) as temporary_path:
        write_and_sync(temporary_path, content)


def _serialize_onnx(model: Predictor, data: object) -> bytes:
    if find_spec("onnx") is None:
        raise InputError("Exporting to ONNX requires an extra: pip install 'resample-kit[onnx]'")
    return _serialize_graph(model, data, write_onnx)


def _serialize_sql(model: Predictor, data: object) -> bytes:
    if not is_interpretable(model.ensemble):
        option = format_option("--classifier additive", 'estimator="additive"')
        raise InputError(
            "Only additive and logistic regression models can be exported to SQL. "
            f"Tune again with {option}, or export to model.onnx."
        )
    return _serialize_graph(model, data, write_sql)


def _serialize_graph(
    model: Predictor, data: object, write_graph: Callable[[ModelGraph], bytes]
) -> bytes:
    training_values = TrainingValues(model.schema, data)
    graph = build_model_graph(model.ensemble, model.rule, model.classes, training_values)
    content = write_graph(graph)
    if counts := training_values.disclosed_counts:
        listing = ", ".join(f"{count:,} of {name!r}" for name, count in counts.items())
        message = f"The export contains categories or values in clear text: {listing}."
        emit_warnings([Diagnostic("disclosed-values", message, values=counts)])
    return content


_SERIALIZERS: dict[str, Callable[[Predictor, object], bytes]] = {
    ".zip": lambda model, _data: serialize_archive(model),
    ".onnx": _serialize_onnx,
    ".sql": _serialize_sql,
}
