"""The figure of a comparison: a dot plot of the samplers' scores, with a panel per classifier."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from resample_kit.comparison.ranking import Ranking
from resample_kit.report.figures import escape_text
from resample_kit.report.style import BLUE, GRAY, VERMILION
from resample_kit.utils.text import truncate_text


def plot_comparison(
    scores: pd.DataFrame,
    *,
    scores_by_table: Mapping[str, pd.DataFrame],
    rankings: Mapping[str, Ranking],
    metric: str,
    tuned: bool,
) -> Figure:
    """Plot `Comparison.scores`. Both mappings are keyed by classifier."""
    table_count = scores.table.nunique()
    height = 0.9 + len(rankings) * (0.5 + 0.3 * scores.sampler.nunique())
    figure = Figure(figsize=(8, height), dpi=150, layout="constrained")
    panels = figure.subplots(len(rankings), sharex=True, squeeze=False)[:, 0]
    for panel, (classifier, ranking) in zip(panels, rankings.items(), strict=True):
        if table_count > 1:  # scores vary far more between tables than between samplers
            values = scores_by_table[classifier]
            values = values.sub(values.max(axis="columns"), axis="index")
            if ranking.tables:  # means over different tables are not comparable
                values = values.dropna(subset=list(ranking.mean_ranks))
        else:
            classifier_scores = scores[scores.classifier == classifier]
            values = classifier_scores.pivot(index="repeat", columns="sampler", values=metric)
        _plot_panel(panel, values, ranking.mean_ranks)
        panel.set_title(_format_label(classifier), loc="left", fontweight="bold")

    if table_count > 1:
        x_label = f"{metric} minus the table's best (a dot per table, and their mean)"
        data_label = f"{table_count} tables"
    else:
        x_label = f"{metric} (a dot per repeat, and their mean)"
        data_label = _format_label(scores.table.iloc[0])
    panels[-1].set_xlabel(x_label)
    figure.suptitle(f"{'Tuned' if tuned else 'Untuned'} samplers on {data_label}")
    return figure


def _plot_panel(panel: Axes, values: pd.DataFrame, ranks: dict[str, float]) -> None:
    samplers = [*ranks, *(name for name in values if name not in ranks)]
    for y, name in enumerate(samplers):
        panel.plot(values[name], [y] * len(values), "o", color=BLUE, alpha=0.4, markeredgewidth=0)
        panel.plot(values[name].mean(), y, "|", color=VERMILION, markersize=14, markeredgewidth=3)
    ticks = range(len(samplers))
    panel.set_yticks(ticks, [_format_label(name) for name in samplers])
    panel.set_ylim(len(samplers) - 0.5, -0.5)
    panel.grid(axis="x", color=GRAY, linewidth=0.4)
    rank_labels = [f"rank {ranks[name]:.2f}" if name in ranks else "unranked" for name in samplers]
    panel.secondary_yaxis("right").set_yticks(ticks, rank_labels)


def _format_label(name: str) -> str:
    return escape_text(truncate_text(name))
