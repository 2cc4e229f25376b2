"""The result of a tuning run."""

from dataclasses import dataclass

from resample_kit.diagnostics import Diagnostic
from resample_kit.metrics.bootstrap import Estimate
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import Metric
from resample_kit.search.config import ResolvedSearchSpace
from resample_kit.search.final_fit import FinalFit
from resample_kit.search.job_scheduler import StopReason
from resample_kit.search.model_search import ModelSearch
from resample_kit.search.sampler_search import SamplerSearch
from resample_kit.search.study import Trial


@dataclass(frozen=True, kw_only=True)
class TuningResult:
    search_space: ResolvedSearchSpace
    metric: Metric
    sampler_search: SamplerSearch
    classifier_trials: list[Trial]
    model_search: ModelSearch
    final_fit: FinalFit
    targets: OutOfFoldTargets
    predictions: Predictions
    estimate: Estimate  # the score of `predictions` on `targets`
    stop_reason: StopReason | None
    diagnostics: list[Diagnostic]
    is_nested: bool = False
    alternative_estimate: Estimate | None = None  # for the data checks' alternative scenario

    @property
    def trials(self) -> list[Trial]:
        return [*self.sampler_search.trials, *self.classifier_trials]
