import numpy as np

from resample_kit.utils.sampling import sample_by_class


def test_sample_is_sorted_seeded_and_limited_by_class_size():
    y = np.resize([0, 0, 0, 1], 40)
    indices = sample_by_class(y, np.array([5, 20]), seed=0)
    assert np.bincount(y[indices]).tolist() == [5, 10]
    assert (np.diff(indices) > 0).all()
    np.testing.assert_array_equal(sample_by_class(y, np.array([5, 20]), seed=0), indices)
