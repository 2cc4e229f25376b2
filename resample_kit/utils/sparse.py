"""Operations on sparse matrices."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix


def replace_columns(matrix: csr_matrix, column_indices: np.ndarray, columns: Any) -> csr_matrix:
    """Return a copy of `matrix` with the dense or sparse `columns` at `column_indices`."""
    remainder, block = matrix.copy(), csr_matrix(columns, dtype=matrix.dtype)
    remainder.data[np.isin(remainder.indices, column_indices)] = 0
    indices = np.asarray(column_indices)[block.indices]
    return remainder + csr_matrix((block.data, indices, block.indptr), matrix.shape)
