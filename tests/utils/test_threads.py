from threading import get_ident

from threadpoolctl import threadpool_info, threadpool_limits

from resample_kit.utils.threads import map_slices_in_threads


def test_thread_limit_of_one_runs_in_calling_thread():
    with threadpool_limits(1):
        assert map_slices_in_threads(lambda chunk: get_ident(), 100, operation_count=10**9) == [
            get_ident()
        ]


def test_small_workload_is_not_split():
    assert map_slices_in_threads(lambda chunk: chunk, 100, operation_count=10**5) == [slice(0, 100)]


def test_large_workload_covers_range_in_order_and_restores_limit():
    with threadpool_limits(2):
        before = threadpool_info()
        chunks = map_slices_in_threads(lambda chunk: range(101)[chunk], 101, operation_count=10**9)
        assert threadpool_info() == before
    assert [item for chunk in chunks for item in chunk] == list(range(101))
