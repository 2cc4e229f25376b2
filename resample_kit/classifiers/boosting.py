"""Gradient-boosted trees, by LightGBM."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.stats import entropy

from resample_kit.classifiers.base import Learner, balance_weights, undersample_majority
from resample_kit.exceptions import InputError, format_exception

if TYPE_CHECKING:
    from lightgbm import Booster

MIN_VALIDATION_MINORITY_ROWS = 30  # with fewer, early stopping is disabled
EARLY_STOPPING_ROUNDS = 15
MIN_RELATIVE_IMPROVEMENT = 5e-4  # over those rounds, as a fraction of a constant model's loss
MAX_ROUNDS = 500  # with early stopping
DEFAULT_ROUNDS = 100  # without it


def import_lightgbm() -> ModuleType:
    """Return the lightgbm module, or raise InputError if its shared library cannot be loaded."""
    try:
        return import_module("lightgbm")
    except OSError as error:
        if sys.platform == "darwin":
            remedy = "brew install libomp"
        elif sys.platform == "win32":
            remedy = "winget install Microsoft.VCRedist.2015+.x64"
        else:
            remedy = "apt-get install libgomp1 (Debian, Ubuntu) or dnf install libgomp (Fedora)"
        raise InputError(
            f"LightGBM cannot load its shared library ({format_exception(error)}). "
            f"It requires the OpenMP runtime. Install that with: {remedy}"
        ) from error


def parse_booster(model_text: str) -> Booster:
    """Return the booster that `model_text`, in LightGBM's text format, describes."""
    lightgbm = import_lightgbm()
    try:
        return lightgbm.Booster(model_str=model_text)
    except lightgbm.basic.LightGBMError as error:
        raise ValueError(f"invalid LightGBM model: {error}") from error


class BoostedTrees(Learner):
    """LightGBM. If `rounds` is None, it stops early on the rows that `validation` selects.

    It replaces scikit-learn's gradient boosting because it is faster: see docs/benchmarks.md.
    """

    def __init__(
        self,
        leaves: int = 31,
        learning_rate: float = 0.1,
        rounds: int | None = None,
        min_leaf: int = 20,
        max_features: float = 0.4,
        l2: float = 10.0,
        random_cuts: bool = False,
        majority: float | None = 5,
        balance: float = 0.0,
        categorical_features: list[int] | None = None,
        random_state: int | None = None,
        max_bins: int = 255,
    ) -> None:
        self.leaves = leaves
        self.learning_rate = learning_rate
        self.rounds = rounds
        self.min_leaf = min_leaf
        self.max_features = max_features
        self.l2 = l2
        self.random_cuts = random_cuts
        self.majority = majority
        self.balance = balance
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.max_bins = max_bins

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        sample_weight: np.ndarray | None = None,
        validation: np.ndarray | None = None,
        monotone_directions: np.ndarray | None = None,
    ) -> Self:
        lightgbm = import_lightgbm()
        self.classes_ = np.unique(y)
        indices, self.score_offset_ = undersample_majority(y, self.majority, self.random_state)
        X, y = X[indices], y[indices]
        sample_weight = None if sample_weight is None else sample_weight[indices]
        weights = balance_weights(y, sample_weight, self.balance)
        is_validation = np.zeros(len(y), dtype=bool) if validation is None else validation[indices]
        is_minority = y != np.bincount(y).argmax()
        minority_count = np.count_nonzero(is_minority & is_validation)
        stops_early = not self.rounds and minority_count >= MIN_VALIDATION_MINORITY_ROWS

        train_rows = ~is_validation if stops_early else slice(None)
        train_set = lightgbm.Dataset(
            X[train_rows],
            y[train_rows],
            weight=weights[train_rows],
            categorical_feature=self.categorical_features or [],
        )
        params = self._get_lightgbm_params()
        if monotone_directions is not None:  # of shape (1, columns)
            params["monotone_constraints"] = monotone_directions.ravel().tolist()
        if not stops_early:
            self.booster_ = lightgbm.train(params, train_set, self.rounds or DEFAULT_ROUNDS)
            self.settled_ = {}
            return self
        validation_set = train_set.create_valid(
            X[is_validation], y[is_validation], weights[is_validation]
        )
        min_delta = MIN_RELATIVE_IMPROVEMENT * entropy(np.bincount(y, weights))
        self.booster_ = lightgbm.train(
            params,
            train_set,
            MAX_ROUNDS,
            valid_sets=[validation_set],
            callbacks=[
                lightgbm.early_stopping(EARLY_STOPPING_ROUNDS, verbose=False, min_delta=min_delta)
            ],
        )
        # The final fit has 25% more rows, so it tolerates a few more rounds.
        self.settled_ = {"rounds": int(1.15 * self.booster_.best_iteration) + 5}
        return self

    def _get_lightgbm_params(self) -> dict[str, object]:
        is_multiclass = len(self.classes_) > 2
        return {
            "objective": "multiclass" if is_multiclass else "binary",
            "num_class": len(self.classes_) if is_multiclass else 1,
            "num_leaves": self.leaves,
            "learning_rate": self.learning_rate,
            "min_data_in_leaf": self.min_leaf,
            "feature_fraction": self.max_features,
            "lambda_l2": self.l2,
            "extra_trees": self.random_cuts,
            "max_bin": self.max_bins,
            "bin_construct_sample_cnt": 20_000,
            "seed": self.random_state or 0,
            # By default LightGBM chooses the layout by timing both, which is not reproducible.
            "force_col_wise": True,
            "num_threads": 1,
            "verbose": -1,
        }

    def _compute_scores(self, X: np.ndarray) -> np.ndarray:
        return self.booster_.predict(X, raw_score=True, num_threads=1) + self.score_offset_
