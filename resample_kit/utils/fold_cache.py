"""Per-fold memoization of results that do not depend on a trial's parameters."""

import pickle
import sys
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from threading import Lock
from typing import Any, NamedTuple

import numpy as np


class _CacheEntry(NamedTuple):
    key: Hashable
    result: Any
    nbytes: int


class FoldCache:
    """A least-recently-used cache of one fold's results, limited to `max_bytes`."""

    def __init__(self, max_bytes: int = 100_000_000) -> None:
        self.max_bytes = max_bytes
        self.nbytes = 0
        self._entries: OrderedDict[Hashable, _CacheEntry] = OrderedDict()
        self._lock = Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        """Pickle without the entries, so that a copy in another process starts empty."""
        return type(self), (self.max_bytes,)

    def get_or_compute[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return the result cached under `key`, calling `compute` on a cache miss."""
        with self._lock:
            if entry := self._entries.get(key):
                # The stored key matches by identity, which avoids a second array comparison.
                self._entries.move_to_end(entry.key)
                return entry.result
        result = _make_read_only(compute())
        nbytes = _estimate_size(key) + _estimate_size(result)
        with self._lock:
            if nbytes <= self.max_bytes and key not in self._entries:
                self._entries[key] = _CacheEntry(key, result, nbytes)
                self.nbytes += nbytes
            while self.nbytes > self.max_bytes:
                _, evicted = self._entries.popitem(last=False)
                self.nbytes -= evicted.nbytes
        return result


_active_cache: ContextVar[FoldCache | None] = ContextVar("fold_cache", default=None)


@contextmanager
def use_fold_cache(cache: FoldCache) -> Iterator[None]:
    """Make `shared_in_fold` functions use `cache` within the block, in the current thread."""
    token = _active_cache.set(cache)
    try:
        yield
    finally:
        _active_cache.reset(token)


def _get_active_cache() -> FoldCache | None:
    # A decorated function from a notebook is pickled by value, with the globals that it
    # references. This function is picklable, and the context variable is not.
    return _active_cache.get()


def is_fold_cache_active() -> bool:
    return _active_cache.get() is not None


def shared_in_fold[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Cache the results of a pure function across the trials of a search.

    Inside a search, a call whose arguments equal those of an earlier call in the same fold
    returns the cached result. Outside a search the function is called directly, as it is when
    an argument is neither hashable nor a NumPy array of a non-object dtype.

    Parameters
    ----------
    function : callable
        A function whose result depends only on its arguments.

    Returns
    -------
    callable
        The caching wrapper. Do not modify its result: cached arrays, including those in
        tuples, are read-only.
    """

    @wraps(function)
    def call_cached(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        cache = _get_active_cache()
        if cache is None:
            return function(*args, **kwargs)
        try:
            key = (function, tuple(kwargs), *map(_make_key, (*args, *kwargs.values())))
        except TypeError:
            return function(*args, **kwargs)
        return cache.get_or_compute(key, lambda: function(*args, **kwargs))

    return call_cached


class _ArrayKey:
    """An array's content as a dictionary key: hashed on a sample of bytes, compared in full."""

    def __init__(self, array: np.ndarray) -> None:
        self.shape = array.shape
        self.dtype = array.dtype
        self.content = array.tobytes()

    def __hash__(self) -> int:
        # An odd stride visits every byte offset within the items. A Boolean mask is hashed in
        # full, because the masks of two small classes differ at few indices.
        stride = 1 if self.dtype == np.bool_ else len(self.content) // 256 | 1
        return hash((self.shape, self.dtype, self.content[::stride]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ArrayKey) and vars(self) == vars(other)


def _make_key(argument: object) -> Hashable:
    """Return the cache key of `argument`. Raise TypeError if it is unhashable."""
    if type(argument) in (np.ndarray, np.memmap):
        array = np.asarray(argument)
        if not array.dtype.hasobject:
            return _ArrayKey(array)
    hash(argument)
    return type(argument), argument  # 1, 1.0 and True are equal, but may give different results.


def _make_read_only(result: Any) -> Any:
    if isinstance(result, np.ndarray):
        result = result.copy(order="K")  # It may be a view of an argument that is modified later.
        result.flags.writeable = False
    elif isinstance(result, tuple):
        result = getattr(result, "_make", tuple)(map(_make_read_only, result))
    return result


def _estimate_size(value: object) -> int:
    """Return the approximate size of `value` in bytes."""
    if isinstance(value, tuple):
        return sum(map(_estimate_size, value))
    if isinstance(value, _ArrayKey):
        return len(value.content)
    if isinstance(nbytes := getattr(value, "nbytes", None), int):
        return nbytes
    try:
        return 64 if callable(value) else len(pickle.dumps(value))
    except pickle.PicklingError, AttributeError, TypeError:
        return sys.getsizeof(value)
