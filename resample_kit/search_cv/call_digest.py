"""A digest of the arguments of `fit`, from which `fit_resample` decides whether to search again."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse

from resample_kit.schema.frames import to_frame
from resample_kit.schema.labels import encode_labels
from resample_kit.search.cache_keys import format_stable_repr


def compute_call_digest(params: Mapping[str, object], X: Any, y: ArrayLike) -> str:
    """Return a digest of every cell of `X`, the labels `y` and the search's `params`."""
    labels = encode_labels(y)
    params = {name: value for name, value in params.items() if name != "scheduler"}
    digest = hashlib.sha256(format_stable_repr((params, labels.classes.tolist())).encode())
    digest.update(_get_buffer(labels.codes))
    for buffer in _iter_sparse_buffers(X) if issparse(X) else _iter_frame_buffers(to_frame(X)):
        digest.update(buffer)
    return digest.hexdigest()


def _iter_sparse_buffers(X: Any) -> Iterator[bytes | memoryview]:
    matrix = csr_array(X)
    yield repr(matrix.shape).encode()
    yield from map(_get_buffer, (matrix.indptr, matrix.indices, matrix.data))


def _iter_frame_buffers(frame: pd.DataFrame) -> Iterator[bytes | memoryview]:
    yield repr((len(frame), list(frame.columns))).encode()
    for _, column in frame.items():
        if isinstance(column.dtype, np.dtype) and column.dtype != object:
            yield column.dtype.str.encode()
            yield _get_buffer(column.to_numpy())
        else:
            yield from _iter_factorized_buffers(column)


def _iter_factorized_buffers(column: pd.Series) -> Iterator[bytes | memoryview]:
    """Yield a code per row and the distinct values, which is faster than hashing each cell."""
    try:
        codes, uniques = column.factorize()
    except TypeError, pa.ArrowException:  # unhashable cells, such as lists
        codes, uniques = column.map(repr).factorize()
    yield _get_buffer(codes)
    yield repr(uniques.tolist()).encode()


def _get_buffer(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).view(np.uint8).data
