"""Computing the `SearchDetails` of a finished search."""

from dataclasses import replace

from resample_kit.metrics.bootstrap import Bootstrap
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import ConfusionMetric
from resample_kit.plugins.configured import ConfiguredSampler, configure_sampler
from resample_kit.report.details import Panel, SearchDetails, TrialScore
from resample_kit.report.gi_smote import count_border_rows, make_sigma_chart
from resample_kit.report.history import compute_parameter_effects, make_history_charts
from resample_kit.report.projections import project_pca
from resample_kit.report.scatter import SLOW_SAMPLER_DIVISOR, EncodedSample, make_panels
from resample_kit.results.run_result import RunResult
from resample_kit.search.job_environment import configure_job_environment
from resample_kit.search.sampler_search import SamplerSearch
from resample_kit.search.tuning_result import TuningResult

MAX_CLASSES_WITH_INTERVALS = 10
MAX_PLOTTED_FEATURES = 500  # above this, encoding even a small sample would delay the report
MAX_PLOTTED_ROWS = 1_000
MAX_PLOTTED_CELLS = 150_000  # after every class is oversampled to the size of the largest


def compute_search_details(tuning: TuningResult, result: RunResult) -> SearchDetails:
    search = tuning.sampler_search
    can_plot_rows = search.shape.n_features <= MAX_PLOTTED_FEATURES
    with configure_job_environment():  # so that the report is the same for any number of cores
        return SearchDetails(
            trial_scores=_compute_trial_scores(search, result),
            history_charts=make_history_charts(search.trials),
            parameter_effects=compute_parameter_effects(search.trials),
            sigma_chart=make_sigma_chart(search.trials, search.best_trials.get("gi-smote")),
            border_counts=count_border_rows(search) if can_plot_rows else None,
            panels=_make_resampling_panels(search, result.data.seed) if can_plot_rows else [],
        )


def _compute_trial_scores(search: SamplerSearch, result: RunResult) -> list[TrialScore]:
    """Return the score of each sampler's default trial and best trial."""
    trial_numbers = {
        summary.trial
        for sampler in result.samplers.values()
        for summary in (sampler.default, sampler.tuned)
        if summary
    }
    trials = [trial for trial in search.trials if trial.number in trial_numbers]
    has_many_classes = len(result.per_class) > MAX_CLASSES_WITH_INTERVALS
    if has_many_classes or not isinstance(search.metric, ConfusionMetric):
        return [TrialScore(trial.number, trial.score) for trial in trials]
    bootstrap = Bootstrap(search.folds.out_of_fold, search.metric, result.data.seed)
    trial_scores = []
    for trial in trials:
        score = bootstrap.estimate_score(Predictions.from_margins(trial.margins))
        trial_scores.append(TrialScore(trial.number, score.estimate, score.low, score.high))
    return trial_scores


def _make_resampling_panels(search: SamplerSearch, seed: int) -> list[Panel]:
    """Return the rows before and after the best sampler other than "none"."""
    dataset = search.folds.dataset
    cells_per_row = search.shape.n_features * len(dataset.classes)
    max_rows = min(MAX_PLOTTED_ROWS, MAX_PLOTTED_CELLS // cells_per_row)
    samplers: dict[str, ConfiguredSampler | None] = {"Before": None}
    candidates = (trial.candidate for trial in search.ranking if trial.candidate.resamples)
    if candidate := next(candidates, None):
        spec = search.search_space.samplers[candidate.sampler].spec
        samplers[f"After {spec.name}"] = configure_sampler(
            spec, candidate.sampler_params, seed, dataset.classes
        )
        if spec.max_rows:
            max_rows = min(max_rows, spec.max_rows // SLOW_SAMPLER_DIVISOR)
    panels = make_panels(EncodedSample.from_dataset(dataset, max_rows), samplers, project_pca)
    # The panels are stored, and exact coordinates would disclose more of the rows than the plot.
    return [replace(panel, chart=panel.chart.round_to_pixels()) for panel in panels]
