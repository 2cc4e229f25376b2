"""`ColumnInfo`: what the columns of a sampler's input matrix represent."""

from dataclasses import dataclass

import numpy as np

from resample_kit.preprocessing.matrix_encoder import MatrixEncoder


@dataclass(frozen=True)
class ColumnInfo:
    """The column types of the matrix that a sampler receives.

    A sampler gets it by naming a parameter `columns` in `fit_resample`. It is hashable, so it can
    be an argument of a `shared_in_fold` function.

    Parameters
    ----------
    n_features : int
        The number of columns. Without the other parameters, all are continuous.
    integer_indices : tuple of int, optional
        The columns that hold unscaled integers.
    encoder : MatrixEncoder, optional
        The encoder that produced the matrix.
    """

    n_features: int
    integer_indices: tuple[int, ...] = ()
    encoder: MatrixEncoder | None = None

    @property
    def nbytes(self) -> int:
        """The size as a key of the fold cache, where the encoder is a shared reference."""
        return 8 * len(self.integer_indices)

    @property
    def is_categorical(self) -> np.ndarray:
        """The mask of the 0/1 columns: binary features, one-hot columns and missing indicators."""
        if self.encoder is None:
            return np.zeros(self.n_features, dtype=bool)
        mask = np.ones(self.n_features, dtype=bool)
        mask[: len(self.encoder.is_binary)] = self.encoder.is_binary
        return mask

    @property
    def one_hot_groups(self) -> list[np.ndarray]:
        """The column indices of each categorical feature. A row has at most one 1 in a group."""
        if self.encoder is None:
            return []
        sources, start = self.encoder.category_sources, len(self.encoder.scalar_indices)
        return [start + np.flatnonzero(sources == source) for source in np.unique(sources)]

    @property
    def feature_indices(self) -> np.ndarray:
        """For each column, the index of the first column of its one-hot group, or else its own."""
        indices = np.arange(self.n_features)
        for group in self.one_hot_groups:
            indices[group] = group[0]
        return indices

    def project_rows(self, rows: np.ndarray, donor_rows: np.ndarray) -> np.ndarray:
        """Return the nearest valid rows: one category per group, and integers where required.

        Parameters
        ----------
        rows : ndarray of shape (n_rows, n_features)
            Synthetic rows. They are not modified.
        donor_rows : ndarray of shape (n_rows, n_features)
            For each, the input row from which it takes what cannot be interpolated.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
        """
        rows, integers = np.array(rows, dtype=float), list(self.integer_indices)
        rows[:, integers] = np.rint(rows[:, integers])
        if self.encoder is None or not self.encoder.needs_projection:
            return rows
        return self.encoder.project(rows, donor_rows)
