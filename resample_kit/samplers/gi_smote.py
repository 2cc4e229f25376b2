"""GI-SMOTE: Gaussian interpolation from the minority rows near the class boundary."""

import warnings
from math import inf, sqrt
from numbers import Real
from typing import Any

import numpy as np
from imblearn.over_sampling.base import BaseOverSampler
from imblearn.utils import check_sampling_strategy
from scipy.special import erf, erfinv
from sklearn.utils import check_random_state

from resample_kit.neighbors.exact import find_nearest_neighbors
from resample_kit.neighbors.shared import find_neighbors_excluding_self, get_search_depth
from resample_kit.samplers.base import InterpolationBatch, LineageSampler, draw_pairs
from resample_kit.samplers.ratio import ClassRatio
from resample_kit.utils.fold_cache import shared_in_fold


class GISMOTE(LineageSampler, BaseOverSampler):
    """Over-sample near the class boundary, excluding noisy rows.

    Each row of an over-sampled class is labelled by its `k1` nearest neighbours: "noise" if none
    is in its class, "safe" if more than half are, and otherwise "danger". A synthetic row lies
    between a danger row and one of its `k2` nearest danger or safe rows, at a Gaussian distance
    from a danger endpoint.

    Parameters
    ----------
    k1 : int, default=5
        The number of neighbours that determine a row's label.
    k2 : int, default=5
        The number of neighbours from which a danger row's partner is drawn.
    sigma1 : float, default=0.4
        The standard deviation of the interpolation fraction when the partner is a safe row.
    sigma2 : float, default=0.25
        The standard deviation around either endpoint when the partner is also a danger row.
    sampling_strategy : float, str, dict or callable, default="auto"
        As for imbalanced-learn's over-samplers. A dict may exceed the majority class size.
    random_state : int, RandomState or None, default=None
        Controls the choice of pairs and the interpolation fractions.
    ratio : float or None, default=None
        An alternative to `sampling_strategy`: every class except the largest is over-sampled to
        this multiple of the largest class size. A search tunes this ratio. It may exceed 1.

    Attributes
    ----------
    labels_ : ndarray of shape (n_input_rows,)
        "noise", "danger" or "safe"; "" in classes that are not over-sampled.
    parents_ : ndarray of shape (n_output_rows, 2)
        Input row indices: `(i, -1)` for an original row, `(seed, partner)` for a synthetic row.
    k1_ : int
        `k1`, clamped to the number of other rows.
    k2_ : dict
        `k2` for each over-sampled class, clamped to the number of other non-noise rows in it.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.75], flip_y=0, random_state=0)
    >>> np.bincount(GISMOTE(random_state=0).fit_resample(X, y)[1])
    array([150, 150])
    """

    def __init__(
        self,
        k1: int = 5,
        k2: int = 5,
        sigma1: float = 0.4,
        sigma2: float = 0.25,
        sampling_strategy: Any = "auto",
        random_state: int | np.random.RandomState | None = None,
        ratio: float | None = None,
    ) -> None:
        self.k1 = k1
        self.k2 = k2
        self.sigma1 = sigma1
        self.sigma2 = sigma2
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.ratio = ratio

    def _check_parameters(self) -> None:
        self._require_positive_integer("k1")
        self._require_positive_integer("k2")
        for name, sigma in (("sigma1", self.sigma1), ("sigma2", self.sigma2)):
            self._require_parameter(name, _is_finite_positive(sigma), "finite and positive")
        if self.ratio is not None:
            self._require_parameter(
                "ratio", _is_finite_positive(self.ratio), "None, or finite and positive"
            )
            self._require_parameter(
                "ratio", self.sampling_strategy == "auto", "None if sampling_strategy is set"
            )

    def _resolve_strategy(self, y: np.ndarray) -> dict[Any, int]:
        strategy = self.sampling_strategy if self.ratio is None else ClassRatio(self.ratio)
        return check_sampling_strategy(strategy, y, "over-sampling")

    def _resample_dense(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rng = check_random_state(self.random_state)
        self.labels_ = np.zeros(len(X), dtype="U6")
        self.k1_ = min(int(self.k1), len(X) - 1)
        self.k2_: dict[Any, int] = {}
        batches = []
        for label, count in self.sampling_strategy_.items():
            if count == 0:
                continue
            class_mask = y == label
            is_noise, is_safe = _classify_noise_and_safe(X, class_mask, self.k1_)
            self.labels_[class_mask] = np.select([is_noise, is_safe], ["noise", "safe"], "danger")
            usable_indices = np.flatnonzero(class_mask)[~is_noise]
            if len(usable_indices) < 2:
                warnings.warn(
                    f"GISMOTE added no rows to class {label}: {is_noise.sum()} of its "
                    f"{len(is_noise)} rows are noise at k1={self.k1_}, and at least 2 non-noise "
                    "rows are required.",
                    stacklevel=2,
                )
                continue
            batches.append(
                self._plan_synthetic_rows(
                    X, label, usable_indices, is_safe=is_safe[~is_noise], count=int(count), rng=rng
                )
            )
        return self._assemble_output(X, y, np.arange(len(X)), batches)

    def _plan_synthetic_rows(
        self,
        X: np.ndarray,
        label: object,
        usable_indices: np.ndarray,
        *,
        is_safe: np.ndarray,
        count: int,
        rng: np.random.RandomState,
    ) -> InterpolationBatch:
        """Draw `count` interpolations among `usable_indices`, with which `is_safe` is aligned."""
        seed_candidates = np.flatnonzero(~is_safe)
        if not len(seed_candidates):
            warnings.warn(
                f"Class {label} has no danger rows at k1={self.k1_}, "
                "so GISMOTE interpolates from its safe rows.",
                stacklevel=2,
            )
            seed_candidates = np.arange(len(usable_indices))
        k = self.k2_[label] = min(int(self.k2), len(usable_indices) - 1)
        _, neighbors = find_neighbors_excluding_self(X[usable_indices], seed_candidates, k)
        seeds, partners = draw_pairs(seed_candidates, neighbors, count, rng)

        has_safe_partner = is_safe[partners]
        fractions = rng.random_sample(count)
        for mask, sigma in ((has_safe_partner, self.sigma1), (~has_safe_partner, self.sigma2)):
            indices = np.flatnonzero(mask)
            fractions[indices] = _compute_truncated_gaussian_quantile(
                fractions[indices], float(sigma)
            )
        # A Gaussian around the partner is the reflection, 1 - fraction, of one around the seed.
        is_reflected = ~has_safe_partner & rng.randint(2, size=count, dtype=bool)
        return InterpolationBatch(
            label, usable_indices[seeds], usable_indices[partners], np.abs(is_reflected - fractions)
        )


def _is_finite_positive(value: float) -> bool:
    return isinstance(value, Real) and 0 < value < inf


def _compute_truncated_gaussian_quantile(probabilities: np.ndarray, sigma: float) -> np.ndarray:
    """Return the inverse CDF of N(0, sigma) truncated to (0, 1), at `probabilities`."""
    scaled_upper_bound = sqrt(0.5) / sigma
    return erfinv(probabilities * erf(scaled_upper_bound)) / scaled_upper_bound


def _classify_noise_and_safe(
    X: np.ndarray, class_mask: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks `(is_noise, is_safe)` for `X[class_mask]`, from `k` nearest neighbours.

    A row is noise or safe only if it is so for every ordering of tied distances.
    """
    same_class, other_class = _compute_class_distances(X, class_mask, get_search_depth(k))
    is_noise = other_class[:, k - 1] < same_class[:, 0]
    if k == 1:  # A single neighbour cannot give a mixed vote, so no row is a danger row.
        return is_noise, ~is_noise
    majority_count = k // 2 + 1
    return is_noise, same_class[:, majority_count - 1] < other_class[:, k - majority_count]


@shared_in_fold
def _compute_class_distances(
    X: np.ndarray, class_mask: np.ndarray, depth: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each class row's sorted squared distances to rows inside and outside the class.

    Both arrays are padded with infinity to `depth` columns.
    """
    class_rows, other_rows = X.compress(class_mask, axis=0), X.compress(~class_mask, axis=0)
    same_class, other_class = np.full((2, len(class_rows), depth), inf)
    k = min(depth // 2 + 1, len(class_rows) - 1)
    distances, _ = find_nearest_neighbors(class_rows, class_rows, k + 1)
    same_class[:, :k] = distances[:, 1:]
    # If k rows of other classes are closer than every row of its class, a row is noise, and
    # the exact distances are not needed.
    k = min(depth, len(other_rows))
    other_class[:, :k], _ = find_nearest_neighbors(
        other_rows, class_rows, k, early_stop_distances=same_class[:, 0]
    )
    return same_class, other_class
