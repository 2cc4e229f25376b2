"""Optional tuning of the classifiers' parameters, by AUC and without a sampler."""

from collections.abc import Callable
from dataclasses import dataclass, field

from resample_kit.plugins.specs import NO_RESAMPLING, DataShape
from resample_kit.search.candidate import Candidate, drop_duplicates
from resample_kit.search.config import ResolvedSearchSpace
from resample_kit.search.evaluation_job import CLASSIFIER_OBJECTIVE, EvaluationJob
from resample_kit.search.job_scheduler import JobScheduler
from resample_kit.search.pruning import compute_promotion_fraction
from resample_kit.search.study import Study, Trial
from resample_kit.search.trial_scheduler import Proposal


@dataclass
class ClassifierSearch:
    """Runs before the sampler search, so that samplers are tuned for the tuned classifier."""

    search_space: ResolvedSearchSpace
    stage: str
    n_folds: int
    shape: DataShape
    trials: list[Trial] = field(default_factory=list)

    def run(
        self,
        scheduler: JobScheduler,
        *,
        n_trials: int,
        in_flight: int,
        seed: int,
        progress: Callable[[int, int], None],
    ) -> None:
        search_space, shape = self.search_space, self.shape
        spaces = {
            name: space
            for name, space in search_space.all_classifiers.items()
            if space.distributions
        }
        if not spaces:
            return
        candidates = drop_duplicates([search_space.default_candidate, *search_space.portfolio])
        default_proposals = [
            Proposal(candidate.classifier, candidate.classifier_params)
            for candidate in candidates
            if candidate.classifier in spaces
        ]
        study = Study(
            spaces=spaces,
            create_job=self._create_job,
            default_proposals=default_proposals,
            promotion_fractions={
                name: compute_promotion_fraction(space.spec.cost, shape.n_rows, shape.n_features)
                for name, space in spaces.items()
            },
            in_flight=in_flight,
            seed=seed,
        )
        self.trials, trial_count = study.trials, max(n_trials, len(default_proposals))
        study.run(scheduler, trial_count, lambda trial: progress(trial.number + 1, trial_count))

    @property
    def best_reference(self) -> Candidate:
        """The reference classifier with its best parameters."""
        reference_trials = [
            trial
            for trial in self.trials
            if trial.is_complete and trial.candidate.classifier == self.search_space.reference.name
        ]
        if not reference_trials:
            return self.search_space.default_candidate
        return max(reference_trials, key=lambda trial: trial.score).candidate

    def _create_job(self, proposal: Proposal) -> EvaluationJob:
        candidate = Candidate(NO_RESAMPLING, {}, proposal.name, proposal.params)
        fold_indices = tuple(range(self.n_folds))
        return EvaluationJob(self.stage, candidate, fold_indices, CLASSIFIER_OBJECTIVE)
