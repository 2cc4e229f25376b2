"""SMOTECU: cluster-centroid under-sampling and SMOTE over-sampling to a common class size."""

import warnings
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from resample_kit.neighbors.shared import find_neighbors_excluding_self
from resample_kit.samplers.base import CentroidBatch, InterpolationBatch, LineageSampler, draw_pairs
from resample_kit.samplers.ward import Dendrogram, build_ward_dendrogram

# Ward's merges alone have lower inertia than k-means++ for small clusters, and higher inertia
# for large ones. Above this mean cluster size, the centroids are refined by k-means.
_MAX_UNREFINED_CLUSTER_SIZE = 10


class SMOTECU(LineageSampler):
    """Resample all classes to one size, by clustering the larger and over-sampling the smaller.

    Parameters
    ----------
    k_neighbors : int, default=5
        The number of neighbours from which SMOTE draws a row's partner.
    balance : float, default=0.5
        The target class size: the minimum class size at 0, the mean at 0.5, the maximum at 1.
    estimator : clusterer or None, default=None
        A clusterer with an `n_clusters` parameter and a `cluster_centers_` attribute. The paper
        uses `KMeans()`. The default is a much faster clustering by Ward's criterion.
    random_state : int, RandomState or None, default=None
        Controls the interpolation, and seeds `estimator` if it has no seed.

    Attributes
    ----------
    sampling_strategy_ : dict
        The size of each class after resampling.
    parents_ : ndarray of shape (n_output_rows, 2)
        Input row indices: `(i, -1)` for a kept row, `(seed, partner)` for an interpolated row
        and `(-1, -1)` for a centroid.
    k_neighbors_ : dict
        `k_neighbors` for each over-sampled class, clamped to the class size minus 1.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.75], flip_y=0, random_state=0)
    >>> np.bincount(SMOTECU(random_state=0).fit_resample(X, y)[1])
    array([100, 100])
    """

    # imbalanced-learn's strategies either add or remove rows, so `balance` replaces them.
    _sampling_type = "bypass"
    sampling_strategy = "auto"
    _parameter_constraints: ClassVar[dict[str, list[str]]] = {"random_state": ["random_state"]}

    def __init__(
        self,
        k_neighbors: int = 5,
        balance: float = 0.5,
        estimator: Any = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.k_neighbors = k_neighbors
        self.balance = balance
        self.estimator = estimator
        self.random_state = random_state

    def _check_parameters(self) -> None:
        self._require_positive_integer("k_neighbors")
        is_in_range = isinstance(self.balance, Real) and 0 <= self.balance <= 1
        self._require_parameter("balance", is_in_range, "a number from 0 to 1")
        self._require_parameter(
            "estimator",
            self.estimator is None or hasattr(self.estimator, "n_clusters"),
            "None or a clusterer with an n_clusters parameter",
        )

    def _resolve_strategy(self, y: np.ndarray) -> dict[Any, int]:
        labels, counts = np.unique(y, return_counts=True)
        if len(labels) < 2:
            raise ValueError("SMOTECU requires more than 1 class in y; got 1 class.")
        knots = counts.min(), counts.mean(), counts.max()
        return dict.fromkeys(labels, round(float(np.interp(self.balance, (0, 0.5, 1), knots))))

    def _resample_dense(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rng = check_random_state(self.random_state)
        self.k_neighbors_: dict[Any, int] = {}

        kept_indices: list[np.ndarray] = []
        batches: list[InterpolationBatch | CentroidBatch] = []
        for label, target_count in self.sampling_strategy_.items():
            class_indices = np.flatnonzero(y == label)
            if len(class_indices) > target_count:
                class_rows = X.take(class_indices, axis=0)
                kept_offsets, centroids = self._undersample_class(class_rows, target_count, rng)
                class_indices = class_indices[kept_offsets]
                batches.append(CentroidBatch(label, centroids))
            elif len(class_indices) < target_count:
                count = target_count - len(class_indices)
                batches.append(
                    self._plan_synthetic_rows(X, label, class_indices, count=count, rng=rng)
                )
            kept_indices.append(class_indices)
        return self._assemble_output(X, y, np.sort(np.concatenate(kept_indices)), batches)

    def _undersample_class(
        self, rows: np.ndarray, target_count: int, rng: np.random.RandomState
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the `rows` to keep, and the centroids that replace the others."""
        dendrogram = build_ward_dendrogram(rows)
        if dendrogram.distinct_row_count <= target_count:
            return _subsample_duplicates(dendrogram, target_count), np.empty((0, rows.shape[1]))
        no_indices = np.empty(0, dtype=np.intp)
        if self.estimator is not None:
            return no_indices, self._fit_estimator_centroids(rows, target_count, rng)
        bounds = dendrogram.get_cluster_bounds(target_count)
        if len(rows) > _MAX_UNREFINED_CLUSTER_SIZE * target_count:
            return no_indices, dendrogram.compute_refined_centroids(rows, bounds)
        is_singleton = np.diff(bounds) == 1
        singleton_indices = dendrogram.leaf_order[bounds[:-1][is_singleton]]
        return singleton_indices, dendrogram.compute_centroids(rows, bounds)[~is_singleton]

    def _fit_estimator_centroids(
        self, rows: np.ndarray, n_clusters: int, rng: np.random.RandomState
    ) -> np.ndarray:
        clusterer = clone(self.estimator).set_params(n_clusters=n_clusters)
        if hasattr(clusterer, "random_state") and clusterer.random_state is None:
            clusterer.set_params(random_state=rng.randint(2**31 - 1))
        has_centers = hasattr(clusterer.fit(rows), "cluster_centers_")
        self._require_parameter("estimator", has_centers, "a clusterer that sets cluster_centers_")
        return clusterer.cluster_centers_

    def _plan_synthetic_rows(
        self,
        X: np.ndarray,
        label: object,
        class_indices: np.ndarray,
        *,
        count: int,
        rng: np.random.RandomState,
    ) -> InterpolationBatch:
        """Draw `count` SMOTE interpolations among the rows at `class_indices`."""
        k = self.k_neighbors_[label] = min(int(self.k_neighbors), len(class_indices) - 1)
        if k == 0:
            warnings.warn(f"Class {label} has one row, so SMOTECU duplicates it.", stacklevel=2)
            neighbor_indices = class_indices[:, None]
        else:
            _, neighbor_offsets = find_neighbors_excluding_self(
                X[class_indices], np.arange(len(class_indices)), k
            )
            neighbor_indices = class_indices[neighbor_offsets]
        seed_indices, partner_indices = draw_pairs(class_indices, neighbor_indices, count, rng)
        return InterpolationBatch(label, seed_indices, partner_indices, rng.random_sample(count))


def _subsample_duplicates(dendrogram: Dendrogram, target_count: int) -> np.ndarray:
    """Return `target_count` row indices: each distinct row, and its duplicates in proportion."""
    bounds = dendrogram.get_cluster_bounds(dendrogram.distinct_row_count)
    counts = np.diff(bounds)
    relative_ranks = (np.arange(bounds[-1]) - bounds[:-1].repeat(counts)) / counts.repeat(counts)
    return dendrogram.leaf_order[np.argsort(relative_ranks, kind="stable")[:target_count]]
