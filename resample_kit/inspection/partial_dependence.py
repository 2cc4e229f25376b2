"""Partial dependence (Friedman, 2001) over the stored background rows, so it needs no table."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.special import expit, logit

from resample_kit.metrics.predictions import Predictions
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.schema.parsers import SparseMatrixParser, TextParser
from resample_kit.schema.raw_layout import RawLayout
from resample_kit.schema.schema import Schema

MIN_PROBABILITY = 1e-12  # keeps the log-odds finite


def compute_partial_dependence(
    predict_parsed: Callable[[ParsedTable], Predictions],
    schema: Schema,
    background: np.ndarray,
    feature_index: int,
    values: np.ndarray,
    is_positive: np.ndarray,
) -> np.ndarray:
    """Return the probability of the classes `is_positive`, with the feature at each of `values`.

    The mean over `background` is taken in log-odds, where it is exact for an additive model. For a
    user's pipeline, the result is NaN where no stored raw cell has the value.
    """
    if schema.raw_layout is None or schema.dense_column_indices is not None:
        table = _build_parsed_rows(schema, background, feature_index, values)
        is_known = np.ones(len(values), dtype=bool)
    else:
        table, is_known = _build_raw_rows(
            schema, schema.raw_layout, background, feature_index, values
        )
    probabilities = predict_parsed(table).probabilities[is_positive].sum(axis=0)
    log_odds = logit(probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))
    return np.where(is_known, expit(log_odds.reshape(len(values), -1).mean(axis=1)), np.nan)


def _build_parsed_rows(
    schema: Schema, background: np.ndarray, feature_index: int, values: np.ndarray
) -> ParsedTable:
    rows = np.tile(background, (len(values), 1))
    rows[:, feature_index] = values.repeat(len(background))
    empty_blocks = {  # the background has no text
        index: csr_matrix((1, getattr(parser, "column_count", 1)))
        for index, parser in enumerate(schema.parsers)
        if isinstance(parser, TextParser | SparseMatrixParser)
    }
    return ParsedTable(rows, empty_blocks)


def _build_raw_rows(
    schema: Schema,
    layout: RawLayout,
    background: np.ndarray,
    feature_index: int,
    values: np.ndarray,
) -> tuple[ParsedTable, np.ndarray]:
    """Return rows with raw cells, and the mask of the `values` that they represent."""
    numbers = {parser.name: background[:, index] for index, parser in enumerate(schema.parsers)}
    frame = pd.DataFrame(dict.fromkeys(schema.column_types) | numbers | dict(layout.background))
    name = schema.parsers[feature_index].name
    cells, is_known = pd.Series(values), np.ones(len(values), dtype=bool)
    if name in layout.background:
        is_match = values[:, None] == schema.transform(frame).values[:, feature_index]
        cells, is_known = frame[name].take(is_match.argmax(axis=1)), is_match.any(axis=1)
    rows = pd.concat([frame] * len(values), ignore_index=True)
    rows[name] = cells.repeat(len(frame)).array
    return schema.transform(rows), is_known
