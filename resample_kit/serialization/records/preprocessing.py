"""Records of the feature pipeline and its encoders."""

from typing import Any

from resample_kit.serialization.field_types import (
    Array,
    Boolean,
    Float,
    Integer,
    ListOf,
    Object,
    Optional,
    Record,
    String,
    TupleOf,
    require,
    require_indices,
    require_sorted,
)


def _check_pipeline(pipeline: Any) -> None:
    feature_names = [parser.name for parser in pipeline.schema.parsers]
    source_indices = [encoder.source_index for encoder in pipeline.text_encoders]
    for vocabulary in pipeline.target_encoder.vocabularies:
        source_indices += vocabulary.source_indices
    for feature in pipeline.arithmetic_features:
        source_indices += [feature.left_index, feature.right_index]
    require_indices(source_indices, len(feature_names), "source indices")
    if pipeline.fill_values is not None:
        is_consistent = len(pipeline.fill_values) == len(feature_names)
        require(is_consistent, "fill_values must have one entry per feature")
    for knots in pipeline.knots:
        require(len(knots), "knots must not be empty")
        require_sorted(knots, "knots")
    if pipeline.matrix_encoder is not None:
        is_consistent = pipeline.matrix_encoder.feature_names == feature_names
        require(is_consistent, "matrix_encoder and schema must have the same features")


def _check_matrix_encoder(encoder: Any) -> None:
    feature_count, scalar_count = len(encoder.feature_names), len(encoder.scalar_indices)
    require_indices(encoder.source_indices, feature_count, "source indices")
    require_indices(encoder.categorical_indices, feature_count, "categorical indices")
    require_indices(encoder.encoded_indices, feature_count, "encoded_indices")
    require_indices(encoder.outlier_columns, scalar_count, "outlier_columns")
    require_indices(encoder.bounded_columns, scalar_count, "bounded_columns")
    is_consistent = encoder.column_count == max(1, len(encoder.source_indices))
    require(is_consistent, "column_count must equal the number of encoded columns")


def _check_target_encoder(encoder: Any) -> None:
    sources = [vocabulary.source_indices for vocabulary in encoder.column_vocabularies]
    require(all(len(indices) == 1 for indices in sources), "a column must have one source index")
    require(len(set(sources)) == len(sources), "a column must have one vocabulary")
    for pair in encoder.pair_vocabularies:
        has_columns = all((index,) in sources for index in pair.source_indices)
        require(len(pair.source_indices) == 2 and has_columns, "a pair must join two vocabularies")
    if encoder.encodings:
        sizes = [vocabulary.size for vocabulary in encoder.vocabularies]
        require([*map(len, encoder.encodings)] == sizes, "encodings must have one row per code")


def _check_vocabulary(vocabulary: Any) -> None:
    require_sorted(vocabulary.values, "values")
    is_consistent = len(vocabulary.counts) == len(vocabulary.values) + 1
    require(is_consistent, "counts must have one more entry than values")


def _check_tfidf_encoder(encoder: Any) -> None:
    require_sorted(encoder.term_indices, "term_indices")


RECORDS = [
    Record(
        "feature-pipeline",
        "resample_kit.preprocessing.pipeline:FeaturePipeline",
        {
            "schema": Object("schema"),
            "excluded_indices": ListOf(Integer(min=0)),
            "fill_values": Optional(Array("f", None)),
            "matrix_encoder": Optional(Object("matrix-encoder")),
            "target_encoder": Object("target-encoder"),
            "text_encoders": ListOf(Object("tfidf-encoder")),
            "arithmetic_features": ListOf(Object("arithmetic-feature")),
            "knots": ListOf(Array("f", None, finite=True)),
            "derived_scaling": Optional(Array("f", 2, None)),
            "max_one_hot_categories": Integer(min=0),
            "pair_scale": Float(finite=True),
            "term_scale": Float(finite=True),
            "rank_scale": Float(finite=True),
            "date_periods": TupleOf(Integer(min=1), 4),
            "min_month_span": Integer(min=0),
        },
        check=_check_pipeline,
    ),
    Record(
        "matrix-encoder",
        "resample_kit.preprocessing.matrix_encoder:MatrixEncoder",
        {
            "table_columns": ListOf(String()),
            "feature_names": ListOf(String()),
            "scalar_indices": Array("i", "scalars"),
            "is_binary": Array("b", "scalars"),
            "is_integer": Array("b", "scalars"),
            "one_hot_indices": Array("i", None),
            "high_cardinality_indices": Array("i", None),
            "encoded_indices": Array("i", None),
            "has_unencoded_features": Boolean(),
        },
        fitted={
            "column_count": Integer(min=1),
            "category_sources": Array("i", "categories"),
            "category_codes": Array("i", "categories"),
            "missing_indices": Array("i", None),
            "fill_values": Array("f", "scalars", finite=True),
            "center": Array("f", "scalars", finite=True),
            "scale": Array("f", "scalars", finite=True),
            "inlier_min": Array("f", "scalars"),
            "inlier_max": Array("f", "scalars"),
            "linear_min": Array("f", "scalars"),
            "linear_max": Array("f", "scalars"),
            "outlier_columns": Array("i", None),
            "bounded_columns": Array("i", None),
        },
        check=_check_matrix_encoder,
    ),
    Record(
        "target-encoder",
        "resample_kit.preprocessing.target_encoding:OrderedTargetEncoder",
        {
            "column_vocabularies": ListOf(Object("vocabulary")),
            "pair_vocabularies": ListOf(Object("vocabulary")),
            "encodings": ListOf(Array("f", None, "classes", finite=True)),
        },
        check=_check_target_encoder,
    ),
    Record(
        "vocabulary",
        "resample_kit.preprocessing.target_encoding:Vocabulary",
        {
            "source_indices": TupleOf(Integer(min=0)),
            "values": Array("fiu", None),
            "counts": Array("f", None, finite=True),
            "is_hashed": Boolean(),
        },
        check=_check_vocabulary,
    ),
    Record(
        "arithmetic-feature",
        "resample_kit.preprocessing.arithmetic:ArithmeticFeature",
        {
            "operation": String("difference", "ratio"),
            "left_index": Integer(min=0),
            "right_index": Integer(min=0),
            "right_scale": Float(finite=True),
        },
    ),
    Record(
        "tfidf-encoder",
        "resample_kit.preprocessing.tfidf:TfidfEncoder",
        {
            "source_index": Integer(min=0),
            "term_indices": Array("i", "terms"),
            "idf": Array("f", "terms", finite=True),
            "coefficients": Array("f", "terms", None, finite=True),
            "fill_weights": Optional(Array("f", "terms", finite=True)),
        },
        check=_check_tfidf_encoder,
    ),
]
