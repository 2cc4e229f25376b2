"""`plot_samplers`: the output of several samplers on one table, side by side."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike
lazy from matplotlib.figure import Figure

from resample_kit.data_checks.dataset_builder import build_dataset
from resample_kit.diagnostics import emit_warnings
from resample_kit.plugins.defaults import make_default_sampler
from resample_kit.plugins.registry import Registry
from resample_kit.plugins.spaces import group_overrides_by_spec
from resample_kit.report.details import Panel
from resample_kit.report.projections import get_projection
from resample_kit.report.scatter import EncodedSample, choose_sample_size, make_panels
from resample_kit.schema.labels import encode_labels
from resample_kit.utils.text import truncate_text
lazy from resample_kit.report.figures import escape_text

DEFAULT_SAMPLERS = ("none", "smote", "gi-smote", "smotecu")
SCATTER_OPTIONS: dict[str | None, dict[str, Any]] = {
    "dot": {"marker": "o", "s": 9, "linewidths": 0.0},
    "cross": {"marker": "x", "s": 9, "linewidths": 0.7},
    "triangle": {"marker": "^", "s": 16, "linewidths": 0.0},
}
MAX_COLUMNS = 4
PANEL_INCHES = 3.6


def plot_samplers(
    X: ArrayLike,
    y: ArrayLike,
    samplers: Sequence[object] | str | None = None,
    projection: str = "pca",
    *,
    params: Mapping[str, object] | None = None,
    kinds: Mapping[Any, str] | None = None,
    random_state: int = 0,
) -> Figure:
    """Plot the majority, the minority and each sampler's synthetic rows on one projection.

    A large table is subsampled first. Excluded columns and invalid or ambiguous values are
    reported as warnings.

    Parameters
    ----------
    X : data frame or array of shape (n_samples, n_features)
        The raw rows.
    y : array-like of shape (n_samples,)
        The class labels.
    samplers : list or str, optional
        As for `SamplerSearchCV`. By default "none", "smote", "gi-smote" and "smotecu".
    projection : {"pca", "tsne", "umap"}, default="pca"
        The method, which is fitted on the original rows only.
    params : dict, optional
        Values that override the samplers' defaults: `{"gi-smote.sigma1": 0.2}`.
    kinds : dict, optional
        Column types that override inference.
    random_state : int, default=0
        The seed of the subsample, the samplers and the projection.

    Returns
    -------
    figure : matplotlib.figure.Figure
        One panel per sampler. It is not registered with pyplot: call its `savefig`.
    """
    projection_function = get_projection(projection)
    specs = Registry().samplers.select_specs(DEFAULT_SAMPLERS if samplers is None else samplers)
    overrides = group_overrides_by_spec(params or {}, [spec.name for spec in specs])
    dataset = build_dataset(X, y, kinds=kinds)
    emit_warnings([*dataset.table.diagnostics, *encode_labels(y).diagnostics])
    sample = EncodedSample.from_dataset(dataset, choose_sample_size(dataset, specs), random_state)
    configured_samplers = {}
    for spec in specs:
        spec_params = {f"{spec.name}.{name}": value for name, value in overrides[spec.name].items()}
        sampler = make_default_sampler(spec, sample.X, sample.y, spec_params, random_state).sampler
        configured_samplers[spec.name] = sampler and sampler.set_params(classes=dataset.classes)

    rows_description = f"{len(dataset.y):,} rows"
    if len(sample.y) < len(dataset.y):
        rows_description = f"a sample of {len(sample.y):,} of {rows_description}"
    title = f"{projection.upper().replace('TSNE', 't-SNE')} of {rows_description}"
    panels = make_panels(sample, configured_samplers, projection_function, random_state)
    return _draw_figure(title, panels)


def _draw_figure(title: str, panels: Sequence[Panel]) -> Figure:
    row_count = math.ceil(len(panels) / MAX_COLUMNS)
    column_count = math.ceil(len(panels) / row_count)
    figure_size = max(PANEL_INCHES * column_count, 6), PANEL_INCHES * row_count + 0.8
    figure = Figure(figure_size, layout="constrained")
    legend_handles = {}
    for index, panel in enumerate(panels, start=1):
        axes, chart = figure.add_subplot(row_count, column_count, index), panel.chart
        for series in chart.series:
            legend_handles[escape_text(series.label)] = axes.scatter(
                series.x, series.y, c=series.color, alpha=0.8, **SCATTER_OPTIONS[series.marker]
            )
        axes.set_xlim(chart.x_axis.low, chart.x_axis.high)
        axes.set_ylim(chart.y_axis.low, chart.y_axis.high)
        axes.set(xticks=[], yticks=[], title=escape_text(truncate_text(chart.title, 32)))
        caption_lines = textwrap.wrap(panel.caption, 44, max_lines=4)
        axes.set_xlabel("\n".join(map(escape_text, caption_lines)), fontsize=9)
    figure.suptitle(title)
    if legend_handles:
        figure.legend(
            legend_handles.values(),
            legend_handles.keys(),
            loc="outside lower center",
            ncols=min(len(legend_handles), 2 if column_count < MAX_COLUMNS else 4),
            markerscale=2.2,
        )
    return figure
