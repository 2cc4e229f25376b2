"""The optimization history of a search, and the effect of each parameter on the score.

Most trials are pruned, so the only score that all of them have is that of the first fold.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import numpy as np
from scipy.stats import kruskal

from resample_kit.report.chart import Axis, Chart, Series
from resample_kit.report.details import ParameterEffect
from resample_kit.report.style import BLUE, GRAY, VERMILION
from resample_kit.search.study import Trial
from resample_kit.utils.text import format_value

MIN_GROUP_SIZE = 3
SIGNIFICANCE_LEVEL = 0.01  # stricter than 0.05, since many parameters are tested

COMPLETE_STYLE = Series("complete", [], [], BLUE, marker="dot", stroke_width=6)
PRUNED_STYLE = Series("pruned", [], [], GRAY, marker="cross", stroke_width=1.6)


def get_first_fold_score(trial: Trial) -> float:
    return next(iter(trial.result.intermediate_values.values()), np.nan)


def select_scored_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials that have a finite first-fold score."""
    return [trial for trial in trials if np.isfinite(get_first_fold_score(trial))]


def make_history_charts(trials: Sequence[Trial]) -> list[Chart]:
    trial_axis = Axis.from_values("trial", [0, trials[-1].number])
    trial_axis = replace(trial_axis, has_integer_ticks=True)
    score_chart = _make_score_chart(trials, trial_axis)
    if scored_trials := select_scored_trials(trials):
        return [_make_first_fold_chart(scored_trials, trial_axis), score_chart]
    return [score_chart]


def compute_parameter_effects(trials: Sequence[Trial]) -> list[ParameterEffect]:
    """Return the significant effects and then the others, each by decreasing size."""
    values: dict[str, list[object]] = defaultdict(list)
    scores: dict[str, list[float]] = defaultdict(list)
    for trial in select_scored_trials(trials):
        for name, value in trial.candidate.params.items():
            values[name].append(value)
            scores[name].append(get_first_fold_score(trial))
    effects = [_compute_effect(name, values[name], scores[name]) for name in values]
    return sorted(
        filter(None, effects),
        key=lambda effect: (not effect.is_significant, -effect.score_difference),
    )


def _make_score_chart(trials: Sequence[Trial], trial_axis: Axis) -> Chart:
    numbers = [trial.number for trial in trials if trial.is_complete]
    scores = [trial.score for trial in trials if trial.is_complete]
    all_numbers = np.arange(numbers[0], trials[-1].number + 1)
    latest_indices = np.searchsorted(numbers, all_numbers, side="right") - 1
    running_max = np.maximum.accumulate(scores)[latest_indices]
    step_x, step_y = np.repeat(all_numbers, 2)[1:], np.repeat(running_max, 2)[:-1]
    series = [
        replace(COMPLETE_STYLE, x=numbers, y=scores),
        Series("best so far", step_x, step_y, VERMILION, stroke_width=1.5),
    ]
    return Chart("Complete trials", trial_axis, Axis.from_values("score", scores), series)


def _make_first_fold_chart(trials: Sequence[Trial], trial_axis: Axis) -> Chart:
    series = []
    for style, is_complete in ((PRUNED_STYLE, False), (COMPLETE_STYLE, True)):
        if selected_trials := [trial for trial in trials if trial.is_complete == is_complete]:
            numbers = [trial.number for trial in selected_trials]
            scores = [get_first_fold_score(trial) for trial in selected_trials]
            series.append(replace(style, x=numbers, y=scores))
    score_axis = Axis.from_values("first-fold score", list(map(get_first_fold_score, trials)))
    return Chart("Every trial, after one fold", trial_axis, score_axis, series)


def _compute_effect(
    parameter: str, values: Sequence[object], scores: Sequence[float]
) -> ParameterEffect | None:
    """Return None unless at least two groups of `values` differ in their median score."""
    all_groups = defaultdict(list)
    for label, score in zip(_assign_group_labels(values), scores, strict=True):
        all_groups[label].append(score)
    groups = {label: group for label, group in all_groups.items() if len(group) >= MIN_GROUP_SIZE}
    medians = {label: median(group) for label, group in groups.items()}
    if len(set(medians.values())) < 2:
        return None
    worst_label, *_, best_label = sorted(medians, key=medians.__getitem__)
    return ParameterEffect(
        parameter=parameter,
        trial_count=sum(map(len, groups.values())),
        best_values=best_label,
        worst_values=worst_label,
        score_difference=medians[best_label] - medians[worst_label],
        is_significant=bool(kruskal(*groups.values()).pvalue < SIGNIFICANCE_LEVEL),
    )


def _assign_group_labels(values: Sequence[object]) -> list[str]:
    """Return each value as text, or its tertile's range if there are over 3 distinct numbers."""
    if not all(isinstance(value, int | float) for value in values) or len(set(values)) <= 3:
        return [format_value(value) for value in values]
    numbers = np.array(values)
    tertiles = np.quantile(numbers, [1 / 3, 2 / 3]).searchsorted(numbers).tolist()
    labels = {}
    for tertile in set(tertiles):
        members = numbers[np.equal(tertiles, tertile)].tolist()
        low, high = format_value(min(members)), format_value(max(members))
        labels[tertile] = low if low == high else f"{low} to {high}"
    return [labels[tertile] for tertile in tertiles]
