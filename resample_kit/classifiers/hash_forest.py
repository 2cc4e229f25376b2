"""A forest of locality-sensitive hashes (Bawa et al., 2005), for small minority clusters."""

from typing import Self

import numpy as np

from resample_kit.classifiers.base import Learner, undersample_majority
from resample_kit.utils.threads import iter_slices

KEY_BITS = 48
INDEX_BITS = 15  # the rest of an int64 holds the tree index, or the class code during the fit
MAX_TREES = 2**INDEX_BITS
MAX_BATCH_KEYS = 40_000  # rows times trees; a batch fits the CPU cache
SPLIT_POOL_SIZE = 30_000
VOTE_SMOOTHING = 0.005  # keeps the log-odds of a unanimous vote finite


class HashForest(Learner):
    """Fully grown random trees, each of which applies one split to all the nodes of a level.

    The outcomes of a tree's splits are the bits of a row's key. Sorting the keys therefore grows
    the tree, about ten times as fast as splitting node by node, and a leaf is an interval of keys.
    A tree votes for the class of the training row that shares the longest prefix with a new row.
    """

    def __init__(
        self, n_trees: int = 150, majority: float | None = 30, random_state: int | None = None
    ) -> None:
        self.n_trees = n_trees
        self.majority = majority
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        if not 1 <= self.n_trees <= MAX_TREES:
            raise ValueError(f"n_trees must be from 1 to {MAX_TREES}; got {self.n_trees}.")
        self.classes_, self.vote_smoothing_ = np.unique(y), VOTE_SMOOTHING
        indices, _ = undersample_majority(y, self.majority, self.random_state)
        columns, y = np.ascontiguousarray(X[indices].T, dtype=np.float32), y[indices]
        rng = np.random.default_rng(self.random_state)
        self.split_columns_, self.split_thresholds_ = _draw_splits(columns, self.n_trees, rng)

        starts, classes = [], []
        for trees in iter_slices(self.n_trees, MAX_BATCH_KEYS // len(y)):
            labeled_keys = self._compute_keys(columns, trees) << INDEX_BITS | y
            labeled_keys.sort(axis=1)
            for tree_index, tree_keys in enumerate(labeled_keys, trees.start):
                leaf_starts, leaf_classes = _find_leaves(tree_keys, rng)
                starts.append(tree_index << KEY_BITS | leaf_starts)
                classes.append(leaf_classes)
        self.leaf_starts_ = np.concatenate(starts)  # sorted: the tree index, then the first key
        self.leaf_classes_ = np.concatenate(classes, dtype=np.int16)
        return self

    def _compute_keys(self, columns: np.ndarray, trees: slice) -> np.ndarray:
        """Return the keys, of shape (trees, rows). `columns` has shape (columns, rows)."""
        split_columns, thresholds = self.split_columns_[trees].T, self.split_thresholds_[trees].T
        keys = np.zeros((split_columns.shape[1], columns.shape[1]), dtype=np.int64)
        byte = np.zeros(keys.shape, dtype=np.uint8)  # narrow integers are faster to update
        for level in range(KEY_BITS):
            byte += byte
            byte += (columns[split_columns[level]] > thresholds[level, :, None]).view(np.uint8)
            if level % 8 == 7:
                keys <<= 8
                keys |= byte
        return keys

    def _compute_scores(self, X: np.ndarray) -> np.ndarray:
        columns = np.ascontiguousarray(X.T, dtype=np.float32)
        tree_count, class_count = len(self.split_columns_), len(self.classes_)
        vote_counts = np.zeros(len(X) * class_count)
        row_offsets = np.arange(len(X)) * class_count
        for trees in iter_slices(tree_count, MAX_BATCH_KEYS // len(X)):
            keys = self._compute_keys(columns, trees)
            keys |= np.arange(trees.start, trees.stop)[:, None] << KEY_BITS
            first, stop = self.leaf_starts_.searchsorted(
                [trees.start << KEY_BITS, trees.stop << KEY_BITS]
            )
            leaves = self.leaf_starts_[first + 1 : stop].searchsorted(keys, "right")
            cells = row_offsets + self.leaf_classes_[first:].take(leaves)
            vote_counts += np.bincount(cells.ravel(), minlength=len(vote_counts))
        votes = vote_counts.reshape(-1, class_count) / tree_count
        scores = np.log(votes + 2 * self.vote_smoothing_ / class_count)
        return scores[:, 1] - scores[:, 0] if class_count == 2 else scores


def _draw_splits(
    columns: np.ndarray, tree_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the column and the threshold of each split, both of shape (trees, levels).

    A threshold lies between the values of two random rows, so a column is drawn in proportion to
    the pairs of rows that it separates.
    """
    split_columns = rng.integers(len(columns), size=SPLIT_POOL_SIZE, dtype=np.int32)
    first, second = columns[
        split_columns, rng.integers(columns.shape[1], size=(2, SPLIT_POOL_SIZE))
    ]
    thresholds = first + (second - first) * rng.uniform(0.05, 0.95, SPLIT_POOL_SIZE)
    separating = np.flatnonzero(first != second)
    selected = rng.choice(separating if len(separating) else 1, (tree_count, KEY_BITS))
    return split_columns[selected], thresholds[selected].astype(np.float32)


def _find_leaves(
    labeled_keys: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first key and the class of each leaf, from a tree's sorted `labeled_keys`."""
    keys = labeled_keys >> INDEX_BITS
    bounds = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))
    # A random row represents those that share its key, so the trees average to their frequencies.
    rows = bounds[:-1] + (np.diff(bounds) * rng.random()).astype(np.intp)
    classes = labeled_keys.take(rows) & (2**INDEX_BITS - 1)
    changes = np.flatnonzero(classes[1:] != classes[:-1])
    lower, upper = keys[rows[changes]], keys[rows[changes + 1]]
    # A leaf starts at the first bit in which two neighbors differ. The later bits are not stored.
    suffix_bits = np.frexp(lower ^ upper)[1] - 1
    return np.append(0, upper >> suffix_bits << suffix_bits), classes[np.append(0, changes + 1)]
