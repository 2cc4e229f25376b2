import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.metrics import roc_auc_score

from resample_kit.monitoring.overlap import RowSketch, hash_parsed_rows
from resample_kit.schema.parsed_table import ParsedTable


def estimate_overlap(sketch, values):
    return sketch.estimate_overlap(hash_parsed_rows(ParsedTable(values)))


def test_training_rows_are_detected_in_any_order_subset_or_mixture():
    rng = np.random.default_rng(0)
    training, new = rng.normal(size=(2, 4000, 3))
    sketch = RowSketch.from_table(ParsedTable(training))
    assert estimate_overlap(sketch, rng.permutation(training)) == 1
    assert estimate_overlap(sketch, np.nextafter(training, 9)) > 0.99
    assert estimate_overlap(sketch, np.tile(training, (3, 1))) > 0.99
    assert estimate_overlap(sketch, training[:1000]) > 0.6
    assert estimate_overlap(sketch, np.vstack([training, new])) == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("distinct_count", [2, 5, 12, 30, 10**6])
def test_new_rows_are_not_reported_even_if_they_collide(distinct_count):
    rng = np.random.default_rng(distinct_count)
    for _ in range(20):
        training, new = rng.integers(distinct_count, size=(2, 1000, 3)).astype(float)
        sketch = RowSketch.from_table(ParsedTable(training))
        assert (estimate_overlap(sketch, new), estimate_overlap(sketch, training)) == (0, 1)


def test_sketch_does_not_reveal_membership_of_single_row():
    """The likelihood ratio of membership increases with the row's value times its bucket's sum."""
    values = np.random.default_rng(0).normal(size=(3000, 2))
    sketch = RowSketch.from_table(ParsedTable(values[:1500]))
    hashes = hash_parsed_rows(ParsedTable(values))
    bucket_sums = sketch.bucket_sums[(hashes & 0xFFFFFFFF) % len(sketch.bucket_sums)]
    statistics = bucket_sums * ((hashes >> 32) / 2**32 - 0.5)
    assert 0.5 < roc_auc_score(np.arange(3000) < 1500, statistics) < 0.6
    assert np.mean([sketch.estimate_overlap(hashes[[index]]) > 0 for index in range(500)]) < 0.02


def test_hash_depends_on_sparse_content_and_not_on_its_index():
    block = csr_matrix(np.eye(3))
    hashes = hash_parsed_rows(ParsedTable(np.array([[0.0], [1], [2], [np.nan]]), {0: block}))
    reordered = hash_parsed_rows(
        ParsedTable(np.array([[2.0], [1], [0], [np.nan]]), {0: block[::-1]})
    )
    assert len(set(hashes)) == 4
    np.testing.assert_array_equal(hashes, reordered)
