"""The result of evaluating a candidate, and the error that makes it a failure."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from resample_kit.exceptions import format_exception
from resample_kit.search.candidate import Params

type TrialState = Literal["complete", "pruned", "inapplicable", "repeat"]


@dataclass(frozen=True)
class EvaluationResult:
    state: TrialState
    margins: np.ndarray | None = None  # of the folds' test rows, if complete
    teacher_margins: np.ndarray | None = None  # of the same rows, if the job asked for them
    score: float | None = None  # of the pooled test rows
    interim_scores: tuple[float, ...] = ()  # the cumulative smoothed score after each fold
    low_fidelity_score: float | None = None  # the smoothed score on the first fold
    early_stopping_params: Params = field(default_factory=dict)
    keeps_rows: bool = False  # whether the fitted classifier retains training rows
    reason: str = ""
    failed_component: str = ""  # the name of the sampler or classifier that failed
    is_transient: bool = False  # a later run may succeed, so the result is not cached
    seconds: float = 0.0
    resampling_seconds: float = 0.0
    timed_out: bool = False

    @property
    def intermediate_values(self) -> dict[int, float]:
        """The interim scores by number of evaluated folds. Step 0 is the low-fidelity score."""
        first_step = {} if self.low_fidelity_score is None else {0: self.low_fidelity_score}
        return first_step | dict(enumerate(self.interim_scores, start=1))


class ComponentError(Exception):
    """A sampler or a classifier raised an exception or returned an invalid result."""

    def __init__(self, component: str, error: BaseException) -> None:
        self.result = EvaluationResult(
            "inapplicable",
            failed_component=component,
            reason=format_exception(error),
            is_transient=isinstance(error, MemoryError | OSError),
        )
