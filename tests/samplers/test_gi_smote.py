import math
import random

import numpy as np
import pytest
from scipy.stats import ks_2samp
from sklearn.datasets import make_classification

from resample_kit.neighbors import exact
from resample_kit.samplers.gi_smote import GISMOTE

X, y = make_classification(300, 4, weights=[0.8], flip_y=0.15, random_state=0)


def sort_by_distance(X, row, candidates, tie_break=lambda other: 0):
    others = [other for other in candidates if other != row]
    return sorted(others, key=lambda other: (math.dist(X[row], X[other]), tie_break(other)))


def compute_reference_labels(X, y, k1, tie_break=lambda other: 0):
    """Apply the paper's Algorithm 1 to class 1, excluding each row from its own neighbours."""
    X, labels = X.tolist(), [""] * len(y)
    for row in np.flatnonzero(y == 1):
        m1 = sum(y[other] == 1 for other in sort_by_distance(X, row, range(len(y)), tie_break)[:k1])
        m2 = k1 - m1
        labels[row] = "noise" if m1 == 0 else "safe" if m1 > m2 else "danger"
    return np.array(labels)


def draw_reference_fraction(partner_label, sigma1, sigma2, rng):
    """Draw by rejection sampling, as in the paper's Algorithm 2."""
    fraction = 0
    while not 0 < fraction < 1:
        if partner_label == "safe":
            fraction = rng.gauss(0, sigma1)
        else:
            fraction = rng.gauss(rng.randint(0, 1), sigma2)
    return fraction


def fit_labels(X, y, k1):
    sampler = GISMOTE(k1=k1, sampling_strategy={1: np.sum(y == 1) + 1})
    sampler.fit_resample(X, y)
    return sampler.labels_


@pytest.mark.filterwarnings("ignore:.*no danger rows")
@pytest.mark.parametrize("k1", [1, 2, 3, 4, 5, 10, 20, 100])
@pytest.mark.parametrize(
    "rows",
    [X, X + 1e8, X.round() + 1e-9 * np.random.default_rng(0).normal(size=X.shape)],
    ids=["continuous", "offset", "near ties"],
)
def test_labels_match_paper(rows, k1):
    np.testing.assert_array_equal(fit_labels(rows, y, k1), compute_reference_labels(rows, y, k1))


def test_early_stopping_does_not_change_labels(monkeypatch):
    monkeypatch.setattr(exact, "_SMALL_BLOCK_ROWS", 5)
    monkeypatch.setattr(exact, "_LARGE_BLOCK_ROWS", 30)
    np.testing.assert_array_equal(fit_labels(X, y, 3), compute_reference_labels(X, y, 3))


@pytest.mark.parametrize("k1", [2, 5, 8])
def test_tie_dependent_label_is_danger_in_any_row_order(k1):
    grid = X.round()
    same_class_first = compute_reference_labels(grid, y, k1, tie_break=lambda other: -y[other])
    same_class_last = compute_reference_labels(grid, y, k1, tie_break=lambda other: y[other])
    assert (same_class_first != same_class_last).any()
    expected = np.where(same_class_first == same_class_last, same_class_first, "danger")
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(len(y))
        np.testing.assert_array_equal(fit_labels(grid[order], y[order], k1), expected[order])


@pytest.mark.parametrize(("sigma1", "sigma2"), [(0.4, 0.25), (0.05, 2.0), (5.0, 0.01)])
def test_synthetic_row_distribution_matches_paper(sigma1, sigma2):
    sampler = GISMOTE(5, 3, sigma1, sigma2, sampling_strategy={1: 6000}, random_state=0)
    X_resampled, y_resampled = sampler.fit_resample(X, y)
    np.testing.assert_array_equal(X_resampled[: len(X)], X)
    assert np.sum(y_resampled == 1) == 6000

    reference_labels = compute_reference_labels(X, y, 5)
    danger_indices, is_usable = (
        np.flatnonzero(reference_labels == "danger"),
        np.isin(reference_labels, ["danger", "safe"]),
    )
    seeds, partners = sampler.parents_[len(X) :].T
    assert set(zip(seeds, partners, strict=True)) == {
        (seed, partner)
        for seed in danger_indices
        for partner in sort_by_distance(X, seed, np.flatnonzero(is_usable))[:3]
    }
    assert np.ptp(np.bincount(seeds)[danger_indices]) <= 1

    fractions = (X_resampled[len(X) :, 0] - X[seeds, 0]) / (X[partners, 0] - X[seeds, 0])
    rng = random.Random(0)
    for partner_label in ("safe", "danger"):
        expected = [
            draw_reference_fraction(partner_label, sigma1, sigma2, rng) for _ in range(5000)
        ]
        assert (
            ks_2samp(fractions[reference_labels[partners] == partner_label], expected).pvalue > 0.01
        )


@pytest.mark.parametrize("sigma", [1e-300, 1e300])
def test_extreme_sigmas_give_finite_rows(sigma):
    assert np.isfinite(GISMOTE(sigma1=sigma, sigma2=sigma).fit_resample(X, y)[0]).all()


def test_safe_rows_are_seeds_if_no_danger_rows_exist():
    with pytest.warns(UserWarning, match="no danger rows"):
        _, y_resampled = GISMOTE().fit_resample(X + 100 * y[:, None], y)
    assert np.ptp(np.bincount(y_resampled)) == 0


@pytest.mark.parametrize("minority_values", [[50], [10, 50, 90]])
def test_all_noise_class_is_not_oversampled(minority_values):
    line = np.arange(100.0)[:, None]
    with pytest.warns(
        UserWarning, match=f"class True: {len(minority_values)} of its {len(minority_values)} rows"
    ):
        X_resampled, _ = GISMOTE().fit_resample(line, np.isin(line[:, 0], minority_values))
    np.testing.assert_array_equal(X_resampled, line)


def test_neighbor_counts_are_clamped():
    sampler = GISMOTE(k1=50, k2=50)
    _, y_resampled = sampler.fit_resample(X[:10], [0] * 7 + [1] * 3)
    assert (sampler.k1_, sampler.k2_, len(y_resampled)) == (9, {1: 2}, 14)


def test_each_class_is_labelled_against_original_rows():
    y_multiclass = np.where((y == 0) & (X[:, 0] > 0.5), 2, y)
    sampler = GISMOTE()
    sampler.fit_resample(X, y_multiclass)
    for label in (1, 2):
        class_mask = y_multiclass == label
        expected = compute_reference_labels(X, class_mask, 5)
        np.testing.assert_array_equal(sampler.labels_[class_mask], expected[class_mask])
    assert set(sampler.labels_[y_multiclass == 0]) == {""}
