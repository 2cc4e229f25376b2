"""Cross-validation of a selection among candidates, which is itself a form of fitting."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from resample_kit.ensemble.selection import GreedyEnsembleSelector
from resample_kit.metrics.out_of_fold import (
    OutOfFoldPredictions,
    OutOfFoldTargets,
    iter_selection_splits,
)
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import Metric
from resample_kit.thresholds.rule import fit_decision_rule


@dataclass(frozen=True)
class PruningBias:
    """The candidates that survived pruning, whose scores on the first folds are optimistic."""

    candidate_indices: Collection[int] = ()
    fold_count: int = 0


NO_PRUNING_BIAS = PruningBias()


def iter_selection_pools(
    targets: OutOfFoldTargets, candidate_count: int, pruning_bias: PruningBias
) -> Iterator[tuple[np.ndarray, np.ndarray, list[int]]]:
    """Yield each split's training rows, test rows and eligible candidates.

    The candidates in `pruning_bias` are excluded from the splits that test the folds that pruned
    them, unless there is no other candidate.
    """
    all_indices = list(range(candidate_count))
    unbiased = [index for index in all_indices if index not in pruning_bias.candidate_indices]
    for train_rows, test_rows in iter_selection_splits(targets):
        is_biased = targets.fold_index[test_rows].min() < pruning_bias.fold_count
        yield train_rows, test_rows, unbiased if is_biased and unbiased else all_indices


def cross_validate_selection(
    margins: np.ndarray,
    targets: OutOfFoldTargets,
    metric: Metric,
    *,
    max_members: int,
    pruning_bias: PruningBias = NO_PRUNING_BIAS,
) -> OutOfFoldPredictions:
    """Return the predictions of an ensemble and a threshold that are selected for each split."""
    test_parts, parts = [], []
    for train_rows, test_rows, pool in iter_selection_pools(targets, len(margins), pruning_bias):
        selector = GreedyEnsembleSelector(margins[:, :, train_rows], targets.take(train_rows))
        weights = selector.fit_weights(pool, max_members)
        train_scores = weights.combine_margins(selector.margins[weights.member_indices])
        rule = fit_decision_rule(metric, selector.targets, train_scores)
        test_scores = weights.combine_margins(margins[weights.member_indices][:, :, test_rows])
        parts.append(rule.make_predictions(test_scores))
        test_parts.append(test_rows)
    return OutOfFoldPredictions(
        targets.take(np.concatenate(test_parts)), Predictions.concatenate(parts)
    )
