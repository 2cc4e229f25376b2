"""Conversion of the structure of the tree learners."""

from typing import TYPE_CHECKING, Any

import numpy as np

from resample_kit.classifiers.forest import Forest
from resample_kit.classifiers.hash_forest import KEY_BITS, HashForest
from resample_kit.deployment.expressions import (
    Expression,
    TreeNodes,
    apply_operator,
    select_columns,
    select_where,
    to_expression,
)

if TYPE_CHECKING:
    from lightgbm import Booster

FLOAT32_MAX = np.finfo(np.float32).max


def flatten_booster(booster: Booster) -> TreeNodes:
    """Return the trees of a LightGBM model. A categorical split becomes a chain of equalities."""
    output_count = booster.num_model_per_iteration()
    nodes: list[TreeNodes] = []  # each with the fields of one node

    def add_subtree(node: dict[str, Any], tree_index: int) -> int:
        root_index, leaf_values = len(nodes), np.zeros(output_count)
        if "leaf_value" in node:
            leaf_values[tree_index % output_count] = node["leaf_value"]
            nodes.append(TreeNodes._make([tree_index, -1, 0.0, False, False, 0, 0, leaf_values]))
            return root_index
        is_categorical = node["decision_type"] == "=="
        if is_categorical:
            thresholds, is_true_if_missing = list(map(float, node["threshold"].split("||"))), False
        else:  # without missing values in training, a missing value is compared as 0
            thresholds, has_missing = [node["threshold"]], node["missing_type"] == "NaN"
            is_true_if_missing = node["default_left"] if has_missing else node["threshold"] >= 0
        chain = range(root_index, root_index + len(thresholds))
        nodes.extend([TreeNodes._make([None] * 8)] * len(chain))  # until the children have indices
        true_child = add_subtree(node["left_child"], tree_index)
        false_children = [*chain[1:], add_subtree(node["right_child"], tree_index)]
        for index, threshold, false_child in zip(chain, thresholds, false_children, strict=True):
            test = node["split_feature"], threshold, is_categorical, is_true_if_missing
            nodes[index] = TreeNodes._make(
                [tree_index, *test, true_child, false_child, leaf_values]
            )
        return root_index

    for tree_index, tree in enumerate(booster.dump_model()["tree_info"]):
        add_subtree(tree["tree_structure"], tree_index)
    return TreeNodes._make(map(np.array, zip(*nodes, strict=True)))


def flatten_forest(forest: Forest) -> TreeNodes:
    """Return trees that compare raw values, not ranks, and whose sum is the mean vote."""
    offsets, node_indices = forest.right_child_offsets_, np.arange(len(forest.split_columns_))
    columns = np.where(offsets > 0, forest.split_columns_, -1)
    thresholds = np.zeros(len(columns))
    for column, (knots, ranks) in enumerate(zip(forest.knots_, forest.knot_ranks_, strict=True)):
        is_split = columns == column
        thresholds[is_split] = _invert_ranks(forest.split_thresholds_[is_split], knots, ranks)
    return TreeNodes(
        tree_indices=forest.root_indices_.searchsorted(node_indices, "right") - 1,
        columns=columns,
        thresholds=thresholds,
        is_equality=np.zeros(len(columns), dtype=bool),
        is_true_if_missing=np.float32(forest.missing_rank_) <= forest.split_thresholds_,
        true_children=node_indices + 1,
        false_children=node_indices + offsets,
        leaf_values=forest.leaf_votes_.toarray().astype(float) / len(forest.root_indices_),
    )


def predict_hash_trees(forest: HashForest, X: Expression) -> Expression:
    """Return each tree's class code, by a binary search for the row's key among its leaves."""
    keys = to_expression(0)
    for columns, thresholds in zip(
        forest.split_columns_.T, forest.split_thresholds_.T, strict=True
    ):
        keys = keys * 2 + select_where(select_columns(X, columns) > thresholds, 1, 0)
    tree_indices, first_keys = np.divmod(forest.leaf_starts_, 2**KEY_BITS)
    leaf_counts = np.bincount(tree_indices)
    last_leaves = leaf_counts.cumsum() - 1
    leaves, leaf_keys = to_expression(last_leaves - leaf_counts + 1), to_expression(first_keys)
    for exponent in reversed(range(int(leaf_counts.max()).bit_length())):
        candidates = apply_operator("Min", leaves + 2**exponent, last_leaves)
        is_beyond_key = apply_operator("take", leaf_keys, candidates) > keys
        leaves = select_where(is_beyond_key, leaves, candidates)
    return apply_operator("take", forest.leaf_classes_, leaves)


def _invert_ranks(thresholds: np.ndarray, knots: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return the largest float32 whose rank is at most each threshold.

    Inverting the interpolation would move a value that lies on a threshold to the other branch,
    so this bisects the integers that have the order of the float32 values.
    """

    def convert_to_floats(ordinals: np.ndarray) -> np.ndarray:
        return np.copysign(np.abs(ordinals).astype(np.int32).view(np.float32), ordinals)

    limit = int(FLOAT32_MAX.view(np.int32))
    low, high = np.full(len(thresholds), -limit), np.full(len(thresholds), limit + 1)
    for _ in range(32):
        middle = (low + high) // 2
        middle_ranks = np.interp(convert_to_floats(middle), knots, ranks).astype(np.float32)
        is_below = middle_ranks <= thresholds
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return convert_to_floats(low)
