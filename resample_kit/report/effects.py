"""The report's figures of the effect of each of the most important columns."""

from dataclasses import dataclass

import numpy as np

from resample_kit.exceptions import InputError
from resample_kit.inspection.bins import MISSING_LABEL
from resample_kit.inspection.partial_dependence import compute_partial_dependence
from resample_kit.model import Model
from resample_kit.report.chart import Axis, Chart, Series
from resample_kit.report.style import BLUE
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.datetimes import SECONDS_PER_DAY
from resample_kit.schema.parsers import (
    ColumnParser,
    CoordinateParser,
    DatetimeParser,
    NumericParser,
)

MAX_COLUMNS = 6
MAX_CATEGORIES = 8
UNIFORM_GRID_SIZE = 12  # in addition to the quantiles, which are sparse in a long tail
SECONDS_PER_YEAR = 365.2425 * SECONDS_PER_DAY


@dataclass(frozen=True)
class ColumnEffect:
    """The positive class's probability: a `chart` of an ordered column, and labeled values."""

    column: str
    chart: Chart | None
    probabilities: dict[str, float]  # by category, or if missing


def compute_column_effects(model: Model) -> list[ColumnEffect]:
    """Return the effects of the columns with the highest positive importance."""
    if model.profile is None or model.importances is None:
        return []
    importances = model.importances.means
    effects: list[ColumnEffect] = []
    for index in np.argsort(-importances, kind="stable").tolist():
        if len(effects) == MAX_COLUMNS or importances[index] <= 0:
            break
        if effect := _compute_effect(model, index):
            effects.append(effect)
    return effects


def _compute_effect(model: Model, index: int) -> ColumnEffect | None:
    """Return None for a column whose values have no names and no order, such as text."""
    assert model.profile is not None
    parser, background = model.schema.parsers[index], model.profile.background
    fractions, bins = model.profile.column_distributions[index].fractions, model.profile.bins[index]
    labeled_values, grid = {MISSING_LABEL: np.nan} if fractions[-1] else {}, np.empty(0)
    quantiles = np.unique(background[~np.isnan(background[:, index]), index])
    if isinstance(parser, CategoricalParser) and bins.has_subgroups:
        frequent = np.sort(np.argsort(-fractions[: len(bins.keys)], kind="stable")[:MAX_CATEGORIES])
        labeled_values = {bins.key_names[key]: bins.keys[key] for key in frequent} | labeled_values
    elif isinstance(parser, NumericParser | DatetimeParser) and len(quantiles) > 1:
        grid = np.linspace(quantiles[0], quantiles[-1], UNIFORM_GRID_SIZE)
        grid = np.union1d(quantiles, grid.round() if parser.is_integer else grid)
    else:
        return None

    values = np.append(grid, list(labeled_values.values()))
    is_positive = np.arange(len(model.classes)) == model.rule.positive_class
    try:
        probabilities = compute_partial_dependence(
            model.predict_parsed, model.schema, background, index, values, is_positive
        )
    except InputError:  # a user's pipeline may reject synthetic rows
        return None
    pairs = zip(labeled_values, probabilities[len(grid) :].tolist(), strict=True)
    labeled_probabilities = {label: value for label, value in pairs if not np.isnan(value)}
    is_drawn = ~np.isnan(probabilities[: len(grid)])
    chart = _make_chart(parser, grid[is_drawn], probabilities[: len(grid)][is_drawn])
    if chart is None and len(labeled_probabilities) < 2:
        return None
    return ColumnEffect(parser.name, chart, labeled_probabilities)


def _make_chart(parser: ColumnParser, x: np.ndarray, probabilities: np.ndarray) -> Chart | None:
    if len(x) < 2:
        return None
    x_label = "Value"
    if isinstance(parser, CoordinateParser):
        x_label = f"Coordinate {parser.axis + 1}"
    elif isinstance(parser, DatetimeParser):
        x, x_label = 1970 + (parser.origin + x * parser.step) / SECONDS_PER_YEAR, "Year"
    y_axis = Axis("Probability", 0, 1.05 * probabilities.max())
    series = Series("", x, probabilities, BLUE)
    return Chart(parser.name, Axis.from_values(x_label, x), y_axis, [series])
