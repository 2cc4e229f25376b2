"""Detection of training rows inside a fitted classifier."""

import io
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse

from resample_kit.stored import use_plain_pickling
from resample_kit.utils.pickling import CodePickler
from resample_kit.utils.sampling import sample_by_class

PROBE_ROWS_PER_CLASS = 10
MIN_ROW_COUNT = 20  # below it, an array's length can equal the row count by coincidence


def retains_training_rows(classifier: object, X: np.ndarray | csr_matrix, y: np.ndarray) -> bool:
    """Return whether `classifier` holds rows of `X`, a matrix of its length, or support vectors."""
    sample: Any = X[sample_by_class(y, np.full(y.max() + 1, PROBE_ROWS_PER_CLASS), seed=0)]
    sample = (sample.toarray() if issparse(sample) else sample).astype(np.float32)
    probe_rows = {row.tobytes() for row in sample if len(np.unique(row)) > 1}

    def contains_rows(value: Any) -> bool:
        if not isinstance(value, type) and "support_vectors_" in getattr(value, "__dict__", ()):
            return True
        if not (issparse(value) or (isinstance(value, np.ndarray) and value.ndim == 2)):
            return False
        if len(y) >= MIN_ROW_COUNT and len(y) in value.shape:
            return True
        if issparse(value) or value.dtype.kind != "f" or value.shape[1] != X.shape[1]:
            return False
        return any(row.tobytes() in probe_rows for row in value.astype(np.float32))

    class RowDetector(CodePickler):
        """Visits every object that a pickle would contain."""

        has_rows = False

        def reducer_override(self, value: Any) -> Any:
            self.has_rows |= contains_rows(value)
            return super().reducer_override(value)

    detector = RowDetector(io.BytesIO())
    with use_plain_pickling():  # an archive would hide the arrays of a stored object
        detector.dump(classifier)
    return detector.has_rows
