"""Trial proposals: one Optuna study per sampler or classifier, and the allocation among them."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.trial import TrialState

from resample_kit.plugins.spaces import SearchSpace
from resample_kit.plugins.specs import Spec
from resample_kit.search.candidate import Params
from resample_kit.search.evaluation_result import EvaluationResult

# A search space is dropped after this many failures without a success.
MAX_FAILURES = 3
MAX_FALLBACK_FAILURES = 12  # applies once all search spaces have reached MAX_FAILURES
SLOW_SPEC_WEIGHT = 0.25  # the relative allocation of a spec that declares `max_rows`
MIN_UNDECLARED_FRACTION = 0.05  # of the trials, for the specs that declare no `share`


@dataclass(frozen=True)
class Proposal:
    name: str  # of the search space
    params: Params
    optuna_trial: optuna.Trial | None = None  # None for default parameters
    is_prunable: bool = False  # False for default parameters and a spec's starts

    @property
    def is_default(self) -> bool:
        return self.optuna_trial is None


class TrialScheduler[SpecT: Spec]:
    """Proposes trials as a function of only the seed and the recorded results.

    Each search space has its own TPE study, so one with low scores is still tuned.
    """

    def __init__(
        self,
        spaces: Mapping[str, SearchSpace[SpecT]],
        starts: Mapping[str, list[Params]],
        seed: int,
    ) -> None:
        self._starts = starts
        self._spaces = {name: space for name, space in spaces.items() if space.distributions}
        self._studies = {
            name: _create_study(np.random.SeedSequence([seed, index]), len(space.distributions))
            for index, (name, space) in enumerate(self._spaces.items())
        }
        for name, study in self._studies.items():
            for start in starts.get(name, ()):
                study.enqueue_trial(start, skip_if_exists=True)
        self._trial_counts: Counter[str] = Counter()
        self._failure_counts: Counter[str] = Counter()
        self._best_scores: dict[str, float] = {}

    def propose_trial(self) -> Proposal | None:
        """Return the next trial, or None if no search space is left."""
        if not (fractions := self._allocate_trials()):
            return None
        name = min(fractions, key=lambda name: (self._trial_counts[name] + 0.5) / fractions[name])
        self._trial_counts[name] += 1
        space = self._spaces[name]
        trial = self._studies[name].ask(space.distributions)
        sampled_params = {
            key: _round_value(value, space.distributions[key])
            for key, value in trial.params.items()
        }
        is_start = trial.params in self._starts.get(name, ())
        return Proposal(name, space.fixed_params | sampled_params, trial, is_prunable=not is_start)

    def record_result(
        self, proposal: Proposal, result: EvaluationResult, objective: float | None
    ) -> None:
        """Record a trial. `objective` is the value to maximize, or None if it is incomplete."""
        name, trial = proposal.name, proposal.optuna_trial
        if intermediate_values := result.intermediate_values:
            best_score = self._best_scores.get(name, -np.inf)
            self._best_scores[name] = max(best_score, objective or -np.inf)
        else:
            self._failure_counts[name] += MAX_FALLBACK_FAILURES if result.timed_out else 1
        if trial is None:
            return
        if objective is not None:
            self._studies[name].tell(trial, objective)
            return
        if intermediate_values:  # TPE ranks pruned trials by their last step, so failures are last
            last_step = max(intermediate_values)
            trial.report(intermediate_values[last_step], last_step)
        self._studies[name].tell(trial, state=TrialState.PRUNED)

    def _allocate_trials(self) -> dict[str, float]:
        """Return the fraction of the trials for each active search space.

        A spec gets its declared `share`. The remainder is divided in proportion to the number of
        parameters, divided by the square root of the current rank.
        """
        names = self._list_active(MAX_FAILURES) or self._list_active(MAX_FALLBACK_FAILURES)
        declared = {name: getattr(self._spaces[name].spec, "share", 0) for name in names}
        ranked_names = sorted(
            (name for name in names if not declared[name]),
            key=lambda name: -self._best_scores.get(name, -np.inf),
        )
        weights = {}
        for rank, name in enumerate(ranked_names, start=1):
            space = self._spaces[name]
            speed_weight = SLOW_SPEC_WEIGHT if space.spec.max_rows else 1
            weights[name] = len(space.distributions) / rank**0.5 * speed_weight
        remainder = max(1 - sum(declared.values()), MIN_UNDECLARED_FRACTION)
        return {
            name: declared[name] or remainder * weights[name] / sum(weights.values())
            for name in names
        }

    def _list_active(self, max_failures: int) -> list[str]:
        return [
            name
            for name in self._spaces
            if name in self._best_scores or self._failure_counts[name] < max_failures
        ]


def _create_study(seed: np.random.SeedSequence, parameter_count: int) -> optuna.Study:
    tpe_sampler = optuna.samplers.TPESampler(
        seed=int(seed.generate_state(1)[0]),
        n_startup_trials=min(2 + 2 * parameter_count, 10),
        multivariate=True,
        constant_liar=True,
    )
    return optuna.create_study(direction="maximize", sampler=tpe_sampler)


def _round_value(value: object, distribution: BaseDistribution) -> object:
    """Round a continuous value to three significant digits, unless its range is narrow.

    A search cannot resolve more digits, and users copy these values.
    """
    if not isinstance(distribution, FloatDistribution) or distribution.step:
        return value
    assert isinstance(value, int | float)
    rounded = float(f"{value:.3g}")
    is_wide_range = distribution.high - distribution.low > abs(value) / 10
    return rounded if is_wide_range and distribution.low <= rounded <= distribution.high else value


@contextmanager
def silence_optuna() -> Iterator[None]:
    """Suppress Optuna's log messages and experimental-feature warnings within the block."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
