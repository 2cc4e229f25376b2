"""Input validation and output assembly, shared by this package's samplers."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap
from numbers import Integral
from typing import Any, Self

import numpy as np
from imblearn.base import BaseSampler
from imblearn.utils import check_target_type
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from resample_kit.stored import Stored
from resample_kit.utils.polars import is_polars, to_polars_like
from resample_kit.utils.threads import CPU_CACHE_VALUES, iter_slices, map_slices_in_threads

NO_PARENT = -1

_MAX_DENSE_VALUES = 100_000_000


@dataclass(frozen=True)
class InterpolationBatch:
    """Synthetic rows of one class, each equal to `seed + fraction * (partner - seed)`."""

    label: object
    seed_indices: np.ndarray
    partner_indices: np.ndarray
    fractions: np.ndarray

    def __len__(self) -> int:
        return len(self.seed_indices)


@dataclass(frozen=True)
class CentroidBatch:
    """Synthetic rows of one class that have no individual parents."""

    label: object
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)


class LineageSampler(Stored, BaseSampler):
    """A sampler of numeric rows that records the parents of each output row in `parents_`."""

    sampling_strategy: Any

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Validate the input and the parameters. To resample, call `fit_resample`.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
            Numeric rows.
        y : array-like of shape (n_rows,)
            Class labels.

        Returns
        -------
        self
        """
        self._check_parameters()
        super().fit(X, y, **params)
        self.sampling_strategy_ = self._resolve_strategy(check_target_type(y))
        return self

    def fit_resample(self, X: Any, y: Any, **params: Any) -> tuple[Any, Any]:
        """Resample `X` and `y`.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
            Numeric rows. Synthetic values in integer and Boolean columns are rounded.
        y : array-like of shape (n_rows,)
            Class labels.

        Returns
        -------
        X_resampled : same type as `X`, of shape (n_output_rows, n_features)
            The kept rows, followed by the synthetic rows.
        y_resampled : same type as `y`, of shape (n_output_rows,)
            Their labels.
        """
        self._check_parameters()
        strategy = self.sampling_strategy
        if _is_encoded_input(X, y) and (isinstance(strategy, dict) or strategy == "auto"):
            # In a search, imbalanced-learn's full validation would cost as much as the sampling.
            validate_data(self, X, y, skip_check_array=True)
            self._integer_columns = np.empty(0, dtype=np.intp)
            return self._fit_resample(X, y, **params)
        self._integer_columns = self._find_integer_columns(X)
        rows, labels = super().fit_resample(_convert_polars(X), _convert_polars(y), **params)
        if is_polars(X):
            validate_data(self, X, skip_check_array=True)  # sets feature_names_in_
            rows = to_polars_like(X, rows)
        return rows, to_polars_like(y, labels) if is_polars(y) else labels

    def _fit_resample(self, X: Any, y: np.ndarray, **params: Any) -> tuple[Any, np.ndarray]:
        self.sampling_strategy_ = self._resolve_strategy(y)
        if not issparse(X):
            return self._resample_dense(X, y, **params)
        if X.shape[0] * X.shape[1] > _MAX_DENSE_VALUES:
            raise ValueError(
                f"{type(self).__name__} converts X to a dense array, and a sparse matrix of shape "
                f"{X.shape} is too large to convert. Wrap the sampler in TableSampler."
            )
        rows, labels = self._resample_dense(X.toarray(order="C"), y, **params)
        return type(X)(rows), labels

    @abstractmethod
    def _check_parameters(self) -> None: ...

    @abstractmethod
    def _resolve_strategy(self, y: np.ndarray) -> dict[Any, int]:
        """Return the value of `sampling_strategy_` for the labels `y`."""

    @abstractmethod
    def _resample_dense(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def _find_integer_columns(self, X: Any) -> np.ndarray:
        """Return the indices of the columns that the cast to the input dtypes would truncate."""
        if is_polars(X) and len(X.shape) == 2:
            has_categories = not all(
                dtype.is_numeric() or dtype.to_python() is bool for dtype in X.dtypes
            )
            is_integer = [not (dtype.is_float() or dtype.is_decimal()) for dtype in X.dtypes]
        elif hasattr(X, "iloc") and X.ndim == 2:
            has_categories = any(dtype.name == "category" for dtype in X.dtypes)
            is_integer = [dtype.kind in "iub" for dtype in X.dtypes]
        else:
            matrix = X if issparse(X) else np.asarray(X)
            # imbalanced-learn rejects input that is not two-dimensional.
            column_count = matrix.shape[1] if matrix.ndim == 2 else 0
            has_categories, is_integer = False, [matrix.dtype.kind in "iub"] * column_count
        if has_categories:
            raise ValueError(
                f"{type(self).__name__} cannot interpolate categorical columns. "
                "Encode them, or wrap the sampler in TableSampler."
            )
        return np.flatnonzero(is_integer)

    def _assemble_output(
        self,
        X: np.ndarray,
        y: np.ndarray,
        kept_indices: np.ndarray,
        batches: Sequence[InterpolationBatch | CentroidBatch],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `X[kept_indices]` followed by `batches`, and the labels. Set `parents_`."""
        offsets = np.cumsum([len(kept_indices), *map(len, batches)])
        row_count = offsets[-1]
        rows = np.empty((row_count, X.shape[1]), dtype=X.dtype)
        labels = np.empty(row_count, dtype=y.dtype)
        self.parents_ = np.full((row_count, 2), NO_PARENT, dtype=np.intp)

        kept_slice = slice(len(kept_indices))
        # The default mode would buffer `out`.
        X.take(kept_indices, axis=0, out=rows[kept_slice], mode="clip")
        labels[kept_slice] = y[kept_indices]
        self.parents_[kept_slice, 0] = kept_indices
        for batch, batch_slice in zip(batches, starmap(slice, pairwise(offsets)), strict=True):
            labels[batch_slice] = batch.label
            if isinstance(batch, CentroidBatch):
                rows[batch_slice] = self._round_integer_columns(batch.rows)
            else:
                self.parents_[batch_slice, 0] = batch.seed_indices
                self.parents_[batch_slice, 1] = batch.partner_indices
                self._interpolate_rows(np.ascontiguousarray(X), batch, out=rows[batch_slice])
        return rows, labels

    def _interpolate_rows(self, X: np.ndarray, batch: InterpolationBatch, out: np.ndarray) -> None:
        def fill_slice(thread_slice: slice) -> None:
            seed_indices = batch.seed_indices[thread_slice]
            partner_indices = batch.partner_indices[thread_slice]
            fractions = batch.fractions[thread_slice]
            for chunk in iter_slices(len(seed_indices), CPU_CACHE_VALUES // X.shape[1]):
                seed_rows = X.take(seed_indices[chunk], axis=0)
                rows = X.take(partner_indices[chunk], axis=0).astype(np.float64, copy=False)
                rows -= seed_rows
                rows *= fractions[chunk, None]
                rows += seed_rows
                out[thread_slice][chunk] = self._round_integer_columns(rows)

        map_slices_in_threads(fill_slice, len(out), operation_count=out.size)

    def _round_integer_columns(self, rows: np.ndarray) -> np.ndarray:
        if len(columns := self._integer_columns):
            rows[:, columns] = np.rint(rows[:, columns])
        return rows

    def _require_parameter(self, name: str, is_valid: bool, requirement: str) -> None:
        if not is_valid:
            raise ValueError(
                f"The {name!r} parameter of {type(self).__name__} must be {requirement}; "
                f"got {getattr(self, name)!r}."
            )

    def _require_positive_integer(self, name: str) -> None:
        value = getattr(self, name)
        is_valid = isinstance(value, Integral) and int(value) >= 1
        self._require_parameter(name, is_valid, "a positive integer")


def _convert_polars(data: Any) -> Any:
    """Convert Polars input to NumPy, because imbalanced-learn would treat it as pandas."""
    return data.to_numpy() if is_polars(data) else data


def _is_encoded_input(X: Any, y: Any) -> bool:
    """Return whether `X` is a finite float matrix and `y` has one integer label per row."""
    return (
        type(X) is type(y) is np.ndarray
        and (X.dtype.kind, y.dtype.kind) == ("f", "i")
        and X.ndim == 2
        and X.size > 0
        and y.shape == (len(X),)
        and bool(np.isfinite(X).all())
    )


def draw_pairs(
    seed_indices: np.ndarray, neighbor_indices: np.ndarray, count: int, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Return the seed indices and the partner indices of `count` pairs.

    Seeds are used round-robin in a random order. Each partner is drawn uniformly from its seed's
    row of `neighbor_indices`.
    """
    offsets = np.tile(rng.permutation(len(seed_indices)), -(-count // len(seed_indices)))[:count]
    k = neighbor_indices.shape[1]
    return seed_indices[offsets], neighbor_indices.take(offsets * k + rng.randint(k, size=count))
