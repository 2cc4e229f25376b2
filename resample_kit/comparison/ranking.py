"""Mean ranks across tables, and significance tests of their differences."""

from dataclasses import dataclass
from itertools import combinations
from math import comb, floor, log2

import numpy as np
import pandas as pd
from scipy.stats import friedmanchisquare, wilcoxon

SIGNIFICANCE_LEVEL = 0.05
MIN_TABLES_FOR_TESTS = 3


@dataclass(frozen=True)
class PairwiseTest:
    better: str  # by mean rank
    worse: str
    p: float  # of Wilcoxon's signed-rank test, with Holm's correction over all pairs


@dataclass(frozen=True)
class Ranking:
    """The ranking of the samplers with one classifier.

    Attributes
    ----------
    tables : int
        The number of tables on which every ranked sampler has a score.
    mean_ranks : dict of str to float
        The mean rank of each sampler, best first.
    friedman_p : float or None
        The p-value of Friedman's test. None with fewer than three tables or samplers.
    pairs : list of PairwiseTest
        A test for each pair of samplers. Empty with fewer than three tables.
    """

    tables: int
    mean_ranks: dict[str, float]
    friedman_p: float | None
    pairs: list[PairwiseTest]

    @classmethod
    def from_scores(cls, scores: pd.DataFrame) -> Ranking:
        """Rank `scores`: a row per table and a column per sampler, NaN where the sampler failed."""
        # Equal scores may differ in their last bits, depending on the order of summation.
        scores = scores.dropna(axis="columns", how="all").dropna().round(12)
        if scores.empty:
            return cls(0, {}, None, [])
        ranks = scores.rank(axis="columns", ascending=False).mean().sort_values(kind="stable")
        if len(scores) < MIN_TABLES_FOR_TESTS:
            return cls(len(scores), ranks.to_dict(), None, [])
        name_pairs = list(combinations(ranks.index, 2))
        p_values = [
            _compute_wilcoxon_p(scores[better] - scores[worse]) for better, worse in name_pairs
        ]
        adjusted_p_values = _apply_holm_correction(np.array(p_values))
        pairs = [
            PairwiseTest(better, worse, float(p_value))
            for (better, worse), p_value in zip(name_pairs, adjusted_p_values, strict=True)
        ]
        return cls(len(scores), ranks.to_dict(), _compute_friedman_p(scores), pairs)

    @property
    def finding(self) -> str:
        """The results of the tests, as text."""
        if len(self.mean_ranks) < 2:
            return "Ranking requires at least two samplers with scores on the same tables."
        # A sampler that is better on all n tables has p = 2 / 2**n before the correction.
        min_tables = floor(log2(2 * comb(len(self.mean_ranks), 2) / SIGNIFICANCE_LEVEL)) + 1
        differences = [
            f"{pair.better} beats {pair.worse} (p = {pair.p:.2g})"
            for pair in self.pairs
            if pair.p < SIGNIFICANCE_LEVEL
        ]
        if self.tables < min_tables:
            conclusion = f"Too few tables for a significant difference: {min_tables} are needed."
        elif differences and (self.friedman_p or 0) < SIGNIFICANCE_LEVEL:
            conclusion = f"By Wilcoxon's test with Holm's correction, {', '.join(differences)}."
        else:
            conclusion = "No sampler is significantly better than another."
        if self.friedman_p is None:
            return conclusion
        return f"Friedman test: p = {self.friedman_p:.2g}. {conclusion}"


def _compute_friedman_p(scores: pd.DataFrame) -> float | None:
    if scores.shape[1] < 3:  # Wilcoxon's test covers two samplers
        return None
    all_tied = (scores.nunique(axis="columns") == 1).all()
    return 1.0 if all_tied else float(friedmanchisquare(*scores.to_numpy().T).pvalue)


def _compute_wilcoxon_p(differences: pd.Series) -> float:
    return wilcoxon(differences).pvalue if differences.any() else 1.0


def _apply_holm_correction(p_values: np.ndarray) -> np.ndarray:
    order = p_values.argsort()
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(adjusted, 1)[order.argsort()]
