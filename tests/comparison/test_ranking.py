import numpy as np
import pandas as pd
import pytest
from scipy import stats

from resample_kit.comparison.ranking import Ranking


def test_ranks_and_p_values_match_scipy():
    values = np.random.default_rng(0).normal([0, 3, 0.3], size=(12, 3))
    scores = pd.DataFrame(values, columns=list("abc"))
    ranking = Ranking.from_scores(scores)
    ranks = stats.rankdata(-values, axis=1).mean(axis=0)
    assert ranking.mean_ranks == pytest.approx(dict(zip("abc", ranks, strict=True)))
    assert ranking.friedman_p == pytest.approx(stats.friedmanchisquare(*values.T).pvalue)
    p_values = {
        pair: stats.wilcoxon(scores[pair.better], scores[pair.worse]).pvalue
        for pair in ranking.pairs
    }
    adjusted_p = 0
    for multiplier, pair in zip((3, 2, 1), sorted(p_values, key=p_values.get), strict=True):
        adjusted_p = max(adjusted_p, multiplier * p_values[pair])
        assert pair.p == pytest.approx(min(adjusted_p, 1))
    assert "b beats a" in ranking.finding
    assert "c beats" not in ranking.finding


@pytest.mark.parametrize(("sampler_count", "min_tables"), [(2, 6), (4, 8)])
def test_min_table_count_is_the_smallest_that_allows_significance(sampler_count, min_tables):
    scores = pd.DataFrame(np.outer(np.arange(1, min_tables + 1), np.arange(sampler_count)))
    assert "beats" in Ranking.from_scores(scores).finding
    ranking = Ranking.from_scores(scores[1:])
    assert "Too few tables" in ranking.finding
    assert min(pair.p for pair in ranking.pairs) > 0.05


def test_tied_and_missing_scores():
    scores = pd.DataFrame(0.9, index=range(9), columns=list("abc"))
    scores.loc[0, "a"] = np.nan
    ranking = Ranking.from_scores(scores)
    assert (ranking.tables, ranking.friedman_p) == (8, 1)
    assert "No sampler is significantly better" in ranking.finding
