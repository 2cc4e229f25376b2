import pickle

import numpy as np
import pytest

from resample_kit.utils.fold_cache import FoldCache, shared_in_fold, use_fold_cache


@pytest.fixture
def calls():
    return []


@pytest.fixture
def get_prefix(calls):
    @shared_in_fold
    def get_prefix(values, count=2):
        calls.append(count)
        return values[:count], count

    return get_prefix


def test_results_are_not_cached_outside_a_fold(get_prefix, calls):
    with use_fold_cache(FoldCache()):
        get_prefix(np.arange(5))
    assert get_prefix(np.arange(5))[0].flags.writeable
    assert len(calls) == 2


def test_equal_arguments_are_computed_once_and_result_is_read_only(get_prefix, calls):
    with use_fold_cache(FoldCache()):
        for _ in range(3):
            result, _ = get_prefix(np.array([np.nan, 1, 2]), count=1)
    assert calls == [1]
    assert not result.flags.writeable


def test_different_arguments_have_different_keys(get_prefix, calls):
    zeros = np.zeros(100_000)
    nearly_zeros = zeros.copy()
    nearly_zeros[54_321] = 1e-300
    with use_fold_cache(FoldCache()):
        for values in (zeros, nearly_zeros, zeros.reshape(2, -1), zeros.astype(int)):
            get_prefix(values)
        get_prefix(zeros, 1)
        assert get_prefix(zeros, True)[1] is True
    assert len(calls) == 6


def test_mutating_an_argument_does_not_affect_the_cache(get_prefix):
    values = np.arange(5)
    with use_fold_cache(FoldCache()):
        get_prefix(values)
        values[0] = 9
        assert get_prefix(values)[0].tolist() == [9, 1]
        assert get_prefix(np.arange(5))[0].tolist() == [0, 1]


@pytest.mark.parametrize("values", [[1, 2, 3], np.array([[1], [2, 3]], dtype=object)])
def test_unhashable_arguments_are_not_cached(get_prefix, values):
    with use_fold_cache(cache := FoldCache()):
        get_prefix(values)
    assert len(cache) == 0


def test_results_need_not_be_picklable():
    with use_fold_cache(FoldCache()):
        assert shared_in_fold(lambda n: {"get": lambda: n})(3)["get"]() == 3


def test_least_recently_used_entry_is_evicted_first(get_prefix, calls):
    values = np.zeros(1000)
    with use_fold_cache(cache := FoldCache(max_bytes=20_000)):
        for count in (1, 2, 1, 3, 1, 2):
            get_prefix(values, count)
        get_prefix(np.zeros(10_000), 4)
    assert calls == [1, 2, 3, 2, 4]
    assert len(cache) == 2
    assert cache.nbytes <= 20_000


def test_unpickled_cache_is_empty(get_prefix):
    with use_fold_cache(cache := FoldCache()):
        get_prefix(np.arange(5))
    assert len(pickle.loads(pickle.dumps(cache))) == 0
