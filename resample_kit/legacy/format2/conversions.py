"""The table that maps each format-2 record to a current tag and its attributes.

Format 2 stored `vars(instance)`, and omitted the constants that determine predictions. Those are
literals here, so that a change to a current default cannot affect a stored model. When a class
gains an attribute, add the value that reproduces format 2's behavior to its `constants`.
"""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from resample_kit.legacy.bytecode import replace_unusable_scorer
from resample_kit.legacy.reports import rename_css_classes
from resample_kit.legacy.results import upgrade_result
lazy from resample_kit.metrics.out_of_fold import OutOfFoldPredictions

type State = dict[str, Any]

MAX_MAGNITUDE = 1e37
MISSING_TOKENS = (
    *("", "#div/0!", "#n/a", "#name?", "#null!", "#num!", "#ref!", "#value!", "(null)", "-", "--"),
    *(".", "<na>", "<null>", "?", "\\n", "missing", "n.a.", "n/a", "na", "nan", "nat", "none"),
    "null",
)
MARGIN_SMOOTHING = {"vote_smoothing": 0.02, "probability_smoothing": 1e-6}


@dataclass(frozen=True)
class Conversion:
    """How one record's state becomes the attributes of the class with `tag`.

    An attribute that is not listed, such as a cached property, is dropped. A listed attribute may
    be absent, as the fitted attributes of an unfitted estimator are.
    """

    tag: str  # of the class or factory in the current format
    copied: str = ""  # the attributes that keep their names, separated by spaces
    _: KW_ONLY
    renamed: Mapping[str, str] = field(default_factory=dict)  # old name to current name
    constants: Mapping[str, object] = field(default_factory=dict)
    derive: Callable[[State], State] | None = None  # returns further attributes, from the state

    def convert_state(self, state: State) -> State:
        names = {name: name for name in self.copied.split()} | dict(self.renamed)
        attributes = {new: state[old] for old, new in names.items() if old in state}
        return attributes | dict(self.constants) | (self.derive(state) if self.derive else {})


def _derive_target_encoder(state: State) -> State:
    return {"target_encoder": replace(state["codebook"], encodings=state["rates"])}


def _derive_forest_attributes(state: State) -> State:
    if "scales_" not in state:
        return {}
    return {
        "knots_": [knots for knots, _ in state["scales_"]],
        "knot_ranks_": [ranks for _, ranks in state["scales_"]],
        "vote_smoothing_": 0.02,
        "missing_rank_": -0.3,
    }


def _derive_neighbors_attributes(state: State) -> State:
    if "rows_" not in state:
        return {}
    return {"class_row_weights_": state.get("row_weights_"), "distance_offset_": 1e-12}


def _derive_rbf_output_layer(state: State) -> State:
    if "output_" not in state:
        return {}
    ridge = state["output_"]
    return {
        "coefficients_": np.atleast_2d(ridge.coef_).T,
        "intercept_": np.atleast_1d(ridge.intercept_),
    }


def _derive_scikit_learn_state(state: State) -> State:
    return {"__dict__": dict(state)}


def _derive_objective_value(state: State) -> State:
    return {"value": replace_unusable_scorer(state["value"])}


def _derive_model_attributes(state: State) -> State:
    out_of_fold = None
    if state["held_out"] is not None:
        out_of_fold = OutOfFoldPredictions(state["held_out"], state["held_out_predictions"])
    return {"out_of_fold": out_of_fold, "scoring": replace_unusable_scorer(state["scoring"])}


def _derive_search_attributes(state: State) -> State:
    attributes = {"monotone": None, "scoring": replace_unusable_scorer(state["scoring"])}
    if "model_" not in state:
        return attributes
    html = state["_details"]
    return attributes | {
        "result_": upgrade_result(state["result_"]),
        "_report_details": None if html is None else {"html": rename_css_classes(html)},
        # The stored digest covers only a sample of the rows, so it cannot identify them.
        "_call_digest": None,
    }


def _derive_format1_model_attributes(state: State) -> State:
    return _derive_model_attributes(state) | {"recorded_scores": state.get("stated") or {}}


def _derive_format1_one_hot_blocks(state: State) -> State:
    return {
        "categorical_indices": [int(feature_index) for feature_index, _, _ in state["one_hots"]],
        "block_starts": [int(start) for _, start, _ in state["one_hots"]],
        "block_offsets": [offsets for _, _, offsets in state["one_hots"]],
    }


NUMERIC_PARSER = Conversion(
    "numeric-parser",
    "name unit",
    renamed={"whole": "is_integer", "decimal": "decimal_mark", "extent": "value_range"},
    constants={"max_magnitude": MAX_MAGNITUDE},
)
MODEL = Conversion(
    "model",
    "schema classes ensemble rule profile importances subgroups",
    renamed={"tradeoff": "threshold_curve"},
    constants={"row_sketch": None},
    derive=_derive_model_attributes,
)

SCHEMA_CONVERSIONS = {
    "Schema": Conversion(
        "schema",
        renamed={
            "kinds": "column_types",
            "features": "parsers",
            "sparse_columns": "dense_column_indices",
            "gap_shares": "missing_fractions",
        },
        constants={"max_sparse_magnitude": MAX_MAGNITUDE},
    ),
    "Numbers": NUMERIC_PARSER,
    "Times": replace(NUMERIC_PARSER, tag="duration-parser"),
    "Dates": Conversion(
        "datetime-parser",
        "name origin step cyclic_only",
        renamed={
            "order": "date_order",
            "first_year": "century_start_year",
            "extent": "value_range",
        },
        constants={
            "max_serial_distance_years": 30.0,
            "number_format": None,
            "utc_offset": 0.0,  # every timestamp was converted to UTC
            "time_zone": None,
        },
    ),
    "Words": Conversion(
        "text-parser",
        "name",
        constants={
            "ngram_range": (1, 2),
            "token_pattern": r"(?u)\b\w\w+\b",
            "feature_count": 2**20,
            "lowercase": True,
            "missing_tokens": MISSING_TOKENS,
            "max_missing_length": 11,
            "is_id": False,
        },
    ),
    "SparseColumns": Conversion("sparse-matrix-parser", "name", renamed={"width": "column_count"}),
    "Levels": Conversion(
        "categorical-parser",
        "name hashes codes",
        renamed={
            "count": "category_count",
            "is_flag": "is_boolean",
            "blank": "missing_code",
            "names": "category_names",
        },
        constants={"missing_tokens": MISSING_TOKENS},
    ),
    "Extent": Conversion(
        "value-range",
        "low high",
        renamed={"typical": "median_magnitude"},
        constants={"tolerance": 0.1, "max_scale_ratio": 30.0},
    ),
}

PREPROCESSING_CONVERSIONS = {
    "Encoder": Conversion(
        "matrix-encoder",
        "table_columns feature_names",
        renamed={
            "_scalars": "scalar_indices",
            "_is_flag": "is_binary",
            "_is_whole": "is_integer",
            "_narrow": "one_hot_indices",
            "_wide": "high_cardinality_indices",
            "_hides_features": "has_unencoded_features",
            "_visible": "encoded_indices",
            "_level_sources": "category_sources",
            "_level_codes": "category_codes",
            "_gappy": "missing_indices",
            "width": "column_count",
            "_fill": "fill_values",
            "_low": "inlier_min",
            "_high": "inlier_max",
            "_floor": "linear_min",
            "_ceiling": "linear_max",
            "_centre": "center",
            "_scale": "scale",
            "_outlying": "outlier_columns",
            "_bounded": "bounded_columns",
        },
    ),
    "Key": Conversion(
        "vocabulary",
        "values counts",
        renamed={"sources": "source_indices"},
        constants={"is_hashed": False},
    ),
    "Codebook": Conversion(
        "target-encoder",
        renamed={"singles": "column_vocabularies", "pairs": "pair_vocabularies"},
        constants={"encodings": []},  # they are part of the enclosing "Features" record
    ),
    "Terms": Conversion(
        "tfidf-encoder",
        "idf",
        renamed={"source": "source_index", "columns": "term_indices", "slopes": "coefficients"},
        constants={"fill_weights": None},
    ),
    "Features": Conversion(
        "feature-pipeline",
        "schema knots",
        renamed={
            "encoder": "matrix_encoder",
            "terms": "text_encoders",
            "extras_scale": "derived_scaling",
        },
        constants={
            "excluded_indices": [],
            "arithmetic_features": [],
            "fill_values": None,
            "max_one_hot_categories": 32,
            "pair_scale": 0.6,
            "term_scale": 2.0,
            "date_periods": (12, 7, 24, 31),
            "min_month_span": 365 * 86_400,
            "rank_scale": 3.0,
        },
        derive=_derive_target_encoder,
    ),
}

CLASSIFIER_CONVERSIONS = {
    "BoostedTrees": Conversion(
        "boosted-trees",
        "leaves learning_rate rounds min_leaf max_features l2 random_cuts majority balance "
        "categorical_features random_state classes_ settled_ booster_",
        renamed={"shift_": "score_offset_"},
        constants={"max_bins": 255},
    ),
    "SparseLinear": Conversion(
        "sparse-linear",
        "C majority random_state classes_ intercept_",
        renamed={"slopes_": "coefficients_"},
    ),
    "KernelMachine": Conversion(
        "kernel-machine",
        "C gamma n_centres majority random_state classes_ gamma_ intercept_",
        renamed={"centres_": "centers_", "slopes_": "coefficients_"},
    ),
    "Forest": Conversion(
        "forest",
        "n_trees min_leaf max_features majority random_state classes_",
        renamed={
            "roots_": "root_indices_",
            "column_": "split_columns_",
            "cut_": "split_thresholds_",
            "to_right_": "right_child_offsets_",
            "votes_": "leaf_votes_",
        },
        derive=_derive_forest_attributes,
    ),
    "NeighborsClassifier": Conversion(
        "neighbors-classifier",
        "n_neighbors weights classes_",
        renamed={"rows_": "class_rows_"},
        derive=_derive_neighbors_attributes,
    ),
    "RBFNetwork": Conversion(
        "rbf-network",
        "n_centres width alpha class_weight random_state classes_ gamma_",
        renamed={"centres_": "centers_"},
        derive=_derive_rbf_output_layer,
    ),
    "SelfPacedEnsemble": Conversion(
        "self-paced-ensemble", "n_estimators random_state classes_ trees_"
    ),
    "Boosting": Conversion("prebinned-boosting", derive=_derive_scikit_learn_state),
    "Blend": Conversion(
        "ensemble-weights",
        "intercept",
        renamed={"members": "member_indices", "shares": "fractions", "slopes": "coefficients"},
    ),
    "Ensemble": Conversion(
        "ensemble",
        "learners views",
        renamed={"features": "pipeline", "blend": "weights"},
        constants=MARGIN_SMOOTHING,
    ),
}

SAMPLER_CONVERSIONS = {
    "GISMOTE": Conversion(
        "gi-smote",
        "k1 k2 sigma1 sigma2 sampling_strategy random_state ratio "
        "sampling_strategy_ labels_ parents_ k1_ k2_ n_features_in_ feature_names_in_",
    ),
    "SMOTECU": Conversion(
        "smotecu",
        "k_neighbors balance estimator random_state "
        "sampling_strategy_ parents_ k_neighbors_ n_features_in_ feature_names_in_",
    ),
    "ClassRatio": Conversion("class-ratio", "ratio under"),
    "SharedNeighbors": Conversion("shared-neighbors", "n_neighbors shared n_jobs rows_"),
    "TableSampler": Conversion("table-sampler", "sampler kinds lineage_ notices_"),
    "ConfiguredSampler": Conversion(
        "configured-sampler", "factory params ratio kind random_state classes"
    ),
    "Template": Conversion("prototype-factory", renamed={"original": "prototype"}),
    "smote": Conversion("make-smote"),
    "borderline_smote": Conversion("make-borderline-smote"),
    "adasyn": Conversion("make-adasyn"),
    "smote_enn": Conversion("make-smote-enn"),
    "smote_tomek": Conversion("make-smote-tomek"),
    "KMeansSMOTE": Conversion("kmeans-smote"),
}

DECISION_CONVERSIONS = {
    "Goal": Conversion(
        "threshold-objective",
        renamed={"kind": "criterion"},
        constants={"false_alarm_cost": 1.0},
        derive=_derive_objective_value,
    ),
    "Rule": Conversion(
        "decision-rule",
        "threshold class_weights",
        renamed={
            "positive": "positive_class",
            "goal": "objective",
            "nearest": "nearest_attainable",
        },
        constants={"negative_class": None, "costs": None},
    ),
    "Tradeoff": Conversion(
        "threshold-curve",
        "log_odds is_positive",
        renamed={"weight": "sample_weight"},
    ),
    "HeldOut": Conversion(
        "out-of-fold-targets",
        "y",
        renamed={
            "weight": "sample_weight",
            "unit": "groups",
            "fold": "fold_index",
            "row": "row_index",
            "forward": "is_time_ordered",
        },
    ),
    "Predictions": Conversion("predictions", "log_probabilities", renamed={"decided": "y_pred"}),
    "Estimate": Conversion("estimate", "estimate low high"),
}

INSPECTION_CONVERSIONS = {
    "Bins": Conversion(
        "bins",
        "column",
        renamed={
            "marks": "keys",
            "names": "key_names",
            "ordered": "is_ordered",
            "wide": "is_high_cardinality",
        },
    ),
    "Importances": Conversion(
        "importances",
        renamed={"names": "column_names", "figures": "estimates"},
    ),
    "Shares": Conversion(
        "bin-distribution",
        renamed={
            "shares": "fractions",
            "rows": "effective_row_count",
            "unit_size": "group_size",
            "likeness": "intraclass_correlation",
        },
    ),
    "Profile": Conversion(
        "training-profile",
        "bins background",
        renamed={
            "columns": "column_distributions",
            "classes": "class_distribution",
            "clocks": "time_columns",
            "group": "group_column",
            "weight": "weight_column",
            "weighted": "is_weighted",
        },
    ),
    "Tallies": Conversion(
        "bin-statistics",
        "histogram",
        renamed={"rows": "row_counts", "squares": "squared_weights", "found": "true_positives"},
    ),
    "Subgroups": Conversion(
        "subgroup-statistics",
        "bins rule",
        renamed={"tallies": "statistics", "cuts": "probability_edges"},
    ),
}

# The records of a format-1 export that was upgraded to format 2.
FORMAT1_CONVERSIONS = {
    "Format1Numbers": replace(NUMERIC_PARSER, tag="legacy.format1-numeric-parser"),
    "Format1Encoder": Conversion(
        "legacy.format1-encoder",
        "scale",
        renamed={
            "width": "column_count",
            "sources": "scalar_indices",
            "first_flag": "numeric_count",
            "fill": "fill_values",
            "centre": "center",
        },
        derive=_derive_format1_one_hot_blocks,
    ),
    "Format1Ensemble": Conversion(
        "legacy.format1-ensemble",
        "encoder learners",
        renamed={
            "blend": "weights",
            "deciding_blend": "decision_weights",
            "offsets": "decision_offsets",
        },
        constants=MARGIN_SMOOTHING,
    ),
    "Format1Model": replace(
        MODEL, tag="legacy.format1-model", derive=_derive_format1_model_attributes
    ),
    "SizesByPosition": Conversion("legacy.counts-by-class-index", renamed={"sizes": "counts"}),
}

CONVERSIONS = {
    **SCHEMA_CONVERSIONS,
    **PREPROCESSING_CONVERSIONS,
    **CLASSIFIER_CONVERSIONS,
    **SAMPLER_CONVERSIONS,
    **DECISION_CONVERSIONS,
    **INSPECTION_CONVERSIONS,
    **FORMAT1_CONVERSIONS,
    "Model": MODEL,
    "SamplerSearchCV": Conversion(
        "sampler-search",
        "estimator samplers n_trials cv n_jobs random_state params tune_classifier ensemble nested "
        "positive group time weight rule kinds timeout scheduler in_flight "
        "model_ run_dir_ best_sampler_ samplers_ best_params_ best_score_ estimate_ verdict_ "
        "classes_ trials_ held_out_ n_features_in_ feature_names_in_ _setup",
        renamed={"_journal": "_journal_entries"},
        derive=_derive_search_attributes,
    ),
}
