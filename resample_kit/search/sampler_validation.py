"""What the tuned sampler and its alternatives should score on new rows.

The best trial's own score is optimistic. So the trial is selected again for each fold, on the other
folds, and scored on that fold. The alternatives are scored on the same rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from resample_kit.metrics.bootstrap import CV_WIDTH_FACTOR, Bootstrap, Estimate
from resample_kit.metrics.out_of_fold import iter_selection_splits
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import RankingMetric
from resample_kit.search.ensemble_selection import (
    PruningBias,
    cross_validate_selection,
    iter_selection_pools,
)
from resample_kit.search.sampler_search import SamplerSearch
from resample_kit.search.study import Trial
from resample_kit.search.verdict import Verdict


@dataclass(frozen=True)
class SamplerValidation:
    """Estimates for the reference classifier. One is None if its fits failed or do not apply."""

    tuned: Estimate
    smote: Estimate | None
    threshold: Estimate | None
    selection_bias: float  # how much of the best trial's score the cross-validation removes
    verdict: Verdict


def validate_sampler_search(search: SamplerSearch, seed: int) -> SamplerValidation:
    """Return the estimates and the verdict of a search with at least one complete trial."""
    all_targets, metric = search.folds.out_of_fold, search.metric
    rows = np.concatenate([test_rows for _, test_rows in iter_selection_splits(all_targets)])
    bootstrap = Bootstrap(all_targets.take(rows), metric, seed)

    def get_predictions(trial: Trial | None) -> Predictions | None:
        return Predictions.from_margins(trial.margins[:, rows]) if trial else None

    def estimate_score(predictions: Predictions | None) -> Estimate | None:
        return bootstrap.estimate_cv_score(predictions) if predictions else None

    baseline, moved_threshold = get_predictions(search.baseline_trial), None
    if search.baseline_trial and not isinstance(metric, RankingMetric):
        margins = search.baseline_trial.margins[None]
        out_of_fold = cross_validate_selection(margins, all_targets, metric, max_members=1)
        baseline = moved_threshold = out_of_fold.predictions

    verdict = Verdict(search.reference.classifier, metric, gain=None)
    resampled_trials = [trial for trial in search.ranking if trial.candidate.resamples]
    if baseline and resampled_trials:
        resampled = _cross_validate_choice(search, resampled_trials)
        gain = bootstrap.estimate_difference(resampled, baseline, CV_WIDTH_FACTOR)
        chance_score = bootstrap.compute_chance_score(resampled)
        beats_chance = bootstrap.estimate_cv_score(resampled).low > chance_score
        verdict = Verdict(verdict.classifier, metric, gain, beats_chance)

    tuned = bootstrap.estimate_cv_score(_cross_validate_choice(search, search.ranking))
    best_predictions = Predictions.from_margins(search.ranking[0].margins[:, rows])
    return SamplerValidation(
        tuned=tuned,
        smote=estimate_score(get_predictions(search.smote_trial)),
        threshold=estimate_score(moved_threshold),
        selection_bias=max(metric.score(bootstrap.targets, best_predictions) - tuned.estimate, 0.0),
        verdict=verdict,
    )


def _cross_validate_choice(search: SamplerSearch, trials: Sequence[Trial]) -> Predictions:
    """Return, for each split, the test predictions of the best of `trials` on its training rows."""
    predictions = [Predictions.from_margins(trial.margins) for trial in trials]
    biased_indices = {index for index, trial in enumerate(trials) if trial.job.pruning_thresholds}
    pruning_bias = PruningBias(biased_indices, search.pruning_fold_count)
    splits = iter_selection_pools(search.folds.out_of_fold, len(trials), pruning_bias)
    bonuses, parts = np.array([search.get_selection_bonus(trial) for trial in trials]), []
    for train_rows, test_rows, pool in splits:
        objective = search.objective.take(train_rows)
        scores = [objective.score(predictions[index].take(train_rows)) for index in pool]
        parts.append(predictions[pool[np.argmax(bonuses[pool] + scores)]].take(test_rows))
    return Predictions.concatenate(parts)
