import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from resample_kit import SamplerSearchCV
from resample_kit.search_cv.call_digest import compute_call_digest

ROW_COUNT = 200
LABELS = np.arange(ROW_COUNT) % 2


@pytest.mark.parametrize(
    ("dtype", "value", "changed_value"),
    [
        ("float64", 1.0, 1 + 1e-12),
        ("int64", 2**60, 2**60 + 1),
        ("Int64", 1, None),
        ("str", "a", "b"),
        ("category", "a", None),
        ("datetime64[s]", "2024-01-01", "2024-01-02"),
        (object, 1, "1"),
        (object, [1], [2]),
    ],
)
def test_digest_depends_on_every_cell(dtype, value, changed_value):
    def compute_digest(changed_index=None):
        cells = [changed_value if index == changed_index else value for index in range(ROW_COUNT)]
        return compute_call_digest({}, pd.DataFrame({"x": pd.Series(cells, dtype=dtype)}), LABELS)

    assert compute_digest() == compute_digest()
    assert len({compute_digest(index) for index in (None, 0, 1, ROW_COUNT - 1)}) == 4


def test_digest_depends_on_the_row_order_of_a_sparse_matrix():
    X = np.eye(ROW_COUNT)
    digests = [compute_call_digest({}, csr_array(rows), LABELS) for rows in (X, X, X[::-1])]
    first, same, reordered = digests
    assert first == same != reordered


def test_digest_depends_on_labels_and_on_lambda_parameters():
    X = np.zeros((ROW_COUNT, 1))
    digests = {
        compute_call_digest({"scoring": lambda: 1}, X, LABELS),
        compute_call_digest({"scoring": lambda: 2}, X, LABELS),
        compute_call_digest({"scoring": lambda: 2}, X, LABELS + 1),
    }
    assert len(digests) == 3


def test_fit_resample_searches_again_after_one_cell_changes(imbalanced):
    X, y = imbalanced()
    search = SamplerSearchCV("knn", ["smote"], n_trials=2, n_jobs=1).fit(X, y)
    first_model = search.model_
    X[1, 0] += 1
    search.fit_resample(X, y)
    assert search.model_ is not first_model
