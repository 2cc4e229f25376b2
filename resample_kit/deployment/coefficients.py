"""The coefficients of an additive or logistic model, after calibration and in the input's units."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from resample_kit.classifiers.additive import AdditiveClassifier
from resample_kit.deployment.training_values import TrainingValues, name_categories
from resample_kit.ensemble.ensemble import Ensemble
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.datetimes import SECONDS_PER_DAY
from resample_kit.schema.parsed_table import UNSEEN_CODE, ParsedTable
from resample_kit.schema.parsers import (
    ColumnParser,
    CoordinateParser,
    DatetimeParser,
    NumericParser,
)

INTERPRETABLE_MEMBERS = [{(AdditiveClassifier, "columns")}, {(LogisticRegression, "matrix")}]
DATE_PARTS = ("month", "weekday", "hour", "day")

type _CategoryNames = dict[str, dict[float, str]]


@dataclass(frozen=True, kw_only=True)
class _Row:
    """One row of `coefficients_`. docs/interpretable-models.md defines the terms."""

    column: str | None = None
    part: str | None = None
    term: str
    value: str | float | None = None
    coefficient: float
    low: float = np.nan
    high: float = np.nan
    scale: float = np.nan


def is_interpretable(ensemble: Ensemble) -> bool:
    """Return whether all members are additive, or all are logistic regressions."""
    if type(ensemble) is not Ensemble:
        return False
    members = set(zip(map(type, ensemble.learners), ensemble.views, strict=True))
    return members in INTERPRETABLE_MEMBERS


def build_coefficient_table(
    ensemble: Ensemble, classes: np.ndarray, positive_class: int, data: object
) -> pd.DataFrame | None:
    """Return None unless the calibrated log-odds are a sum of terms that a table can list."""
    if not is_interpretable(ensemble):
        return None
    schema, weights = ensemble.pipeline.schema, ensemble.weights
    is_additive = isinstance(ensemble.learners[0], AdditiveClassifier)
    # Calibration is linear in the log-odds of one class against the rest, which in a multinomial
    # logistic regression are not linear in the columns.
    has_points = any(isinstance(parser, CoordinateParser) for parser in schema.parsers)
    if not (is_additive or len(classes) == 2) or ensemble.pipeline.text_encoders or has_points:
        return None
    cells_by_column = TrainingValues(schema, data).cells
    names = {
        parser.name: name_categories(parser, cells_by_column[parser.name])
        for parser in schema.parsers
        if isinstance(parser, CategoricalParser)
    }
    iter_rows = _iter_additive_rows if is_additive else _iter_logistic_rows
    sign = -1 if len(classes) == 2 and positive_class == 0 else 1
    labels = classes[[positive_class]] if len(classes) == 2 else classes
    table = pd.DataFrame(
        {"class": label} | asdict(replace(row, coefficient=sign * float(row.coefficient) + 0.0))
        for index, label in enumerate(labels)
        for row in iter_rows(ensemble, weights.coefficients[:, index, 0], index, names)
    )
    with np.errstate(over="ignore"):
        odds_ratios = np.exp(table["coefficient"])
    table.insert(list(table).index("coefficient") + 1, "odds_ratio", odds_ratios)
    return table


def _iter_additive_rows(
    ensemble: Ensemble, member_weights: np.ndarray, score_index: int, names: _CategoryNames
) -> Iterator[_Row]:
    pipeline, learners = ensemble.pipeline, ensemble.learners
    intercept = member_weights @ [learner.intercept_[score_index] for learner in learners]
    yield _Row(term="intercept", coefficient=intercept + ensemble.weights.intercept[score_index, 0])

    def compute_effect(column: int, values: np.ndarray) -> np.ndarray:
        contributions = [
            learner.effects_[column].compute_contributions(values) for learner in learners
        ]
        return member_weights @ np.array(contributions)[:, :, score_index]

    empty_row = [getattr(parser, "missing_code", np.nan) for parser in pipeline.schema.parsers]
    (empty_features,) = pipeline.transform(ParsedTable(np.array([empty_row]))).columns
    part_column = len(pipeline.raw_indices)
    for index, parser in enumerate(pipeline.schema.parsers):
        columns: dict[str | None, int] = {}
        if index in pipeline.raw_indices:
            columns[None] = pipeline.raw_indices.index(index)
        if isinstance(parser, DatetimeParser):
            columns |= {part: part_column + offset for offset, part in enumerate(DATE_PARTS)}
            part_column += len(DATE_PARTS)
        missing_effect = sum(compute_effect(i, empty_features[[i]])[0] for i in columns.values())
        for part, column in columns.items():
            keys = np.unique(
                np.concatenate([learner.effects_[column].keys for learner in learners])
            )
            if isinstance(parser, CategoricalParser):
                is_binary = parser.category_count <= 2
                codes = np.arange(parser.category_count) if is_binary else keys
                effects = compute_effect(column, codes.astype(float))
                yield from _iter_category_rows(parser, codes, effects, names)
                unseen_effect = compute_effect(column, np.array([np.nan]))[0] if is_binary else 0.0
                yield _Row(column=parser.name, term="other", coefficient=unseen_effect)
                continue
            knots = keys if part else _convert_to_input_units(parser, keys)
            for knot, effect in zip(knots, compute_effect(column, keys), strict=True):
                yield _Row(
                    column=parser.name, part=part, term="knot", value=knot, coefficient=effect
                )
        yield _Row(column=parser.name, term="missing", coefficient=missing_effect)


def _iter_logistic_rows(
    ensemble: Ensemble, member_weights: np.ndarray, score_index: int, names: _CategoryNames
) -> Iterator[_Row]:
    """Yield the rows, with each column's most frequent category as its reference."""
    pipeline, learners = ensemble.pipeline, ensemble.learners
    encoder, parsers = pipeline.matrix_encoder, pipeline.schema.parsers
    assert encoder is not None
    weights = member_weights @ np.array([learner.coef_[score_index] for learner in learners])
    reference = np.zeros(len(parsers))
    reference[encoder.scalar_indices] = encoder.center
    reference[encoder.category_sources[::-1]] = encoder.category_codes[::-1]
    matrices = pipeline.transform(ParsedTable(reference[None]))
    reference_score = matrices.matrix[0] @ weights

    def compute_differences(index: int, values: np.ndarray) -> np.ndarray:
        """Return the change in log-odds if feature `index` of `reference` takes `values`."""
        rows = np.tile(reference, (len(values), 1))
        rows[:, index] = values
        return pipeline.transform(ParsedTable(rows)).matrix @ weights - reference_score

    part_count = matrices.date_parts.shape[1]
    cyclic_weights = np.empty((2, 0))
    if part_count:  # the last columns of the matrix are the sines, then the cosines
        assert pipeline.derived_scaling is not None
        cyclic_stds = pipeline.derived_scaling[1, -2 * part_count :]
        cyclic_weights = (weights[-2 * part_count :] / cyclic_stds).reshape(2, -1)
    date_parts = zip(cyclic_weights.T, matrices.date_parts[0], strict=True)

    rows: list[_Row] = []
    intercept = member_weights @ [learner.intercept_[score_index] for learner in learners]
    intercept += ensemble.weights.intercept[score_index, 0] + reference_score
    for index, parser in enumerate(parsers):
        name, missing_code, reference_effect = parser.name, np.nan, 0.0
        if isinstance(parser, CategoricalParser):
            codes, missing_code = np.arange(parser.category_count), parser.missing_code
            unseen_effect, *effects = compute_differences(index, np.append(UNSEEN_CODE, codes))
            is_listed = ~np.isclose(effects, unseen_effect, rtol=0, atol=1e-12)
            effects_array = np.where(codes == reference[index], 0.0, effects)
            rows += _iter_category_rows(parser, codes[is_listed], effects_array[is_listed], names)
            rows.append(_Row(column=name, term="other", coefficient=unseen_effect))
        elif index in encoder.scalar_indices:
            column = encoder.scalar_indices.searchsorted(index)
            unit = parser.step / SECONDS_PER_DAY if isinstance(parser, DatetimeParser) else 1.0
            slope, scale = (
                weights[column] * encoder.scale[column] / unit,
                unit / encoder.scale[column],
            )
            points = [encoder.linear_min[column], encoder.linear_max[column], reference[index]]
            low, high, center = _convert_to_input_units(parser, np.array(points))
            row = _Row(
                column=name, term="slope", coefficient=slope, low=low, high=high, scale=scale
            )
            rows.append(row)
            reference_effect = slope * center
        if isinstance(parser, DatetimeParser):
            for part, period in zip(DATE_PARTS, pipeline.date_periods, strict=True):
                (sine, cosine), part_value = next(date_parts)
                angle = 2 * np.pi * part_value / period
                reference_effect += sine * np.sin(angle) + cosine * np.cos(angle)
                rows.append(
                    _Row(column=name, part=part, term="sin", value=period, coefficient=sine)
                )
                rows.append(
                    _Row(column=name, part=part, term="cos", value=period, coefficient=cosine)
                )
        missing_effect = compute_differences(index, np.array([missing_code]))[0] + reference_effect
        rows.append(_Row(column=name, term="missing", coefficient=missing_effect))
        intercept -= reference_effect
    yield _Row(term="intercept", coefficient=intercept)
    yield from rows


def _iter_category_rows(
    parser: CategoricalParser, codes: np.ndarray, effects: np.ndarray, names: _CategoryNames
) -> Iterator[_Row]:
    for code, effect in zip(codes.astype(int).tolist(), effects, strict=True):
        if code != parser.missing_code:
            name = names[parser.name].get(code, f"(category {code + 1})")
            yield _Row(column=parser.name, term="category", value=name, coefficient=effect)


def _convert_to_input_units(parser: ColumnParser, values: np.ndarray) -> np.ndarray:
    """Return parsed `values` as numbers, or for a date as days since 1970."""
    if isinstance(parser, DatetimeParser):
        return (parser.origin + values * parser.step) / SECONDS_PER_DAY
    assert isinstance(parser, NumericParser)
    return values
