"""scikit-learn transformers that prepare a raw table inside an ordinary pipeline."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_string_dtype
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from resample_kit.diagnostics import emit_warnings
from resample_kit.preprocessing.pipeline import FeatureMatrices, FeaturePipeline, View
from resample_kit.preprocessing.training_set import TrainingSet
from resample_kit.schema.frames import check_length, locate_columns, to_frame
from resample_kit.schema.raw_layout import convert_frame, get_container
from resample_kit.schema.schema import Schema
from resample_kit.stored import Stored


class _EncodedArray(np.ndarray):
    """An array that can have attributes. Arrays that are computed from it are plain."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array


def get_encoding(X: object) -> tuple[FeatureMatrices, View] | None:
    """Return the source of `X` if it is the unmodified output of a `TableEncoder`."""
    return getattr(X, "_table_encoding", None)


class TableEncoder(Stored, BaseEstimator):
    """Encode a table with categories, text, dates and missing values as a numeric matrix.

    This is the encoding that a search applies for a classifier outside a pipeline. A tuned sampler
    directly after it generates valid rows of the table.

    Parameters
    ----------
    view : {"matrix", "codes", "trees", "sparse"}, default="matrix"
        The feature representation. The default is finite, standardized and one-hot encoded.
    kinds : dict, optional
        Column types by column name. The types of other columns are inferred.
    time : column name, optional
        A time column. Only its cyclic parts, such as the weekday, are encoded.

    Attributes
    ----------
    pipeline_ : FeaturePipeline
        The fitted parsers and encoders.
    """

    def __init__(
        self, view: View = "matrix", kinds: Mapping[Any, str] | None = None, time: str | None = None
    ) -> None:
        self.view = view
        self.kinds = kinds
        self.time = time

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Call `fit_transform` and discard its output."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: ArrayLike) -> Any:
        """Fit the encoding and apply it. Features that depend on the labels are cross-fitted.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_rows, n_columns)
            The raw rows.
        y : array-like of shape (n_rows,)
            The class labels.

        Returns
        -------
        ndarray or sparse matrix of shape (n_rows, n_features)
        """
        schema, table = Schema.fit_transform(X, self._resolve_column_types(X))
        if self.time in schema.column_types:
            schema, _ = schema.mark_time_column(self.time)
            table = schema.transform(X)
        _, codes = np.unique(y, return_inverse=True)
        check_length("y", len(codes), len(table))
        training_set = TrainingSet.from_rows(table, codes, None, np.arange(len(codes)))
        matrices = FeaturePipeline(schema).fit_transform(training_set, {"matrix", self.view})
        self.pipeline_ = matrices.pipeline
        return self._get_output(matrices)

    def transform(self, X: Any) -> Any:
        """Encode raw rows.

        Parameters
        ----------
        X : data frame, array, sparse matrix, dict or list of dict
            Raw rows with the training columns.

        Returns
        -------
        ndarray or sparse matrix of shape (n_rows, n_features)
        """
        check_is_fitted(self)
        table = self.pipeline_.schema.transform(X)
        emit_warnings(table.diagnostics)
        return self._get_output(self.pipeline_.transform(table))

    def _resolve_column_types(self, X: Any) -> dict[Hashable, str] | None:
        """Return `kinds` keyed by the labels of `X`, which may lack the excluded columns."""
        if not self.kinds or get_container(X) == "sparse":
            return None
        types = {str(name): column_type for name, column_type in self.kinds.items()}
        labels = locate_columns(to_frame(X).columns, types)
        return {label: types[name] for name, label in labels.items()}

    def _get_output(self, matrices: FeatureMatrices) -> Any:
        # A pipeline passes only X between steps, and the sampler needs the parsed rows.
        output = matrices[self.view].copy()
        if isinstance(output, np.ndarray):
            output = output.view(_EncodedArray)
        output._table_encoding = matrices, self.view
        return output

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags


class ColumnAdapter(Stored, BaseEstimator):
    """Drop columns, and give categories the dtype that LightGBM and XGBoost require.

    Parameters
    ----------
    drop : sequence of str, default=()
        The names of the columns to drop if they are present.
    categorize : bool, default=False
        Whether to convert string and categorical columns to the training categories. An unseen
        category becomes a missing value.

    Attributes
    ----------
    categories_ : dict
        The categories of each converted column.
    """

    def __init__(self, drop: Sequence[str] = (), categorize: bool = False) -> None:
        self.drop = drop
        self.categorize = categorize

    def fit(self, X: Any, y: object = None) -> Self:
        self.categories_ = {}
        if self.categorize and get_container(X) in ("pandas", "polars"):
            self.categories_ = {
                label: column.astype("category").cat.categories.tolist()
                for label, column in self._drop_columns(X).items()
                if is_string_dtype(column.dtype) or isinstance(column.dtype, pd.CategoricalDtype)
            }
        return self

    def fit_transform(self, X: Any, y: object = None) -> Any:
        return self.fit(X).transform(X)

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        if not (self.drop or self.categories_):
            return X
        frame = self._drop_columns(X)
        for label, categories in self.categories_.items():
            codes = pd.Index(categories).get_indexer(frame[label])
            frame[label] = pd.Categorical.from_codes(codes, categories)
        return frame if self.categories_ else convert_frame(frame, get_container(X))

    def _drop_columns(self, X: Any) -> pd.DataFrame:
        frame = to_frame(X)
        return frame.drop(columns=[label for label in frame.columns if str(label) in self.drop])
