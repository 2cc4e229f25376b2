"""The geometry of the report's charts, which the browser renders as SVG.

Importing and running matplotlib would take longer than a small search, and only the browser has
a font for every script.
"""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

# Each marker as an SVG path from its center. A dot is the round cap of a zero-length line.
MARKER_PATHS = {
    "dot": "h0",
    "cross": "m-2-2l4 4m0-4l-4 4",
    "triangle": "m0-3l2.8 5h-5.6z",
    "ring": "m-8 0a8 8 0 1 0 16 0a8 8 0 1 0-16 0",
    "box": "m-7-7h14v14h-14z",
}
SOLID, DASHED = "none", "7 4"
DASH_PATTERNS = (SOLID, DASHED, "1 4", "9 4 1 4", "3 4", "14 5")
AXIS_MARGIN = 0.05  # as a fraction of the range of the values
MAX_TICK_INTERVALS = 6
MAX_RATIO_WITH_MINOR_TICKS = 500  # a wider log axis has ticks at powers of ten only


@dataclass(frozen=True)
class Axis:
    label: str  # an axis without a label has no ticks
    low: float = 0.0
    high: float = 1.0
    _: KW_ONLY
    is_log: bool = False
    has_integer_ticks: bool = False
    has_minor_ticks: bool = True  # on a log axis, at 2 and 5 times each power of ten

    @classmethod
    def from_values(cls, label: str, values: ArrayLike, *, is_log: bool = False) -> Axis:
        """Return an axis that spans the finite `values`, with a margin."""
        scaled = _apply_scale(values, is_log)
        scaled = scaled[np.isfinite(scaled)]  # a user's scorer may return any float
        minimum, maximum = (scaled.min(), scaled.max()) if len(scaled) else (0.0, 1.0)
        extent = max(abs(maximum), 1) if np.isclose(minimum, maximum) else maximum - minimum
        limits = np.array([minimum - AXIS_MARGIN * extent, maximum + AXIS_MARGIN * extent])
        low, high = np.exp(limits) if is_log else limits
        return cls(label, low, high, is_log=is_log)

    def normalize_values(self, values: ArrayLike) -> np.ndarray:
        """Map `values` to 0 at `low` and 1 at `high`."""
        low, high = _apply_scale([self.low, self.high], self.is_log)
        return (_apply_scale(values, self.is_log) - low) / (high - low)

    @property
    def ticks(self) -> list[float]:
        if not self.label:
            return []
        if self.is_log:
            ticks = _list_round_numbers(self.low, self.high)
            if not self.has_minor_ticks or self.high > MAX_RATIO_WITH_MINOR_TICKS * self.low:
                exponents = np.log10(ticks)
                ticks = ticks[np.isclose(exponents, exponents.round())]
        else:
            min_step = (self.high - self.low) / MAX_TICK_INTERVALS
            if self.has_integer_ticks:
                min_step = max(min_step, 1)
            step = _list_round_numbers(min_step, 10 * min_step)[0]
            multiples = np.arange(np.floor(self.low / step), self.high / step + 1)
            ticks = step * multiples + 0.0  # the addition turns -0.0 into 0.0
        return ticks[(self.low <= ticks) & (ticks <= self.high)].tolist()


@dataclass(frozen=True)
class Series:
    label: str  # a series without a label is not in the legend
    x: ArrayLike
    y: ArrayLike
    color: str
    _: KW_ONLY
    marker: str | None = None  # a key of `MARKER_PATHS`, or None for a line
    stroke_width: float = 2.0
    dash_pattern: str = SOLID
    opacity: float = 1.0

    @property
    def legend_path(self) -> str:
        return f"M12 10{MARKER_PATHS[self.marker]}" if self.marker else "M1 10h22"


@dataclass(frozen=True)
class Chart:
    title: str
    x_axis: Axis
    y_axis: Axis
    series: list[Series]
    _: KW_ONLY
    width: int = 400
    height: int = 260

    def format_path(self, series: Series) -> str:
        """Return the SVG path of `series`. The chart's resolution bounds its length."""
        points = [f"{x} {y}" for x, y in self._compute_pixels(series).tolist()]
        if series.marker:
            marker_path = MARKER_PATHS[series.marker]
            return "".join(f"M{point}{marker_path}" for point in dict.fromkeys(points))
        return "M" + "L".join(points) if points else ""

    def round_to_pixels(self) -> Chart:
        """Return this chart without ticks, and with no more information than it displays."""
        rounded_series = []
        for series in self.series:
            x, y = self._compute_pixels(series).T
            rounded_series.append(replace(series, x=x, y=self.height - y))
        x_axis, y_axis = Axis("", 0, self.width), Axis("", 0, self.height)
        return replace(self, x_axis=x_axis, y_axis=y_axis, series=rounded_series)

    def _compute_pixels(self, series: Series) -> np.ndarray:
        """Return the SVG coordinates of the visible points, without consecutive duplicates."""
        x, y = self.x_axis.normalize_values(series.x), self.y_axis.normalize_values(series.y)
        is_visible = (np.minimum(x, y) >= 0) & (np.maximum(x, y) <= 1)
        coordinates = np.column_stack([x * self.width, (1 - y) * self.height])
        pixels = np.rint(coordinates[is_visible]).astype(int)
        return pixels[np.diff(pixels, axis=0, prepend=-1).any(axis=1)]


def _list_round_numbers(low: float, high: float) -> np.ndarray:
    """Return the terms of 1, 2, 5, 10, 20, ... from `low` to the end of the decade of `high`."""
    decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1e-9)
    numbers = np.outer(decades, [1, 2, 5]).ravel()
    return numbers[numbers >= low]


def _apply_scale(values: ArrayLike, is_log: bool) -> np.ndarray:
    numbers = np.asarray(values, dtype=float)
    return np.log(numbers) if is_log else numbers
