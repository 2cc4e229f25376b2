"""Records of `best_estimator_` and its steps, and of the input layout of a user's pipeline."""

from resample_kit.serialization.field_types import (
    METADATA_ROUTING,
    Attribute,
    Labels,
    Object,
    Parameter,
    Pickled,
    Record,
    String,
    declare_parameters,
)

RECORDS = [
    Record(
        "raw-layout",
        "resample_kit.schema.raw_layout:RawLayout",
        {
            "container": String("pandas", "polars", "numpy", "sparse"),
            "template": Pickled(),
            "background": Pickled(),
        },
    ),
    Record(
        "pipeline",
        "imblearn.pipeline:Pipeline",
        declare_parameters("steps transform_input memory verbose"),
    ),
    Record(
        "table-encoder",
        "resample_kit.preprocessing.transformers:TableEncoder",
        declare_parameters("view kinds time"),
        fitted={"pipeline": Attribute("pipeline_", Object("feature-pipeline"))},
    ),
    Record(
        "column-adapter",
        "resample_kit.preprocessing.transformers:ColumnAdapter",
        declare_parameters("drop categorize"),
        fitted={"categories": Attribute("categories_", Parameter())},
    ),
    Record(
        "feature-sampler",
        "resample_kit.resampling.feature_sampler:FeatureSampler",
        declare_parameters("sampler random_state"),
        optional=METADATA_ROUTING,
    ),
    Record(
        "label-encoded-classifier",
        "resample_kit.classifiers.label_encoded:LabelEncodedClassifier",
        declare_parameters("estimator"),
        fitted={
            "fitted_estimator": Attribute("estimator_", Parameter()),
            "classes": Attribute("classes_", Labels()),
        },
        optional=METADATA_ROUTING,
    ),
]
