import numpy as np
import pytest
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.datasets import make_classification
from sklearn.neighbors import NearestNeighbors

from resample_kit.neighbors.exact import find_nearest_neighbors
from resample_kit.samplers import ward
from resample_kit.samplers.smotecu import SMOTECU

X, y = make_classification(1000, 8, n_informative=5, weights=[0.96], flip_y=0, random_state=0)


@pytest.mark.parametrize(
    ("sizes", "balance", "target"),
    [
        ([90, 10], 0.5, 50),
        ([90, 10], 0, 10),
        ([90, 10], 0.25, 30),
        ([90, 10], 1, 90),
        ([100, 12, 10], 0.5, 41),
        ([100, 90, 2], 0, 2),
    ],
)
def test_every_class_reaches_target_size(sizes, balance, target):
    labels = np.repeat(range(len(sizes)), sizes)
    _, y_resampled = SMOTECU(balance=balance).fit_resample(X[: len(labels)], labels)
    assert np.bincount(y_resampled).tolist() == [target] * len(sizes)


def test_balanced_table_is_unchanged():
    labels = np.arange(len(X)) % 2
    np.testing.assert_equal(SMOTECU().fit_resample(X, labels), (X, labels))


@pytest.mark.parametrize("estimator", [None, KMeans()])
@pytest.mark.parametrize(
    ("duplicate_counts", "expected"), [([45, 5, 5, 5], [27, 3, 3, 3]), ([58, 1, 1], [34, 1, 1])]
)
def test_distinct_rows_are_kept_and_duplicates_subsampled_proportionally(
    duplicate_counts, expected, estimator
):
    column = np.r_[np.repeat(range(len(duplicate_counts)), duplicate_counts), 10:22]
    X_resampled, y_resampled = SMOTECU(estimator=estimator).fit_resample(
        column[:, None], column >= 10
    )
    assert np.bincount(X_resampled[~y_resampled, 0]).tolist() == expected


def test_partners_are_nearest_neighbors_within_class():
    sampler = SMOTECU(k_neighbors=2, random_state=0)
    sampler.fit_resample(X, y)
    class_indices = np.flatnonzero(y == 1)
    neighbors = class_indices[NearestNeighbors(n_neighbors=2).fit(X[class_indices]).kneighbors()[1]]
    expected_pairs = {
        (seed, partner)
        for seed, row in zip(class_indices, neighbors, strict=True)
        for partner in row
    }
    assert {(seed, partner) for seed, partner in sampler.parents_ if partner >= 0} == expected_pairs


def test_small_class_clamps_k_and_single_row_is_duplicated():
    sampler = SMOTECU()
    with pytest.warns(UserWarning, match="Class 2 has one row"):
        X_resampled, y_resampled = sampler.fit_resample(X[:30], np.repeat([0, 1, 2], [26, 3, 1]))
    assert sampler.k_neighbors_ == {1: 2, 2: 0}
    np.testing.assert_array_equal(X_resampled[y_resampled == 2], [X[29]] * 10)


def test_custom_estimator_provides_centroids():
    X_resampled, y_resampled = SMOTECU(estimator=KMeans(random_state=3)).fit_resample(X, y)
    expected = KMeans(500, random_state=3).fit(X[y == 0]).cluster_centers_
    np.testing.assert_allclose(X_resampled[y_resampled == 0], expected)


def test_seed_is_passed_to_unseeded_estimator():
    sampler = SMOTECU(balance=0, estimator=KMeans(), random_state=0)
    np.testing.assert_allclose(sampler.fit_resample(X, y)[0], sampler.fit_resample(X, y)[0])


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("block_rows", [500, 5000])
@pytest.mark.parametrize("balance", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("rows", [X, X.round(), X**3], ids=["continuous", "ties", "heavy tails"])
def test_inertia_is_no_worse_than_k_means(rows, balance, block_rows, monkeypatch):
    monkeypatch.setattr(ward, "_MAX_BLOCK_ROWS", block_rows)
    X_resampled, y_resampled = SMOTECU(balance=balance).fit_resample(rows, y)
    centroids, majority = X_resampled[y_resampled == 0], rows[y == 0]
    k_means = KMeans(len(centroids), random_state=0).fit(majority)
    assert find_nearest_neighbors(centroids, majority, 1)[0].sum() <= k_means.inertia_


def test_complete_graph_gives_exact_ward_clusters(monkeypatch):
    monkeypatch.setattr(ward, "_GRAPH_NEIGHBORS", 200)
    dendrogram = ward.build_ward_dendrogram(X[:200])
    for count in (1, 3, 40, 150, 200):
        actual = np.split(dendrogram.leaf_order, dendrogram.get_cluster_bounds(count)[1:-1])
        labels = AgglomerativeClustering(count).fit_predict(X[:200])
        expected = [np.flatnonzero(labels == label) for label in range(count)]
        assert set(map(frozenset, actual)) == set(map(frozenset, expected))


def test_refinement_reduces_inertia_of_large_clusters(monkeypatch):
    monkeypatch.setattr(ward, "_MAX_LLOYD_CLUSTERS", 15)
    dendrogram = ward.build_ward_dendrogram(X)
    unrefined, refined = (
        find_nearest_neighbors(compute_centroids(X, dendrogram.get_cluster_bounds(30)), X, 1)[
            0
        ].sum()
        for compute_centroids in (
            dendrogram.compute_centroids,
            dendrogram.compute_refined_centroids,
        )
    )
    assert refined < unrefined
