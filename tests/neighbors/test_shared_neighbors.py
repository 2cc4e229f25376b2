import numpy as np
import pytest
from imblearn.over_sampling import ADASYN, SMOTE, BorderlineSMOTE
from imblearn.under_sampling import EditedNearestNeighbours
from sklearn.datasets import make_classification
from sklearn.neighbors import NearestNeighbors

from resample_kit.neighbors.shared import SharedNeighbors
from resample_kit.utils.fold_cache import FoldCache, use_fold_cache

X, y = make_classification(300, 5, weights=[0.8], flip_y=0.1, random_state=0)


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize(
    "make_sampler",
    [
        lambda k: SMOTE(k_neighbors=k, random_state=0),
        lambda k: BorderlineSMOTE(k_neighbors=k, m_neighbors=k, random_state=0),
        lambda k: ADASYN(n_neighbors=k, random_state=0),
        lambda k: EditedNearestNeighbours(n_neighbors=k),
    ],
)
def test_imbalanced_learn_output_is_unchanged(make_sampler, shared):
    with use_fold_cache(FoldCache()):
        resampled = make_sampler(SharedNeighbors(6, shared=shared)).fit_resample(X, y)
    np.testing.assert_equal(resampled, make_sampler(5).fit_resample(X, y))


@pytest.mark.parametrize(("shared", "entry_count"), [(True, 1), (False, 0)])
def test_all_neighbor_counts_share_one_cache_entry(shared, entry_count):
    with use_fold_cache(cache := FoldCache()):
        for k in range(1, 22):
            SharedNeighbors(k, shared=shared).fit(X).kneighbors(X)
    assert len(cache) == entry_count


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("queries", [None, X[:9] + 1])
def test_graph_matches_scikit_learn(queries, mode):
    actual, expected = (
        model.fit(X).kneighbors_graph(queries, mode=mode).toarray()
        for model in (SharedNeighbors(), NearestNeighbors())
    )
    np.testing.assert_allclose(actual, expected)


def test_query_row_is_excluded_among_duplicates():
    indices = SharedNeighbors(2).fit(np.zeros((4, 1))).kneighbors(return_distance=False)
    assert indices.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
