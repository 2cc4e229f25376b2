"""The pipeline step that applies a numeric sampler to the output of the preceding steps."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator

from resample_kit.resampling.codecs import make_codec
from resample_kit.resampling.encoded import resample_encoded
from resample_kit.resampling.parameter_mapping import copy_for_classes
from resample_kit.schema.frames import check_length
from resample_kit.schema.weights import parse_sample_weights
from resample_kit.stored import Stored
from resample_kit.utils.sampling import repeat_rows_by_weight


class FeatureSampler(Stored, BaseEstimator):
    """Apply a numeric sampler to the features inside a pipeline.

    The sampler gets a standardized matrix. Its output is converted back to the container, column
    names and dtypes of the input, with valid one-hot encodings, categories and integers. Unlike
    `TableSampler`, this parses no cell and excludes no column.

    Parameters
    ----------
    sampler : object with `fit_resample`, or None
        The sampler to apply; None disables resampling. It is copied before fitting.
    random_state : int, default=0
        The seed for repeating rows by weight.
    """

    _estimator_type = "sampler"

    def __init__(self, sampler: Any = None, random_state: int = 0) -> None:
        self.sampler = sampler
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Call `fit_resample` and discard its output."""
        self.fit_resample(X, y, sample_weight)
        return self

    def fit_resample(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[Any, np.ndarray]:
        """Resample the features.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_rows, n_features)
            The output of the preceding steps.
        y : array-like of shape (n_rows,)
            The class labels.
        sample_weight : array-like of shape (n_rows,), optional
            Row weights. A pipeline cannot pass resampled weights to its later steps, so the output
            rows are repeated in proportion to them.

        Returns
        -------
        X_resampled : same type as `X`
        y_resampled : ndarray
        """
        codec = make_codec(X)
        classes, codes = np.unique(np.ravel(y), return_inverse=True)
        check_length("y", len(codes), len(codec.train.rows))
        weights = None
        if sample_weight is not None:
            column = pd.Series(np.ravel(sample_weight))
            check_length("sample_weight", len(column), len(codes))
            weights = parse_sample_weights(column, np.ones(len(codes), dtype=bool))
            weights = weights / weights.mean()
        encoder, sampler = (
            codec.train.pipeline.matrix_encoder,
            copy_for_classes(self.sampler, classes),
        )
        assert encoder is not None
        resampled = resample_encoded(sampler, encoder, codec.train.encoded, codes, weights)
        X, codes = codec.decode(resampled), resampled.y
        if weights is None:
            return X, classes[codes]
        rows = repeat_rows_by_weight(codes, weights[resampled.donor_indices], self.random_state)
        return take_rows(X, rows), classes[codes[rows]]


def take_rows(X: Any, rows: np.ndarray | slice) -> Any:
    """Return the `rows` of an array, a sparse matrix or a pandas or Polars frame."""
    if isinstance(X, pd.DataFrame):
        return X.iloc[rows]
    return (X.tocsr() if issparse(X) else X)[rows]
