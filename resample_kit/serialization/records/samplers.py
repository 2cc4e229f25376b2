"""Records of the samplers and their wrappers, and the tags of the sampler factories."""

from resample_kit.serialization.field_types import (
    METADATA_ROUTING,
    Array,
    Attribute,
    Integer,
    Labels,
    ListOf,
    Parameter,
    Record,
    String,
    declare_parameters,
)

# The fitted attributes of a sampler only describe its last call, and `fit` sets only some of them.
_LAST_CALL_FIELDS = {
    "column_count": Attribute("n_features_in_", Integer(min=0)),
    "column_names": Attribute("feature_names_in_", Labels(None)),
    "resolved_strategy": Attribute("sampling_strategy_", Parameter()),
    "parents": Attribute("parents_", Array("i", None, None)),
    **METADATA_ROUTING,
}

RECORDS = [
    Record(
        "table-sampler",
        "resample_kit.resampling.table_sampler:TableSampler",
        declare_parameters("sampler kinds"),
        optional={
            "lineage": Attribute("lineage_", Parameter()),
            "notices": Attribute("notices_", ListOf(String())),
            **METADATA_ROUTING,
        },
    ),
    Record(
        "configured-sampler",
        "resample_kit.plugins.configured:ConfiguredSampler",
        declare_parameters("factory params ratio kind random_state classes"),
        optional=METADATA_ROUTING,
    ),
    Record(
        "prototype-factory",
        "resample_kit.plugins.factories:PrototypeFactory",
        declare_parameters("prototype"),
    ),
    Record(
        "gi-smote",
        "resample_kit.samplers.gi_smote:GISMOTE",
        declare_parameters("k1 k2 sigma1 sigma2 sampling_strategy random_state ratio"),
        optional={
            "row_labels": Attribute("labels_", Parameter()),
            "resolved_k1": Attribute("k1_", Parameter()),
            "resolved_k2": Attribute("k2_", Parameter()),
            **_LAST_CALL_FIELDS,
        },
    ),
    Record(
        "smotecu",
        "resample_kit.samplers.smotecu:SMOTECU",
        declare_parameters("k_neighbors balance estimator random_state"),
        optional={
            "resolved_k_neighbors": Attribute("k_neighbors_", Parameter()),
            **_LAST_CALL_FIELDS,
        },
    ),
    Record(
        "distillation",
        "resample_kit.distillation.sampler:DistillationSampler",
        declare_parameters(
            "n_samples spread boundary_pairs offset scoring positive_index teacher random_state"
        ),
        optional={"donors": Attribute("donor_indices_", Array("i", None)), **_LAST_CALL_FIELDS},
    ),
    Record(
        "smote-nc",
        "resample_kit.resampling.smote_nc:ColumnAwareSMOTENC",
        declare_parameters("k_neighbors sampling_strategy random_state"),
        optional=METADATA_ROUTING,
    ),
    Record(
        "class-ratio", "resample_kit.samplers.ratio:ClassRatio", declare_parameters("ratio under")
    ),
    Record(
        "shared-neighbors",
        "resample_kit.neighbors.shared:SharedNeighbors",
        declare_parameters("n_neighbors shared n_jobs"),
        fitted={"rows": Attribute("rows_", Parameter())},
    ),
]

REFERENCES = {
    "make-smote": "resample_kit.plugins.builtin_samplers:make_smote",
    "make-borderline-smote": "resample_kit.plugins.builtin_samplers:make_borderline_smote",
    "make-adasyn": "resample_kit.plugins.builtin_samplers:make_adasyn",
    "make-smote-enn": "resample_kit.plugins.builtin_samplers:make_smote_enn",
    "make-smote-tomek": "resample_kit.plugins.builtin_samplers:make_smote_tomek",
    "kmeans-smote": "resample_kit.plugins.builtin_samplers:KMeansSMOTE",
}
