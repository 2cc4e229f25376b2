"""A sequence of trials that is independent of the number of workers and of their timing."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter

import numpy as np

from resample_kit.plugins.spaces import SearchSpace
from resample_kit.plugins.specs import Spec
from resample_kit.search.candidate import Candidate, Params
from resample_kit.search.evaluation_job import EvaluationJob
from resample_kit.search.evaluation_result import EvaluationResult
from resample_kit.search.job_scheduler import JobScheduler
from resample_kit.search.pruning import Pruner
from resample_kit.search.trial_scheduler import Proposal, TrialScheduler


@dataclass(frozen=True)
class Trial:
    number: int
    job: EvaluationJob
    is_default: bool
    result: EvaluationResult

    @property
    def candidate(self) -> Candidate:
        return self.job.candidate

    @property
    def is_complete(self) -> bool:
        return self.result.state == "complete"

    @property
    def score(self) -> float:
        return -np.inf if self.result.score is None else self.result.score

    @property
    def margins(self) -> np.ndarray:
        assert self.result.margins is not None
        return self.result.margins


@dataclass(frozen=True)
class _PendingTrial:
    number: int
    proposal: Proposal
    job: EvaluationJob
    duplicate_of: int | None  # the number of an earlier trial with the same candidate


@dataclass(kw_only=True)
class Study[SpecT: Spec]:
    """Trial `n` is proposed from the results up to trial `n - in_flight`, even if more are ready.

    The seed therefore determines the sequence. Resuming replays it with cached results.
    """

    spaces: Mapping[str, SearchSpace[SpecT]]
    create_job: Callable[[Proposal], EvaluationJob]
    default_proposals: list[Proposal]  # these run first, and are never pruned
    # By search space: its first proposals, which are never pruned either.
    starts: Mapping[str, list[Params]] = field(default_factory=dict)
    promotion_fractions: Mapping[str, float]  # by search space
    compute_objective: Callable[[EvaluationResult], float | None] = attrgetter("score")
    in_flight: int
    seed: int

    trials: list[Trial] = field(default_factory=list, init=False)
    _pending: deque[_PendingTrial] = field(default_factory=deque, init=False)

    def run(
        self, scheduler: JobScheduler, n_trials: int, on_trial: Callable[[Trial], None]
    ) -> None:
        """Run `n_trials`. If `scheduler` stops early, `trials` holds those that finished."""
        trial_scheduler = TrialScheduler(self.spaces, self.starts, self.seed)
        pruner = Pruner(len(self.create_job(self.default_proposals[0]).folds))
        jobs: list[EvaluationJob] = []

        def finish_oldest_trial() -> None:
            pending = self._pending[0]
            result = scheduler.wait_for_result(pending.job)
            trial = self._record_trial(self._pending.popleft(), result)
            objective = self.compute_objective(result) if result.state == "complete" else None
            trial_scheduler.record_result(pending.proposal, result, objective)
            if pending.duplicate_of is None:
                pruner.record_trial(pending.proposal.name, result.intermediate_values)
            on_trial(trial)

        try:
            for number in range(max(n_trials, len(self.default_proposals))):
                if len(self._pending) >= self.in_flight:
                    finish_oldest_trial()
                if number < len(self.default_proposals):
                    proposal = self.default_proposals[number]
                elif next_proposal := trial_scheduler.propose_trial():
                    proposal = next_proposal
                else:
                    break
                job = self.create_job(proposal)
                duplicate_of = _find_candidate_index(jobs, job.candidate)
                if duplicate_of is not None:
                    job = jobs[duplicate_of]
                elif proposal.is_prunable:
                    fraction = self.promotion_fractions[proposal.name]
                    while fraction < 1 and self._has_pending_default(proposal.name):
                        finish_oldest_trial()  # the first pruning thresholds need its scores
                    thresholds = pruner.compute_thresholds(proposal.name, fraction)
                    job = replace(job, pruning_thresholds=thresholds)
                jobs.append(job)
                scheduler.submit_job(job)
                self._pending.append(_PendingTrial(number, proposal, job, duplicate_of))
            while self._pending:
                finish_oldest_trial()
        finally:
            for pending in self._pending:
                if result := scheduler.get_finished_result(pending.job):
                    self._record_trial(pending, result)

    def _has_pending_default(self, name: str) -> bool:
        proposals = (pending.proposal for pending in self._pending)
        return any(proposal.name == name and proposal.is_default for proposal in proposals)

    def _record_trial(self, pending: _PendingTrial, result: EvaluationResult) -> Trial:
        if pending.duplicate_of is not None:
            result = EvaluationResult("repeat", reason=f"Same as trial {pending.duplicate_of}")
        trial = Trial(pending.number, pending.job, pending.proposal.is_default, result)
        self.trials.append(trial)
        return trial


def _find_candidate_index(jobs: list[EvaluationJob], candidate: Candidate) -> int | None:
    return next((index for index, job in enumerate(jobs) if job.candidate == candidate), None)
