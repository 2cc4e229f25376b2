"""Scatter plots of a table before and after resampling, for the report and for `plot_samplers`."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn import config_context

from resample_kit.exceptions import format_exception
from resample_kit.model_selection.dataset import Dataset
from resample_kit.neighbors.geometry import hash_rows
from resample_kit.plugins.configured import ConfiguredSampler
from resample_kit.plugins.specs import SamplerSpec
from resample_kit.preprocessing.matrix_encoder import MatrixEncoder
from resample_kit.report.chart import Axis, Chart, Series
from resample_kit.report.details import Panel
from resample_kit.report.projections import Projection
from resample_kit.report.style import BLUE, GRAY, ORANGE, TEXT_COLOR
from resample_kit.resampling.encoded import resample_encoded
from resample_kit.utils.sampling import sample_by_class
from resample_kit.utils.text import truncate_text

MIN_ROWS, MAX_ROWS = 300, 2_000
MAX_CELLS = 2_000_000  # after every class is oversampled to the size of the largest
MIN_ROWS_PER_CLASS = 25  # more than the number of neighbors that any built-in sampler needs
SLOW_SAMPLER_DIVISOR = 10  # a sampler with `max_rows` is plotted on `max_rows` divided by this
JITTER_FACTOR = 0.08  # as a fraction of the standard deviation along each axis
MAX_LABEL_LENGTH = 24

MAJORITY, SYNTHETIC_MAJORITY, SYNTHETIC_MINORITY, MINORITY = range(4)  # in drawing order
STYLES = {
    MAJORITY: Series("", [], [], GRAY, marker="dot", stroke_width=4.0, opacity=0.7),
    SYNTHETIC_MAJORITY: Series(
        "", [], [], TEXT_COLOR, marker="cross", stroke_width=0.9, opacity=0.7
    ),
    SYNTHETIC_MINORITY: Series("", [], [], ORANGE, marker="cross", stroke_width=1.1, opacity=0.8),
    MINORITY: Series("", [], [], BLUE, marker="triangle", stroke_width=1.0, opacity=0.9),
}


@dataclass(frozen=True)
class EncodedSample:
    """A stratified sample of encoded rows, with up to `MIN_ROWS_PER_CLASS` of a small class."""

    encoder: MatrixEncoder
    X: np.ndarray
    y: np.ndarray
    classes: np.ndarray

    @classmethod
    def from_dataset(cls, dataset: Dataset, max_rows: int, seed: int = 0) -> EncodedSample:
        sizes = np.maximum(dataset.class_counts * max_rows // len(dataset.y), MIN_ROWS_PER_CLASS)
        indices = sample_by_class(dataset.y, sizes, seed)
        values = dataset.values[indices]
        encoder = MatrixEncoder(dataset.schema).fit(values)
        return cls(encoder, encoder.transform(values), dataset.y[indices], dataset.classes)


@dataclass(frozen=True)
class _SamplerOutput:
    """The part of a sampler's output that is plotted."""

    kept_indices: np.ndarray  # in the sample
    synthetic_X: np.ndarray
    synthetic_y: np.ndarray
    caption: str


def choose_sample_size(dataset: Dataset, specs: Sequence[SamplerSpec]) -> int:
    """Return a number of rows that each of `specs` resamples quickly."""
    spec_limits = [spec.max_rows // SLOW_SAMPLER_DIVISOR for spec in specs if spec.max_rows]
    column_count = MatrixEncoder(dataset.schema).fit(dataset.values[:MAX_ROWS]).column_count
    size_limit = MAX_CELLS // (column_count * len(dataset.classes))
    return min(MAX_ROWS, max(size_limit, MIN_ROWS), *spec_limits)


def make_panels(
    sample: EncodedSample,
    samplers: Mapping[str, ConfiguredSampler | None],
    projection: Projection,
    seed: int = 0,
) -> list[Panel]:
    """Return a panel for each of `samplers`, titled by its key. None plots the original rows."""
    with warnings.catch_warnings(action="ignore"), config_context(transform_output="default"):
        outputs = [_apply_sampler(sampler, sample, seed) for sampler in samplers.values()]
        blocks = [sample.X, *(output.synthetic_X for output in outputs)]
        embedding = projection(np.vstack(blocks), len(sample.X), seed)
    # With mostly duplicate rows, the class that is drawn last would hide the others.
    needs_jitter = len(np.unique(hash_rows(sample.X))) < len(sample.X) / 2
    if needs_jitter:
        jitter_std = JITTER_FACTOR * embedding[: len(sample.X)].std(axis=0)
        embedding = embedding + np.random.default_rng(seed).normal(0, jitter_std, embedding.shape)
    block_ends = np.cumsum([len(block) for block in blocks[:-1]])
    original_points, *synthetic_blocks = np.split(embedding, block_ends)

    majority_class = int(np.bincount(sample.y).argmax())
    is_majority = sample.y == majority_class
    labels = _make_legend_labels(sample.classes, majority_class)
    x_axis, y_axis = (_make_axis(values, is_majority) for values in original_points.T)
    panels = []
    for title, output, synthetic_points in zip(samplers, outputs, synthetic_blocks, strict=True):
        x, y = np.vstack([original_points[output.kept_indices], synthetic_points]).T
        roles = np.append(
            np.where(is_majority[output.kept_indices], MAJORITY, MINORITY),
            np.where(output.synthetic_y == majority_class, SYNTHETIC_MAJORITY, SYNTHETIC_MINORITY),
        )
        series = [
            replace(style, label=labels[role], x=x[has_role], y=y[has_role])
            for role, style in STYLES.items()
            if (has_role := roles == role).any()
        ]
        chart = Chart(title, x_axis, y_axis, series, width=440, height=330)
        panels.append(Panel(chart, output.caption + (" (jittered)" if needs_jitter else "")))
    return panels


def _apply_sampler(
    sampler: ConfiguredSampler | None, sample: EncodedSample, seed: int
) -> _SamplerOutput:
    try:
        resampled = resample_encoded(sampler, sample.encoder, sample.X, sample.y)
    except (Exception, SystemExit) as error:  # a failed plot must not prevent the export
        caption = f"It could not resample these rows: {format_exception(error)}."
        return _SamplerOutput(np.arange(0), sample.X[:0], sample.y[:0], caption)
    source_indices = resampled.source_indices
    is_added = (source_indices < 0) | pd.Index(source_indices).duplicated()  # or a duplicate
    kept_indices, added_indices = source_indices[~is_added], np.flatnonzero(is_added)
    caption = f"{len(kept_indices):,} of {len(sample.y):,} rows kept, {len(added_indices):,} added"
    if len(added_indices) > MAX_ROWS:
        added_indices = np.random.default_rng(seed).choice(added_indices, MAX_ROWS, replace=False)
        caption += f" ({MAX_ROWS:,} plotted)"
    if sampler is None:
        caption = f"{len(kept_indices):,} rows"
    return _SamplerOutput(
        kept_indices, resampled.X[added_indices], resampled.y[added_indices], caption
    )


def _make_legend_labels(classes: np.ndarray, majority_class: int) -> dict[int, str]:
    minority_labels = np.delete(classes, majority_class)
    if len(minority_labels) == 1:
        minority_name = truncate_text(minority_labels[0], MAX_LABEL_LENGTH)
    else:
        minority_name = f"{len(minority_labels)} classes"
    return {
        MAJORITY: f"majority ({truncate_text(classes[majority_class], MAX_LABEL_LENGTH)})",
        MINORITY: f"minority ({minority_name})",
        SYNTHETIC_MAJORITY: "synthetic majority",
        SYNTHETIC_MINORITY: "synthetic minority",
    }


def _make_axis(values: np.ndarray, is_majority: np.ndarray) -> Axis:
    """Return an axis that excludes outliers, which would compress the other points."""
    groups = values[is_majority], values[~is_majority]
    quantiles = np.array([np.quantile(group, [0.02, 0.98]) for group in groups])
    margin = np.ptp(quantiles) / 4
    return Axis.from_values("", values.clip(quantiles.min() - margin, quantiles.max() + margin))
