"""`DistillationSampler`: model compression (Buciluǎ et al., 2006) as a sampler."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.utils import check_random_state

from resample_kit.distillation.synthesis import draw_scored_rows, make_boundary_pairs
from resample_kit.distillation.teacher import Teacher, fit_teacher
from resample_kit.metrics.scoring import resolve_metric
from resample_kit.resampling.column_info import ColumnInfo
from resample_kit.samplers.base import NO_PARENT, LineageSampler
from resample_kit.thresholds.rule import fit_decision_rule
from resample_kit.utils.pickling import pickle_with_code

MIN_CLASS_ROWS = 2  # one to train on and one to calibrate on


class DistillationSampler(LineageSampler):
    """Replace the rows by synthetic ones that a strong teacher has labelled.

    A classifier that is fitted on the output learns the teacher's decision boundary at its own
    default threshold. The labels are the teacher's decisions and not observations, so the output
    is training data only, and the classifier's probabilities are not calibrated.

    Parameters
    ----------
    n_samples : int, default=4000
        The number of synthetic rows, or with `boundary_pairs` the maximum.
    spread : float, default=0.5
        How far the rows scatter, in multiples of the difference between two neighbors.
    boundary_pairs : bool, default=False
        Whether to place the rows in pairs that mirror each other across the decision boundary.
        It suits nearest-neighbor classifiers.
    offset : float, default=0.0
        Added to the teacher's log-odds of every class but the largest.
    scoring : str, default="g-mean"
        The metric that the teacher's threshold maximizes: a built-in one or a scorer's name.
    positive_index : int, optional
        The index of the metric's positive class among the sorted labels. By default the smallest
        class.
    teacher : scikit-learn classifier, optional
        Cloned, fitted on three inner folds and calibrated. By default an ensemble of kernel
        machines, random trees and gradient boosting.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    parents_ : ndarray of shape (n_output_rows, 2)
        The two input rows near which each output row was drawn. They may be of any class. A class
        that the teacher never predicts keeps one input row, with the parents `(index, -1)`.
    donor_indices_ : ndarray of shape (n_output_rows,)
        The input row from which each output row takes what cannot be interpolated.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.75], random_state=0)
    >>> DistillationSampler(1000, random_state=0).fit_resample(X, y)[0].shape
    (1000, 20)
    """

    _sampling_type = "bypass"
    sampling_strategy = "auto"
    _parameter_constraints: ClassVar[dict[str, list[str]]] = {"random_state": ["random_state"]}

    def __init__(
        self,
        n_samples: int = 4000,
        *,
        spread: float = 0.5,
        boundary_pairs: bool = False,
        offset: float = 0.0,
        scoring: str = "g-mean",
        positive_index: int | None = None,
        teacher: Any = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_samples = n_samples
        self.spread = spread
        self.boundary_pairs = boundary_pairs
        self.offset = offset
        self.scoring = scoring
        self.positive_index = positive_index
        self.teacher = teacher
        self.random_state = random_state

    def fit_resample(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: ArrayLike | None = None,
        columns: ColumnInfo | None = None,
    ) -> tuple[Any, Any]:
        """Fit the teacher, and return synthetic rows with its labels.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
            Numeric rows. For other column types, wrap the sampler in `TableSampler`.
        y : array-like of shape (n_rows,)
            Class labels.
        sample_weight : array-like of shape (n_rows,), optional
            Row weights for the teacher.
        columns : ColumnInfo, optional
            The column types. `TableSampler` and the search provide it.

        Returns
        -------
        X_resampled : same type as `X`, of shape (n_output_rows, n_features)
        y_resampled : same type as `y`, of shape (n_output_rows,)
        """
        return super().fit_resample(X, y, sample_weight=sample_weight, columns=columns)

    def _check_parameters(self) -> None:
        is_count = isinstance(self.n_samples, Integral) and self.n_samples >= 10
        self._require_parameter("n_samples", is_count, "an integer of at least 10")
        is_spread = isinstance(self.spread, Real) and 0 <= self.spread < math.inf
        self._require_parameter("spread", is_spread, "finite and not negative")
        is_finite = isinstance(self.offset, Real) and math.isfinite(self.offset)
        self._require_parameter("offset", is_finite, "finite")
        is_classifier = self.teacher is None or hasattr(self.teacher, "predict")
        self._require_parameter("teacher", is_classifier, "None or a scikit-learn classifier")

    def _resolve_strategy(self, y: np.ndarray) -> dict[Any, int]:
        return {}  # the teacher decides the class sizes

    def _resample_dense(
        self,
        X: np.ndarray,
        y: np.ndarray,
        sample_weight: ArrayLike | None = None,
        columns: ColumnInfo | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        if len(classes) < 2 or counts.min() < MIN_CLASS_ROWS:
            raise ValueError(
                f"DistillationSampler needs more than 1 class, with {MIN_CLASS_ROWS} rows each; "
                f"got the class sizes {counts.tolist()}."
            )
        values, seed = np.ascontiguousarray(X, dtype=float), self._resolve_seed()
        columns = columns or ColumnInfo(X.shape[1], integer_indices=(*self._integer_columns,))
        pickled = None if self.teacher is None else pickle_with_code(self.teacher)
        teacher = fit_teacher(values, codes, _check_weights(sample_weight, codes), seed, pickled)
        class_bias = self._compute_class_bias(teacher, counts)

        rows = draw_scored_rows(
            values, codes, teacher, columns, row_count=self.n_samples, spread=self.spread, seed=seed
        )
        if self.boundary_pairs:
            rows = make_boundary_pairs(
                values, teacher, columns, rows, class_bias=class_bias, pair_count=len(rows.X) // 2
            )
        labels = (rows.log_probabilities + class_bias).argmax(axis=0)

        # A classifier must see every class, so one that is never predicted keeps an input row.
        first_rows = np.unique(codes, return_index=True)[1]
        kept = np.sort(first_rows[np.bincount(labels, minlength=len(classes)) == 0])
        kept_parents = np.column_stack([kept, np.full(len(kept), NO_PARENT)])
        self.parents_ = np.vstack([kept_parents, rows.parents])
        self.donor_indices_ = self.parents_[:, 0]
        return np.vstack([X[kept], rows.X.astype(X.dtype)]), classes[np.append(codes[kept], labels)]

    def _resolve_seed(self) -> int:
        """An integer is used as it is, so that the search's teacher is found in the fold cache."""
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _compute_class_bias(self, teacher: Teacher, counts: np.ndarray) -> np.ndarray:
        """Return what to add to the teacher's log-probabilities so that the argmax is its rule."""
        positive = self.positive_index
        if positive is None:
            positive = len(counts) - 1 - int(counts[::-1].argmin())
        self._require_parameter("positive_index", positive in range(len(counts)), "a class index")
        metric = resolve_metric(self.scoring, np.arange(len(counts)), positive)
        rule = fit_decision_rule(metric, teacher.targets, teacher.out_of_fold_log_probabilities)
        if rule.threshold is None:
            class_bias = np.log(rule.class_weights)
        else:
            class_bias = np.zeros((len(counts), 1))
            class_bias[positive] = -logit(np.clip(rule.threshold, 1e-9, 1 - 1e-9))
        class_bias[counts.argmax()] -= self.offset
        return class_bias


def _check_weights(sample_weight: ArrayLike | None, codes: np.ndarray) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=float)
    is_valid = weights.shape == codes.shape and np.isfinite(weights).all() and weights.min() >= 0
    if not is_valid or not np.bincount(codes, weights).all():
        raise ValueError(
            "sample_weight must have one finite, non-negative number per row, and a positive sum "
            "in every class."
        )
    return weights
