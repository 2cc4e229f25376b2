"""ProWSyn: proximity weighted synthetic oversampling (Barua, Islam and Murase, 2013)."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from imblearn.over_sampling.base import BaseOverSampler
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from sklearn.utils import check_array, check_random_state, check_scalar

from resample_kit import DataShape, SamplerSpec, SharedNeighbors, hookimpl, shared_in_fold


class ProWSyn(BaseOverSampler):
    """Interpolate within proximity levels, favouring the levels nearest to the other classes.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many unassigned rows each row of the other classes assigns to a level.
    n_levels : int, default=5
        The number of proximity levels. The last takes all unassigned rows.
    theta : float, default=1.0
        A row of level `i`, from zero, seeds new rows in proportion to `exp(-theta * i)`.
    sampling_strategy, random_state
        As in imbalanced-learn.

    Attributes
    ----------
    parents_ : ndarray of shape (n_output_rows, 2)
        The input indices of each row's parents. A kept row has itself and -1.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        n_levels: int = 5,
        theta: float = 1.0,
        sampling_strategy: Any = "auto",
        random_state: Any = None,
    ) -> None:
        super().__init__(sampling_strategy=sampling_strategy)
        self.n_neighbors = n_neighbors
        self.n_levels = n_levels
        self.theta = theta
        self.random_state = random_state

    def _fit_resample(self, X: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=1)
        check_scalar(self.n_levels, "n_levels", Integral, min_val=1)
        check_scalar(self.theta, "theta", Real, min_val=0)
        X, rng = check_array(X, dtype=float), check_random_state(self.random_state)

        pairs = [np.empty((0, 2), dtype=int)]
        for label, count in self.sampling_strategy_.items():
            if count:
                class_indices = np.flatnonzero(y == label)
                levels = compute_proximity_levels(
                    X[class_indices], X[y != label], self.n_neighbors, self.n_levels
                )
                pairs.append(class_indices[self._draw_pairs(levels, count, rng)])
        seeds, partners = np.vstack(pairs).T
        synthetic = X[seeds] + rng.uniform(size=(len(seeds), 1)) * (X[partners] - X[seeds])

        kept = np.column_stack([np.arange(len(X)), np.full(len(X), -1)])
        self.parents_ = np.vstack([kept, *pairs])
        return np.vstack([X, synthetic]), np.concatenate([y, y[seeds]])

    def _draw_pairs(self, levels: np.ndarray, count: int, rng: np.random.RandomState) -> np.ndarray:
        """Return `count` seeds drawn by weight, each paired with another row of its level."""
        cumulative_weights = np.cumsum(np.exp(-self.theta * levels))
        # Evenly spaced draws give each row its quota to within one, and `count` in all.
        seeds = np.searchsorted(
            cumulative_weights / cumulative_weights[-1], (np.arange(count) + rng.uniform()) / count
        )
        partners = seeds.copy()
        for level in np.unique(levels):
            peers, drawn = np.flatnonzero(levels == level), levels[seeds] == level
            steps = rng.randint(1, max(2, len(peers)), size=drawn.sum())
            partners[drawn] = peers[(np.searchsorted(peers, seeds[drawn]) + steps) % len(peers)]
        return np.column_stack([seeds, partners])


@shared_in_fold
def compute_proximity_levels(
    rows: np.ndarray, others: np.ndarray, k: int, n_levels: int
) -> np.ndarray:
    """Return each row's level from 0: each level takes the `k` nearest to any of `others`."""
    levels = np.full(len(rows), n_levels - 1)
    unassigned = np.arange(len(rows))
    for level in range(n_levels - 1):
        if not len(unassigned):
            break
        # Every `k` starts from the same rows, so only the first search is worth sharing.
        search = SharedNeighbors(min(k, len(unassigned)), shared=level == 0).fit(rows[unassigned])
        assigned = np.unique(search.kneighbors(others, return_distance=False))
        levels[unassigned[assigned]] = level
        unassigned = np.delete(unassigned, assigned)
    return levels


def _get_space(shape: DataShape) -> dict[str, BaseDistribution]:
    return {
        "n_neighbors": IntDistribution(1, shape.neighbors(10)),
        "n_levels": IntDistribution(2, 8),
        "theta": FloatDistribution(0.1, 3.0, log=True),
    }


@hookimpl
def resample_kit_samplers() -> list[SamplerSpec]:
    return [SamplerSpec("prowsyn", ProWSyn, _get_space)]
