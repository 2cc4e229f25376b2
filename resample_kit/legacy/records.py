"""The format-3 records of the classes that exist only for exports upgraded from format 1."""

from dataclasses import replace
from typing import Any

from resample_kit.serialization.field_types import (
    Array,
    Float,
    Integer,
    ListOf,
    MappingOf,
    Object,
    Parameter,
    Record,
    require,
    require_indices,
)
from resample_kit.serialization.records import model, schema

_BASE_RECORDS = {record.tag: record for record in [*model.RECORDS, *schema.RECORDS]}


def _check_encoder(encoder: Any) -> None:
    require(len(encoder.scalar_indices) <= encoder.column_count, "column_count is too small")
    for start, offsets in zip(encoder.block_starts, encoder.block_offsets, strict=True):
        require_indices(start + offsets[offsets >= 0], encoder.column_count, "one-hot columns")


def _check_ensemble(ensemble: Any) -> None:
    for weights in (ensemble.weights, ensemble.decision_weights):
        is_consistent = len(weights.coefficients) == len(ensemble.learners)
        require(is_consistent, "weights must have one entry per learner")


RECORDS = [
    replace(
        _BASE_RECORDS["model"],
        tag="legacy.format1-model",
        class_path="resample_kit.legacy.format1.model:Format1Model",
        fields={
            **model.MODEL_FIELDS,
            "ensemble": Object("legacy.format1-ensemble"),
            "recorded_scores": MappingOf(Object("estimate")),
        },
        substitutes="model",
    ),
    replace(
        _BASE_RECORDS["numeric-parser"],
        tag="legacy.format1-numeric-parser",
        class_path="resample_kit.legacy.format1.model:Format1NumericParser",
        substitutes="numeric-parser",
    ),
    Record(
        "legacy.format1-ensemble",
        "resample_kit.legacy.format1.model:Format1Ensemble",
        {
            "encoder": Object("legacy.format1-encoder"),
            "learners": ListOf(Parameter()),
            "weights": Object("ensemble-weights"),
            "decision_weights": Object("ensemble-weights"),
            "decision_offsets": Array("f", "classes", 1),
            "vote_smoothing": Float(finite=True),
            "probability_smoothing": Float(finite=True),
        },
        check=_check_ensemble,
    ),
    Record(
        "legacy.format1-encoder",
        "resample_kit.legacy.format1.model:Format1Encoder",
        {
            "column_count": Integer(min=0),
            "scalar_indices": Array("iu", "scalars"),
            "numeric_count": Integer(min=0),
            "fill_values": Array("f", "scalars"),
            "center": Array("f", "scalars"),
            "scale": Array("f", "scalars"),
            "categorical_indices": ListOf(Integer(min=0), "blocks"),
            "block_starts": ListOf(Integer(min=0), "blocks"),
            "block_offsets": ListOf(Array("i", None), "blocks"),
        },
        check=_check_encoder,
    ),
    Record(
        "legacy.counts-by-class-index",
        "resample_kit.legacy.format1.strategy:CountsByClassIndex",
        {"counts": MappingOf(Integer(min=0), key_type=Integer())},
    ),
]
