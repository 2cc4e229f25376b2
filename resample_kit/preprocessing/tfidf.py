"""TF-IDF weighting of text and sparse features, and a linear score for each encoded class."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression

from resample_kit.preprocessing.imputation import can_learn_missing_values
from resample_kit.preprocessing.training_set import PARTITION_COUNT, TrainingSet
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.stored import Stored

MAX_TERMS = 100_000
MAX_FILL_TERMS = 256
CROSS_FIT_FOLDS = 3  # each fits one logistic regression per encoded class


@dataclass(frozen=True)
class TextFeatures:
    tfidf: csr_matrix  # (rows, terms), with rows of unit norm
    scores: np.ndarray  # (rows, encoded classes)


@dataclass
class TfidfEncoder(Stored):
    """Sublinear TF-IDF over the terms of one feature that occur in several training rows."""

    source_index: int  # of the feature in the schema
    term_indices: np.ndarray = field(default_factory=partial(np.empty, 0))  # sorted
    idf: np.ndarray = field(default_factory=partial(np.empty, 0))
    coefficients: np.ndarray = field(default_factory=partial(np.empty, (0, 0)))  # (terms, classes)
    fill_weights: np.ndarray | None = None  # (terms,): the mean text, which replaces a missing one

    def fit_transform(self, training_set: TrainingSet) -> TextFeatures:
        """Fit on `training_set` and return its features, with cross-fitted scores."""
        rows = training_set.rows
        term_counts = self._get_term_counts(rows, rows.values[:, self.source_index])
        document_counts = np.bincount(term_counts.indices, minlength=1)
        term_count = min(int(np.count_nonzero(document_counts > 1)) or 1, MAX_TERMS)
        frequent_terms = np.argsort(-document_counts, kind="stable")[:term_count]
        self.term_indices = np.sort(frequent_terms).astype(np.int32)
        idf = 1 + np.log((1 + len(rows)) / (1 + document_counts[self.term_indices]))
        self.idf = idf.astype(np.float32)
        tfidf = self._compute_tfidf(rows)
        is_missing = np.isnan(rows.values[:, self.source_index])
        if not can_learn_missing_values(is_missing, training_set.y):
            mean_weights = np.asarray(tfidf.mean(axis=0), dtype=np.float32).ravel()
            mean_weights[np.argsort(-abs(mean_weights), kind="stable")[MAX_FILL_TERMS:]] = 0
            self.fill_weights = mean_weights
            tfidf = self._fill_missing_texts(tfidf, rows)

        _, text_codes = np.unique(rows.values[:, self.source_index], return_inverse=True)
        fit_coefficients = partial(_fit_coefficients, tfidf, text_codes, training_set)
        folds = training_set.partition * CROSS_FIT_FOLDS // PARTITION_COUNT
        scores = np.zeros((len(rows), len(training_set.encoded_classes)), dtype=np.float32)
        fold_coefficients = []
        for fold in range(CROSS_FIT_FOLDS):
            train_mask = folds < fold if training_set.is_time_ordered else folds != fold
            fold_coefficients.append(fit_coefficients(train_mask))
            scores[folds == fold] = (tfidf @ fold_coefficients[-1])[folds == fold]
        if training_set.is_time_ordered:
            self.coefficients = fit_coefficients(np.ones(len(rows), bool))
        else:  # the mean uses every row, and has the scale of the cross-fitted scores
            self.coefficients = np.mean(fold_coefficients, axis=0)
        return TextFeatures(tfidf, scores)

    def transform(self, rows: ParsedTable) -> TextFeatures:
        tfidf = self._fill_missing_texts(self._compute_tfidf(rows), rows)
        return TextFeatures(tfidf, tfidf @ self.coefficients)

    def _fill_missing_texts(self, tfidf: csr_matrix, rows: ParsedTable) -> csr_matrix:
        is_missing = np.isnan(rows.values[:, [self.source_index]])
        if self.fill_weights is None or not is_missing.any():
            return tfidf
        return tfidf + csr_matrix(is_missing, dtype=np.float32) @ csr_matrix(self.fill_weights)

    def _compute_tfidf(self, rows: ParsedTable) -> csr_matrix:
        """Return L2-normalized TF-IDF rows. Plain NumPy keeps one row well under a millisecond."""
        # Each distinct text is weighted once.
        block_rows, text_codes = np.unique(rows.values[:, self.source_index], return_inverse=True)
        term_counts = self._get_term_counts(rows, block_rows)
        columns = self.term_indices.searchsorted(term_counts.indices)
        is_known = self.term_indices.take(columns, mode="clip") == term_counts.indices
        columns, counts = columns[is_known], term_counts.data[is_known]
        indptr = np.append(0, is_known.cumsum())[term_counts.indptr]
        weights = np.sign(counts) * np.log1p(np.abs(counts)) * self.idf[columns]
        row_indices = np.repeat(np.arange(len(block_rows)), np.diff(indptr))
        squared_norms = np.bincount(row_indices, weights**2, len(block_rows))
        weights = weights / np.sqrt(squared_norms + 1e-12)[row_indices]
        shape = len(block_rows), len(self.term_indices)
        return csr_matrix((weights.astype(np.float32), columns, indptr), shape)[text_codes]

    def _get_term_counts(self, rows: ParsedTable, block_rows: np.ndarray) -> csr_matrix:
        """Return the term counts at each index in `block_rows`, and none for a missing index."""
        block = rows.sparse_blocks[self.source_index]
        is_present = ~np.isnan(block_rows)
        selected = block[block_rows[is_present].astype(np.intp)]
        indptr = selected.indptr[np.append(0, is_present.cumsum())]
        shape = len(block_rows), block.shape[1]
        return csr_matrix((selected.data, selected.indices, indptr), shape)


def _fit_coefficients(
    tfidf: csr_matrix, text_codes: np.ndarray, training_set: TrainingSet, train_mask: np.ndarray
) -> np.ndarray:
    """Return one-vs-rest logistic coefficients, of shape (terms, encoded classes)."""
    encoded_classes, sample_weight = training_set.encoded_classes, training_set.sample_weight
    coefficients = np.zeros((tfidf.shape[1], len(encoded_classes)), dtype=np.float32)
    # The rows with the same text and class are fitted as one row with their total weight.
    rows = np.flatnonzero(train_mask)
    keys = text_codes[rows] * training_set.n_classes + training_set.y[rows]
    _, first_indices, key_codes = np.unique(keys, return_index=True, return_inverse=True)
    weights = np.bincount(key_codes, None if sample_weight is None else sample_weight[rows])
    X, y = tfidf[rows[first_indices]], training_set.y[rows[first_indices]]
    for column, class_code in enumerate(encoded_classes):
        is_member = y == class_code
        if is_member.any() and not is_member.all():
            regression = LogisticRegression(C=3, solver="liblinear", tol=0.01, intercept_scaling=10)
            regression.fit(X, is_member, weights)
            coefficients[:, column] = regression.coef_[0]
    return coefficients
