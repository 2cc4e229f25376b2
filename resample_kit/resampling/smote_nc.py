"""imbalanced-learn's SMOTENC, told by `ColumnInfo` which columns are categorical."""

from typing import Any

import numpy as np
from imblearn.over_sampling import SMOTE, SMOTEN, SMOTENC
from sklearn.base import BaseEstimator

from resample_kit.resampling.column_info import ColumnInfo
from resample_kit.stored import Stored


class ColumnAwareSMOTENC(Stored, BaseEstimator):
    """SMOTENC on an encoded matrix: SMOTE if no column is categorical, and SMOTEN if all are."""

    def __init__(
        self, k_neighbors: int = 5, sampling_strategy: Any = "auto", random_state: Any = None
    ) -> None:
        self.k_neighbors = k_neighbors
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state

    def fit_resample(
        self, X: np.ndarray, y: np.ndarray, *, columns: ColumnInfo | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        columns = columns or ColumnInfo(X.shape[1])
        # SMOTENC votes in each column separately, so a one-hot group becomes one column of codes.
        groups, collapsed = columns.one_hot_groups, np.array(X, dtype=float)
        for group in groups:
            collapsed[:, group[0]] = X[:, group] @ np.arange(1, len(group) + 1)
        kept = np.unique(columns.feature_indices)
        is_categorical, params = columns.is_categorical[kept], self.get_params()
        if not is_categorical.any():
            sampler = SMOTE(**params)
        elif is_categorical.all():
            sampler = SMOTEN(**params)
        else:
            sampler = SMOTENC(is_categorical.tolist(), **params)
        resampled, labels = sampler.fit_resample(collapsed[:, kept], y)

        rows = np.zeros((len(labels), X.shape[1]))
        rows[:, kept] = resampled
        for group in groups:
            rows[:, group] = rows[:, group[:1]] == np.arange(1, len(group) + 1)
        return rows, labels
