"""A paired comparison of the proxy model's AUC under two splitting methods."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import rankdata

from resample_kit.data_checks.proxy_model import (
    DEEP_TREES,
    PROXY_FOLD_COUNT,
    fit_and_predict,
    make_proxy_splits,
)
from resample_kit.model_selection.dataset import Dataset

MIN_AUC_DROP = 0.02
MIN_Z_SCORE = 4  # high, because the standard error omits the variance of the fitted models


@dataclass(frozen=True)
class ProxyScores:
    """The proxy model's out-of-fold scores for the minority classes against the majority class."""

    is_minority: np.ndarray
    fold_index: np.ndarray  # -1 for a row that is in no test set
    scores: np.ndarray

    @classmethod
    def from_dataset(cls, dataset: Dataset, seed: int) -> Self:
        is_minority = dataset.is_minority
        y = is_minority.astype(int)
        fold_index, scores = np.full(len(y), -1), np.zeros(len(y))
        for index, (train, test) in enumerate(make_proxy_splits(dataset, seed)):
            fold_index[test] = index
            scores[test] = fit_and_predict(DEEP_TREES, dataset, y, (train, test))[-1]
        return cls(is_minority, fold_index, scores)

    def compute_placement_values(self, mask: np.ndarray) -> np.ndarray:
        """Return each row's fraction of correctly ordered pairs with the opposite class.

        The mean over either class is the AUC (DeLong et al., 1988). Pairs are formed among the
        rows in `mask` and within a fold, so the scores of different models are never compared. A
        row without any pair has NaN.
        """
        placement_values = np.full(len(mask), np.nan)
        for fold in range(self.fold_index.max() + 1):
            indices = np.flatnonzero(mask & (self.fold_index == fold))
            is_minority, scores = self.is_minority[indices], self.scores[indices]
            if is_minority.all() or not is_minority.any():
                continue
            for is_in_class, signed_scores in ((is_minority, scores), (~is_minority, -scores)):
                class_ranks = rankdata(signed_scores[is_in_class])
                pair_counts = rankdata(signed_scores)[is_in_class] - class_ranks
                opposite_count = np.count_nonzero(~is_in_class)
                placement_values[indices[is_in_class]] = pair_counts / opposite_count
        return placement_values


@dataclass(frozen=True)
class AUCComparison:
    """The AUC on the same rows under baseline splits, and under splits by group or by time."""

    baseline_auc: float
    constrained_auc: float
    standard_error: float  # of their difference

    @classmethod
    def from_scores(
        cls, baseline: ProxyScores, constrained: ProxyScores, groups: np.ndarray
    ) -> Self:
        """Compare the rows that both methods tested. `groups` are the independent observations."""
        is_tested = (baseline.fold_index >= 0) & (constrained.fold_index >= 0)
        baseline_values = baseline.compute_placement_values(is_tested)
        constrained_values = constrained.compute_placement_values(is_tested)
        differences = baseline_values - constrained_values
        is_compared = ~np.isnan(differences)
        is_minority = is_compared & baseline.is_minority
        class_masks = is_minority, is_compared & ~is_minority
        if min(len(np.unique(groups[mask])) for mask in class_masks) < PROXY_FOLD_COUNT:
            return cls(0.5, 0.5, 0.0)  # too few groups to measure a drop
        influence = np.zeros(len(differences))
        for mask in class_masks:
            influence[mask] = (differences[mask] - differences[mask].mean()) / mask.sum()
        return cls(
            baseline_auc=float(baseline_values[is_minority].mean()),
            constrained_auc=float(constrained_values[is_minority].mean()),
            standard_error=float(np.linalg.norm(np.bincount(groups, influence))),
        )

    @property
    def auc_drop(self) -> float:
        return self.baseline_auc - self.constrained_auc

    @property
    def is_negligible(self) -> bool:
        """Whether the data exclude a relevant change of the AUC in either direction."""
        return abs(self.auc_drop) + 2 * self.standard_error < MIN_AUC_DROP

    def is_significant(self, *, has_prior_evidence: bool) -> bool:
        """Return whether the drop in AUC justifies the constrained splits.

        With prior evidence that the rows are dependent, a drop is assumed unless the data exclude
        it, since a few minority rows cannot measure it.
        """
        if has_prior_evidence:
            return self.auc_drop > MIN_AUC_DROP - 2 * self.standard_error
        return self.auc_drop > max(MIN_AUC_DROP, MIN_Z_SCORE * self.standard_error)
