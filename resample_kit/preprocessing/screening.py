"""Univariate screening of a wide table's features (Fan and Lv, 2008)."""

import numpy as np
from scipy.stats import rankdata

from resample_kit.preprocessing.training_set import TrainingSet
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.parsers import NumericParser
from resample_kit.schema.schema import Schema
from resample_kit.utils.sampling import sample_by_class
from resample_kit.utils.threads import iter_slices

MAX_SAMPLE_ROWS = 6_000
MAX_CLASS_RATIO = 5  # of a class's sampled rows to the minority rows; more add little power
MAX_BATCH_CELLS = 500_000
MAX_SCREENED_CATEGORIES = 3  # a linear and a quadratic term describe any effect of that many


def find_weakest_features(schema: Schema, training_set: TrainingSet, kept_count: int) -> list[int]:
    """Return the sorted indices of the numeric features beyond the `kept_count` most predictive."""
    indices = np.flatnonzero(
        [
            parser.category_count <= MAX_SCREENED_CATEGORIES
            if isinstance(parser, CategoricalParser)
            else isinstance(parser, NumericParser)
            for parser in schema.parsers
        ]
    )
    if len(indices) <= kept_count:
        return []
    counts = np.bincount(training_set.y)
    max_size = min(
        MAX_SAMPLE_ROWS // len(counts) + 1, MAX_CLASS_RATIO * (sum(counts) - max(counts))
    )
    rows = sample_by_class(training_set.y, np.minimum(counts, max_size), seed=0)
    indicators = _standardize(training_set.y[rows, None] == np.arange(len(counts)))
    scores = np.empty(len(indices))
    for batch in iter_slices(len(indices), MAX_BATCH_CELLS // len(rows)):
        values = training_set.rows.values[np.ix_(rows, indices[batch])]
        ranks = _standardize(rankdata(np.nan_to_num(values, nan=-np.inf), axis=0))
        # The quadratic term detects a class in the middle of a range, or in both of its tails.
        terms = ranks, _standardize(ranks**2 - ranks * (ranks**3).mean(axis=0))
        scores[batch] = sum(((indicators.T @ term) ** 2).sum(axis=0) for term in terms)
    return np.sort(indices[np.argsort(-scores, kind="stable")[kept_count:]]).tolist()


def _standardize(matrix: np.ndarray) -> np.ndarray:
    centered = matrix - matrix.mean(axis=0)
    return centered / (centered.std(axis=0) + 1e-6)
