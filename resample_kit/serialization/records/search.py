"""The record of a search."""

from resample_kit.serialization.field_types import (
    METADATA_ROUTING,
    Attribute,
    Float,
    Integer,
    Labels,
    ListOf,
    MappingOf,
    Object,
    Optional,
    Parameter,
    Record,
    Scorer,
    String,
    declare_parameters,
)

_DICTIONARY = MappingOf(Parameter())

RECORDS = [
    Record(
        "sampler-search",
        "resample_kit.search_cv.estimator:SamplerSearchCV",
        {
            **declare_parameters(
                "estimator samplers n_trials cv n_jobs random_state params tune_classifier "
                "ensemble nested positive group time weight rule kinds timeout scheduler in_flight"
            ),
            **declare_parameters("monotone"),
            "scoring": Scorer(),
        },
        fitted={
            "model": Attribute("model_", Object("model")),
            "result": Attribute("result_", _DICTIONARY),
            "run_directory": Attribute("run_dir_", Parameter()),
            "best_sampler": Attribute("best_sampler_", Object("table-sampler")),
            "tuned_samplers": Attribute("samplers_", _DICTIONARY),
            "best_params": Attribute("best_params_", _DICTIONARY),
            "best_score": Attribute("best_score_", Float()),
            "estimate": Attribute("estimate_", Object("estimate")),
            "verdict": Attribute("verdict_", String()),
            "classes": Attribute("classes_", Labels()),
            "trials": Attribute("trials_", Parameter()),
            "held_out": Attribute("held_out_", Parameter()),
            "column_count": Attribute("n_features_in_", Integer(min=0)),
            "setup": Attribute("_setup", _DICTIONARY),
            "call_digest": Attribute("_call_digest", Optional(String())),
            "journal_entries": Attribute("_journal_entries", ListOf(_DICTIONARY)),
            "report_details": Attribute("_report_details", Optional(_DICTIONARY)),
        },
        optional={
            "best_estimator": Attribute("best_estimator_", Parameter()),
            "column_names": Attribute("feature_names_in_", Labels(None)),
            **METADATA_ROUTING,
        },
    ),
]
