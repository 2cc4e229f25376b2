"""Extremely randomized trees (Geurts et al., 2006), each fitted on its own undersample."""

from statistics import median
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn import config_context
from sklearn.tree import ExtraTreeClassifier

from resample_kit.classifiers.base import Learner
from resample_kit.utils.threads import iter_slices

QUANTILE_LEVELS = np.linspace(0, 1, 33)
MAX_TREE_ROWS = 8_000  # bounds the size of a tree
# A batch of rows, and the nodes of the trees that it traverses together, fit the CPU cache.
MAX_BATCH_ROWS, MAX_BATCH_PATHS = 4_000, 20_000
VOTE_SMOOTHING = 0.02  # keeps the log-odds of a unanimous vote finite
MISSING_RANK = -0.3  # outside [0, 1], so that a split can isolate missing values


class Forest(Learner):
    """A forest stored as flat arrays: a tenth of scikit-learn's size, and fast for single rows.

    Each tree gets at most `majority` rows of a class per minority row. Split thresholds are drawn
    on a scale between raw values and ranks, so that outliers do not dominate them.
    """

    def __init__(
        self,
        n_trees: int = 50,
        min_leaf: int = 1,
        max_features: float = 0.4,
        majority: float = 3,
        random_state: int | None = None,
    ) -> None:
        self.n_trees = n_trees
        self.min_leaf = min_leaf
        self.max_features = max_features
        self.majority = majority
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        self.classes_, counts = np.unique(y, return_counts=True)
        self.vote_smoothing_, self.missing_rank_ = VOTE_SMOOTHING, MISSING_RANK
        self.knots_ = [_compute_knots(column) for column in X[:: len(X) // 10_000 + 1].T]
        self.knot_ranks_ = [_compute_knot_ranks(knots) for knots in self.knots_]
        X = self._transform_to_ranks(X)

        sizes = np.minimum(counts, self.majority * (counts.sum() - counts.max()))
        sizes = np.ceil(sizes * min(1, MAX_TREE_ROWS / sizes.sum())).astype(int)
        class_indices = [np.flatnonzero(y == code) for code in self.classes_]
        # The cost of a split is linear in the columns tested, so their fraction falls with width.
        max_features = int(np.ceil(self.max_features * min(X.shape[1], 7 * X.shape[1] ** 0.5)))
        rng = np.random.default_rng(self.random_state)
        tree_rng = np.random.RandomState(rng.integers(2**31))
        trees = []
        with config_context(skip_parameter_validation=True):
            for _ in range(self.n_trees):
                samples = [
                    rng.choice(indices, size, replace=False)
                    for indices, size in zip(class_indices, sizes, strict=True)
                ]
                rows = np.concatenate(samples)
                weights = None if sample_weight is None else sample_weight[rows]
                tree = ExtraTreeClassifier(
                    min_samples_leaf=self.min_leaf, max_features=max_features, random_state=tree_rng
                )
                trees.append(tree.fit(X[rows], y[rows], weights, check_input=False))
        self._flatten_trees(trees)
        return self

    def _flatten_trees(self, estimators: list[ExtraTreeClassifier]) -> None:
        """Set the node arrays. Nodes are in depth-first order, so a left child is the next node."""
        trees = [estimator.tree_ for estimator in estimators]
        self.root_indices_ = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        self.split_columns_ = np.concatenate([tree.feature for tree in trees]).astype(np.int32)
        thresholds = np.concatenate([tree.threshold for tree in trees])
        self.split_thresholds_ = thresholds.astype(np.float32)
        offsets = [tree.children_right - np.arange(tree.node_count) for tree in trees]
        self.right_child_offsets_ = np.concatenate(offsets).clip(0).astype(np.int32)
        votes = np.concatenate([tree.value[:, 0] for tree in trees], dtype=np.float32)
        votes[self.right_child_offsets_ > 0] = 0
        self.leaf_votes_ = csr_matrix(votes)

    def _transform_to_ranks(self, X: np.ndarray) -> np.ndarray:
        ranks = np.empty(X.shape, dtype=np.float32)
        for column, knots in enumerate(self.knots_):
            ranks[:, column] = np.interp(X[:, column], knots, self.knot_ranks_[column])
        ranks[np.isnan(X)] = self.missing_rank_
        return ranks

    def _compute_scores(self, X: np.ndarray) -> np.ndarray:
        batches = iter_slices(len(X), MAX_BATCH_ROWS)
        votes = [self._average_votes(self._transform_to_ranks(X[rows])) for rows in batches]
        scores = np.log(np.vstack(votes) + 2 * self.vote_smoothing_ / len(self.classes_))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def _average_votes(self, ranks: np.ndarray) -> np.ndarray:
        """Return the mean vote of the trees, of shape (rows, classes)."""
        row_count, tree_count = len(ranks), len(self.root_indices_)
        batches = iter_slices(tree_count, MAX_BATCH_PATHS // row_count + 1)
        leaves = np.vstack(
            [self._find_leaves(ranks, self.root_indices_[trees]) for trees in batches]
        )
        leaf_weights = csr_matrix(
            (
                np.full(leaves.size, 1 / tree_count),
                leaves.T.ravel(),
                np.arange(row_count + 1) * tree_count,
            ),
            shape=(row_count, len(self.split_thresholds_)),
        )
        return (leaf_weights @ self.leaf_votes_).toarray()

    def _find_leaves(self, ranks: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """Return the leaf indices, of shape (roots, rows), following all paths at once."""
        row_count, column_count = ranks.shape
        leaves = np.repeat(roots, row_count)
        row_offsets = np.tile(np.arange(row_count) * column_count, len(roots))
        active, nodes, flat_ranks = np.arange(len(leaves)), leaves.copy(), ranks.ravel()
        while len(active):
            for _ in range(5):  # a leaf maps to itself, so finished paths can be removed less often
                right_offsets = self.right_child_offsets_.take(nodes, mode="clip")
                cells = row_offsets + self.split_columns_.take(nodes, mode="clip")
                thresholds = self.split_thresholds_.take(nodes, mode="clip")
                goes_right = flat_ranks.take(cells, mode="clip") > thresholds
                nodes += np.maximum(right_offsets * goes_right, right_offsets > 0)
            leaves[active] = nodes
            internal = np.flatnonzero(self.right_child_offsets_.take(nodes) > 0)
            active, nodes = active.take(internal), nodes.take(internal)
            row_offsets = row_offsets.take(internal)
        return leaves.reshape(len(roots), row_count)


def _compute_knots(column: np.ndarray) -> np.ndarray:
    """Return the distinct quantiles of `column`."""
    values = np.sort(column[~np.isnan(column)])
    if not len(values):
        return np.zeros(1)
    # On a short column, `np.quantile` and `np.unique` would take five times as long.
    quantiles = np.interp(QUANTILE_LEVELS * (len(values) - 1), np.arange(len(values)), values)
    return quantiles[np.append(True, quantiles[1:] > quantiles[:-1])]


def _compute_knot_ranks(knots: np.ndarray) -> np.ndarray:
    """Map `knots` to [0, 1], with each spacing limited to four times the median spacing."""
    spacings = np.diff(knots)
    if len(spacings):
        spacings = np.minimum(spacings, 4 * median(spacings.tolist()))
    return np.append(0, np.cumsum(spacings / (spacings.sum() or 1)))
