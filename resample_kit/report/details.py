"""The content of report.json: the report data that is computed from the rows and the trials.

None of it depends on the decision rule, so the report can be rendered again without the table.
"""

from dataclasses import dataclass, field

from resample_kit.report.chart import Chart
from resample_kit.results.record import Record


@dataclass(frozen=True)
class TrialScore(Record):
    """A trial's score, with its 95% interval if that is inexpensive to compute."""

    trial: int
    estimate: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, kw_only=True)
class ParameterEffect(Record):
    """The difference in median first-fold score between a parameter's best and worst values."""

    parameter: str
    trial_count: int
    best_values: str
    worst_values: str
    score_difference: float
    is_significant: bool


@dataclass(frozen=True)
class BorderCounts(Record):
    """The number of rows to which GI-SMOTE assigns each of its labels."""

    k1: int
    row_count: int  # of the sample in which the neighbors were searched
    counts: dict[str, list[int]]  # noise, danger and safe, for each of the smallest classes


@dataclass(frozen=True)
class Panel(Record):
    """A scatter plot of one sampler's output."""

    chart: Chart
    caption: str


@dataclass(frozen=True, kw_only=True)
class SearchDetails(Record):
    trial_scores: list[TrialScore] = field(default_factory=list)
    history_charts: list[Chart] = field(default_factory=list)
    parameter_effects: list[ParameterEffect] = field(default_factory=list)
    sigma_chart: Chart | None = None
    border_counts: BorderCounts | None = None
    panels: list[Panel] = field(default_factory=list)
    html: str | None = None  # rendered details, for a run that did not store the fields above

    def get_trial_score(self, trial_number: int) -> TrialScore:
        return next(score for score in self.trial_scores if score.trial == trial_number)
