"""polynom-fit-SMOTE: oversampling by polynomial fitting (Gazzah and Essoukri Ben Amara, 2008)."""

from numbers import Integral
from typing import Any

import numpy as np
from imblearn.over_sampling.base import BaseOverSampler
from numpy.polynomial import chebyshev
from optuna.distributions import CategoricalDistribution
from sklearn.utils import check_array, check_random_state, check_scalar
from sklearn.utils.random import sample_without_replacement

from resample_kit import SamplerSpec, hookimpl

TOPOLOGIES = ("star", "mesh", "bus", "curve")


class PolynomFitSMOTE(BaseOverSampler):
    """Space new rows evenly along lines, or a curve, through the rows of a class.

    Parameters
    ----------
    topology : {"star", "mesh", "bus", "curve"}, default="star"
        Lines from each row to the class mean, between all pairs of rows, or from each row to the
        next; or one polynomial fitted to each column against the row index.
    degree : int, default=3
        The degree of the polynomial for "curve".
    sampling_strategy, random_state
        As in imbalanced-learn.

    Attributes
    ----------
    parents_ : ndarray of shape (n_output_rows, 2)
        The input indices of each row's endpoints, with -1 where an endpoint is not an input row.
    """

    def __init__(
        self,
        topology: str = "star",
        degree: int = 3,
        sampling_strategy: Any = "auto",
        random_state: Any = None,
    ) -> None:
        super().__init__(sampling_strategy=sampling_strategy)
        self.topology = topology
        self.degree = degree
        self.random_state = random_state

    def _fit_resample(self, X: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.topology not in TOPOLOGIES:
            raise ValueError(f"topology must be one of {TOPOLOGIES}, not {self.topology!r}.")
        check_scalar(self.degree, "degree", Integral, min_val=1)
        X, rng = check_array(X, dtype=float), check_random_state(self.random_state)

        parts = [(X, y, np.column_stack([np.arange(len(X)), np.full(len(X), -1)]))]
        for label, count in self.sampling_strategy_.items():
            if not count:
                continue
            class_indices = np.flatnonzero(y == label)
            if len(class_indices) < 2:
                raise ValueError(f"A line needs two rows, and class {label} has one.")
            if self.topology == "curve":
                synthetic, endpoints = (
                    _sample_curve(X[class_indices], count, self.degree),
                    np.full((count, 2), -1),
                )
            else:
                synthetic, endpoints = _sample_lines(X[class_indices], count, self.topology, rng)
            parts.append(
                (
                    synthetic,
                    y[class_indices[:1]].repeat(count),
                    np.where(endpoints < 0, -1, class_indices[endpoints]),
                )
            )
        rows, labels, self.parents_ = map(np.concatenate, zip(*parts, strict=True))
        return rows, labels


def _sample_lines(
    rows: np.ndarray, count: int, topology: str, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Return `count` points divided evenly among the lines, and each point's endpoint indices."""
    lines = _draw_lines(len(rows), count, topology, rng)
    point_index, line = np.divmod(np.arange(count), len(lines))
    fractions = (point_index + 1) / (np.bincount(line)[line] + 1)
    nodes = np.vstack([rows, rows.mean(axis=0)])  # so that -1 is the mean
    start, end = nodes[lines[line].T]
    return start + fractions[:, None] * (end - start), lines[line]


def _draw_lines(n: int, max_count: int, topology: str, rng: np.random.RandomState) -> np.ndarray:
    """Return up to `max_count` lines, drawn by index since a mesh is too large to enumerate."""
    total = {"star": n, "bus": n - 1, "mesh": n * (n - 1) // 2}[topology]
    line_indices = sample_without_replacement(total, min(max_count, total), random_state=rng)
    line_indices = rng.permutation(line_indices)
    if topology == "star":
        return np.column_stack([line_indices, np.full(len(line_indices), -1)])
    if topology == "bus":
        return np.column_stack([line_indices, line_indices + 1])
    # Mesh lines are ordered by cyclic offset: row i to i + 1, then row i to i + 2, and so on.
    offset, start = np.divmod(line_indices, n)
    return np.column_stack([start, (start + offset + 1) % n])


def _sample_curve(rows: np.ndarray, count: int, degree: int) -> np.ndarray:
    # Chebyshev's basis gives the same least-squares polynomial, and is well conditioned.
    curve = chebyshev.chebfit(np.linspace(-1, 1, len(rows)), rows, min(degree, len(rows) - 1))
    return chebyshev.chebval(np.linspace(-1, 1, count + 2)[1:-1], curve).T


@hookimpl
def resample_kit_samplers() -> list[SamplerSpec]:
    space = {"topology": CategoricalDistribution(TOPOLOGIES)}
    return [SamplerSpec("polynom-fit-smote", PolynomFitSMOTE, space, min_class_rows=2)]
