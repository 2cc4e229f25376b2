"""Splitting array operations into slices, for cache locality and for multithreading."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

# A temporary array with this many values fits in a per-core CPU cache.
CPU_CACHE_VALUES = 1 << 15

# Below this operation count, querying the BLAS thread limit costs more than it can save.
_MIN_OPERATIONS_TO_QUERY_BLAS = 20_000
_MIN_OPERATIONS_PER_THREAD = 2_500_000

# The BLAS thread limit is process-wide, so only one caller at a time may lower it.
_blas_limit_lock = Lock()


def iter_slices(length: int, max_size: int) -> Iterator[slice]:
    """Split `range(length)` into the minimum number of even slices of up to `max_size` items."""
    slice_count = -(-length // max(max_size, 1))
    return (
        slice(length * index // slice_count, length * (index + 1) // slice_count)
        for index in range(slice_count)
    )


def map_slices_in_threads[Result](
    function: Callable[[slice], Result],
    length: int,
    *,
    operation_count: int,
    max_threads: int | None = None,
) -> list[Result]:
    """Call `function` on slices that cover `range(length)`, concurrently for a large workload.

    `operation_count` is the size of the workload, in operations of about one nanosecond. The
    thread count is bounded by `max_threads` and by the BLAS thread limit, so a threadpoolctl
    limit also applies here.
    """
    is_large = operation_count >= _MIN_OPERATIONS_TO_QUERY_BLAS and length > 1
    if not (is_large and _blas_limit_lock.acquire(blocking=False)):
        return [function(slice(0, length))]
    try:
        blas = _get_blas_controller()
        blas_limit = min((library["num_threads"] for library in blas.info()), default=1)
        thread_count = min(
            blas_limit, length, max_threads or length, operation_count // _MIN_OPERATIONS_PER_THREAD
        )
        # BLAS threads gain little on these small matrix products, stall on a loaded machine,
        # and keep spinning after the call.
        with blas.limit(limits=1) if blas_limit > 1 else nullcontext():
            if thread_count <= 1:
                return [function(slice(0, length))]
            with ThreadPoolExecutor(thread_count) as pool:
                return list(pool.map(function, iter_slices(length, -(-length // thread_count))))
    finally:
        _blas_limit_lock.release()


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
