"""Records of the classifiers."""

from typing import Any

import numpy as np

from resample_kit.serialization.field_types import (
    METADATA_ROUTING,
    Array,
    Attribute,
    Boolean,
    Booster,
    Float,
    Integer,
    Labels,
    ListOf,
    MappingOf,
    Object,
    Optional,
    Pickled,
    Record,
    SparseMatrix,
    declare_parameters,
    require,
    require_indices,
    require_sorted,
)


def _require_score_count(classifier: Any, score_count: int) -> None:
    class_count = len(classifier.classes_)
    expected = 1 if class_count <= 2 else class_count
    require(score_count == expected, f"{class_count} classes require {expected} scores per row")


def _check_intercept(classifier: Any) -> None:
    _require_score_count(classifier, len(classifier.intercept_))


def _check_boosted_trees(classifier: Any) -> None:
    _require_score_count(classifier, len(classifier.score_offset_))
    _require_score_count(classifier, classifier.booster_.num_model_per_iteration())


def _check_forest(forest: Any) -> None:
    offsets = forest.right_child_offsets_
    require(len(forest.root_indices_), "root_indices must not be empty")
    require_indices(forest.root_indices_, len(offsets), "root_indices")
    # Traversal terminates, because each step moves to a later node.
    require(((offsets == 0) | (offsets >= 2)).all(), "right_child_offsets must be 0 or at least 2")
    require_indices(np.arange(len(offsets)) + offsets, len(offsets), "right children")
    require_indices(forest.split_columns_[offsets > 0], len(forest.knots_), "split_columns")
    for knots, ranks in zip(forest.knots_, forest.knot_ranks_, strict=True):
        require(
            len(knots) == len(ranks) > 0, "knots and knot_ranks must have equal, nonzero length"
        )
        require_sorted(knots, "knots")


def _check_additive(classifier: Any) -> None:
    _check_intercept(classifier)
    for effect in classifier.effects_:
        _require_score_count(classifier, len(effect.missing_value))


def _check_effect(effect: Any) -> None:
    require(len(effect.keys), "keys must not be empty")
    require_sorted(effect.keys, "keys")


def _check_hash_forest(forest: Any) -> None:
    require(len(forest.split_columns_), "split_columns must not be empty")
    require((forest.split_columns_ >= 0).all(), "split_columns must not be negative")
    require_sorted(forest.leaf_starts_, "leaf_starts")
    tree_starts = np.arange(len(forest.split_columns_)) << forest.split_columns_.shape[1]
    require(np.isin(tree_starts, forest.leaf_starts_).all(), "every tree must have a first leaf")
    require_indices(forest.leaf_classes_, len(forest.classes_), "leaf_classes")


def _check_neighbors(classifier: Any) -> None:
    require(classifier.n_neighbors >= 1, "n_neighbors must be at least 1")
    require(classifier.weights in ("uniform", "distance"), "weights must be uniform or distance")
    row_counts = [len(rows) for rows in classifier.class_rows_]
    require(all(row_counts), "every class must have a row")
    if classifier.class_row_weights_ is not None:
        weight_counts = [len(weights) for weights in classifier.class_row_weights_]
        require(weight_counts == row_counts, "class_row_weights must have one weight per row")


_CLASSES = {"classes": Attribute("classes_", Labels())}
_INTERCEPT = {"intercept": Attribute("intercept_", Array("f", "scores", finite=True))}
_KERNEL_FIELDS = {
    **_CLASSES,
    "centers": Attribute("centers_", Array("f", "centers", "columns", finite=True)),
    "kernel_gamma": Attribute("gamma_", Float(finite=True)),
    "coefficients": Attribute("coefficients_", Array("f", "centers", "scores", finite=True)),
    **_INTERCEPT,
}

RECORDS = [
    Record(
        "boosted-trees",
        "resample_kit.classifiers.boosting:BoostedTrees",
        declare_parameters(
            "leaves learning_rate rounds min_leaf max_features l2 random_cuts majority balance "
            "categorical_features random_state max_bins"
        ),
        fitted={
            **_CLASSES,
            "booster": Attribute("booster_", Booster()),
            "score_offset": Attribute("score_offset_", Array("f", None, finite=True)),
            "early_stopping_params": Attribute("settled_", MappingOf(Integer())),
        },
        optional=METADATA_ROUTING,
        check=_check_boosted_trees,
    ),
    Record(
        "sparse-linear",
        "resample_kit.classifiers.linear:SparseLinear",
        declare_parameters("C majority random_state"),
        fitted={
            **_CLASSES,
            "coefficients": Attribute("coefficients_", Array("f", None, "scores", finite=True)),
            **_INTERCEPT,
        },
        optional=METADATA_ROUTING,
        check=_check_intercept,
    ),
    Record(
        "kernel-machine",
        "resample_kit.classifiers.kernel:KernelMachine",
        declare_parameters("C gamma n_centres majority random_state"),
        fitted=_KERNEL_FIELDS,
        optional=METADATA_ROUTING,
        check=_check_intercept,
    ),
    Record(
        "forest",
        "resample_kit.classifiers.forest:Forest",
        declare_parameters("n_trees min_leaf max_features majority random_state"),
        fitted={
            **_CLASSES,
            "knots": Attribute("knots_", ListOf(Array("f", None), "columns")),
            "knot_ranks": Attribute("knot_ranks_", ListOf(Array("f", None), "columns")),
            "root_indices": Attribute("root_indices_", Array("i", None)),
            "split_columns": Attribute("split_columns_", Array("i", "nodes")),
            "split_thresholds": Attribute("split_thresholds_", Array("f", "nodes", finite=True)),
            "right_child_offsets": Attribute("right_child_offsets_", Array("i", "nodes")),
            "leaf_votes": Attribute("leaf_votes_", SparseMatrix("nodes", "classes")),
            "vote_smoothing": Attribute("vote_smoothing_", Float(finite=True)),
            "missing_rank": Attribute("missing_rank_", Float(finite=True)),
        },
        optional=METADATA_ROUTING,
        check=_check_forest,
    ),
    Record(
        "hash-forest",
        "resample_kit.classifiers.hash_forest:HashForest",
        declare_parameters("n_trees majority random_state"),
        fitted={
            **_CLASSES,
            "split_columns": Attribute("split_columns_", Array("i", "trees", 48)),
            "split_thresholds": Attribute("split_thresholds_", Array("f", "trees", 48)),
            "leaf_starts": Attribute("leaf_starts_", Array("i", "leaves")),
            "leaf_classes": Attribute("leaf_classes_", Array("i", "leaves")),
            "vote_smoothing": Attribute("vote_smoothing_", Float(finite=True)),
        },
        optional=METADATA_ROUTING,
        check=_check_hash_forest,
    ),
    Record(
        "additive-classifier",
        "resample_kit.classifiers.additive:AdditiveClassifier",
        declare_parameters("max_knots smoothing majority categorical_features random_state"),
        fitted={
            **_CLASSES,
            "effects": Attribute("effects_", ListOf(Object("effect"))),
            **_INTERCEPT,
        },
        optional=METADATA_ROUTING,
        check=_check_additive,
    ),
    Record(
        "effect",
        "resample_kit.classifiers.additive:Effect",
        {
            "is_categorical": Boolean(),
            "keys": Array("f", "keys", finite=True),
            "values": Array("f", "keys", "scores", finite=True),
            "missing_value": Array("f", "scores", finite=True),
        },
        check=_check_effect,
    ),
    Record(
        "neighbors-classifier",
        "resample_kit.classifiers.neighbors:NeighborsClassifier",
        declare_parameters("n_neighbors weights"),
        fitted={
            **_CLASSES,
            "class_rows": Attribute(
                "class_rows_", ListOf(Array("biuf", None, "columns", finite=True), "classes")
            ),
            "class_row_weights": Attribute(
                "class_row_weights_", Optional(ListOf(Array("iuf", None, finite=True), "classes"))
            ),
            "distance_offset": Attribute("distance_offset_", Float(finite=True)),
        },
        optional=METADATA_ROUTING,
        check=_check_neighbors,
    ),
    Record(
        "rbf-network",
        "resample_kit.classifiers.rbf_network:RBFNetwork",
        declare_parameters("n_centres width alpha class_weight random_state"),
        fitted=_KERNEL_FIELDS,
        optional=METADATA_ROUTING,
        check=_check_intercept,
    ),
    Record(
        "logistic-regression",
        "sklearn.linear_model:LogisticRegression",
        declare_parameters(
            "C l1_ratio dual tol fit_intercept intercept_scaling class_weight random_state solver "
            "max_iter verbose warm_start"
        ),
        fitted={
            **_CLASSES,
            "coefficients": Attribute("coef_", Array("f", "scores", "columns", finite=True)),
            **_INTERCEPT,
            "column_count": Attribute("n_features_in_", Integer(min=1)),
            "iteration_counts": Attribute("n_iter_", Array("iu", None)),
        },
        optional={
            **declare_parameters("penalty n_jobs"),  # scikit-learn has deprecated them
            "column_names": Attribute("feature_names_in_", Labels("columns")),
            **METADATA_ROUTING,
        },
        check=_check_intercept,
    ),
    Record(
        "self-paced-ensemble",
        "resample_kit.classifiers.self_paced:SelfPacedEnsemble",
        declare_parameters("n_estimators random_state"),
        fitted={**_CLASSES, "trees": Attribute("trees_", Pickled())},
        optional=METADATA_ROUTING,
    ),
    Record(
        "prebinned-boosting",
        "resample_kit.classifiers.histogram_boosting:PrebinnedBoosting",
        {"state": Attribute("__dict__", Pickled())},  # all its attributes are scikit-learn's
    ),
]
