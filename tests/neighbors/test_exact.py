from functools import partial

import numpy as np
import pytest
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from resample_kit.neighbors import candidates, exact
from resample_kit.neighbors.exact import find_nearest_neighbors
from resample_kit.neighbors.geometry import estimate_principal_axis, hash_rows

GENERATORS = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "binary": lambda rng, shape: rng.integers(0, 2, shape),
    "mostly duplicates": lambda rng, shape: (
        rng.normal(size=shape) * (rng.random((shape[0], 1)) < 0.3)
    ),
    "all duplicates": lambda rng, shape: np.full(shape, 7.0),
    "near ties": lambda rng, shape: rng.integers(0, 3, shape) + 1e-9 * rng.normal(size=shape),
    "large offset": lambda rng, shape: 1e9 + rng.normal(size=shape),
    "distant clusters": lambda rng, shape: (
        1e7 * rng.integers(0, 2, (shape[0], 1)) + rng.normal(size=shape)
    ),
    "extreme outliers": lambda rng, shape: rng.standard_cauchy(shape) ** 9,
    "huge": lambda rng, shape: 1e100 * rng.normal(size=shape),
    "tiny": lambda rng, shape: 1e-120 * rng.normal(size=shape),
    "sorted": lambda rng, shape: np.sort(rng.normal(size=shape), axis=0),
}


def find_by_brute_force(rows, queries, k):
    differences = np.asarray(queries, dtype=float)[:, None] - rows
    squared_distances = np.einsum("qrc,qrc->qr", differences, differences)
    indices = np.argsort(squared_distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(squared_distances, indices, axis=1), indices


ALGORITHMS = {
    "brute force": lambda rows, *_: exact._search_brute_force,
    "axis sweep": lambda rows, *_: partial(
        exact._search_along_axis, axis=estimate_principal_axis(rows)[0]
    ),
    "kd-tree": lambda rows, *_: partial(exact._search_kd_tree, tree=KDTree(rows)),
}


@pytest.fixture(params=["automatic", *ALGORITHMS])
def algorithm(request, monkeypatch):
    """Force each algorithm, with block sizes that split even small tables into many blocks."""
    if request.param in ALGORITHMS:
        monkeypatch.setattr(exact, "_choose_algorithm", ALGORITHMS[request.param])
        monkeypatch.setattr(exact, "_SMALL_BLOCK_ROWS", 20)
        monkeypatch.setattr(exact, "_LARGE_BLOCK_ROWS", 100)
        monkeypatch.setattr(candidates, "_MAX_PAIRS_PER_BATCH", 2000)


@pytest.mark.usefixtures("algorithm")
@pytest.mark.parametrize("distribution", GENERATORS)
def test_neighbors_match_brute_force(distribution):
    rng = np.random.default_rng(0)
    for n_rows, n_columns, k in [(1, 1, 1), (7, 2, 7), (500, 1, 3), (601, 6, 5), (400, 40, 25)]:
        points = GENERATORS[distribution](rng, (n_rows + 30, n_columns))
        rows, queries = points[:n_rows], points[-60:]
        np.testing.assert_equal(
            find_nearest_neighbors(rows, queries, k), find_by_brute_force(rows, queries, k)
        )


@pytest.mark.usefixtures("algorithm")
def test_only_queries_within_early_stop_distance_are_approximate():
    rows, queries = np.split(np.random.default_rng(0).normal(size=(900, 3)), [800])
    expected, _ = find_by_brute_force(rows, queries, 3)
    actual, _ = find_nearest_neighbors(rows, queries, 3, early_stop_distances=np.full(100, 0.2))
    may_stop = expected[:, -1] < 0.2
    assert 0 < may_stop.sum() < 100
    assert (actual[may_stop] < 0.2).all()
    np.testing.assert_array_equal(actual[~may_stop], expected[~may_stop])


@pytest.mark.parametrize(("n_rows", "scales"), [(12_000, [1, 1]), (4000, [9, 3, 1, 1, 1, 1])])
def test_large_tables_match_brute_force(n_rows, scales):
    rows = (np.random.default_rng(0).normal(size=(n_rows, len(scales))) * scales).round(2)
    actual = [array[::100] for array in find_nearest_neighbors(rows, rows, 4)]
    np.testing.assert_equal(actual, find_by_brute_force(rows, rows[::100], 4))


def test_result_is_independent_of_thread_count():
    rows = np.random.default_rng(0).integers(0, 4, (3500, 9)) / 3
    with threadpool_limits(1):
        single_threaded = find_nearest_neighbors(rows, rows, 5)
    with threadpool_limits(3):
        np.testing.assert_equal(find_nearest_neighbors(rows, rows, 5), single_threaded)


def test_empty_queries_return_empty_result():
    assert find_nearest_neighbors(np.eye(3), np.empty((0, 3)), 2)[1].shape == (0, 2)


@pytest.mark.parametrize(
    ("queries", "k", "message"),
    [
        (np.eye(3), 4, "4 neighbours among 3"),
        (np.eye(3), 0, "0 neighbours"),
        (np.eye(2), 1, "same columns"),
        ([[0, np.nan, 0]], 1, "finite"),
        ([[0, 1e200, 0]], 1, "finite"),
    ],
)
def test_invalid_arguments_are_rejected(queries, k, message):
    with pytest.raises(ValueError, match=message):
        find_nearest_neighbors(np.eye(3), queries, k)


def test_hashes_are_equal_if_and_only_if_rows_are_equal():
    rows = np.random.default_rng(0).choice([-1.0, 1.0, 0.0, -0.0], (60_000, 9))
    groups = np.unique(rows + 0.0, axis=0, return_inverse=True)[1]
    hashes = hash_rows(np.asfortranarray(rows))
    assert len(set(zip(groups, hashes, strict=True))) == len(set(groups)) == len(set(hashes))
