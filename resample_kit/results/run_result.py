"""`RunResult` and its sections.

A field's key in result.json is its name, unless its metadata has a "key".
A field has a default if an upgraded run may lack it, because it was not measured at the time.
"""

from dataclasses import dataclass, field

from resample_kit.results.record import JSONObject, Record


@dataclass(frozen=True)
class Interval(Record):
    """A point estimate with its 95% confidence interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class ScoreSummary(Record):
    """The model's expected score on new data."""

    metric: str
    estimate: float
    low: float
    high: float
    search_best: float  # the best trial's score, which includes selection bias
    method: str  # "nested" or "cross-validated choice"

    @property
    def is_nested(self) -> bool:
        return self.method == "nested"


@dataclass(frozen=True)
class CountsPer1000(Record):
    predicted_positives: float = field(metadata={"key": "flagged"})
    true_positives: float = field(metadata={"key": "right"})
    false_negatives: float = field(metadata={"key": "missed"})


@dataclass(frozen=True)
class OperatingPointSummary(Record):
    """A decision rule and its expected performance on the positive class."""

    rule: JSONObject  # the keyword arguments of `Model.with_rule`
    reached: bool
    threshold: float | None
    recall: Interval
    precision: Interval
    flag_rate: Interval
    per_1000: CountsPer1000
    specificity: Interval | None = None
    npv: Interval | None = None  # the negative predictive value


@dataclass(frozen=True)
class CostTotals(Record):
    """The stored form of a `CostSummary` of the out-of-fold rows."""

    total: float
    low: float | None
    high: float | None
    flag_none: float
    flag_all: float
    rows: float


@dataclass(frozen=True)
class ClassScores(Record):
    recall: float
    precision: float


@dataclass(frozen=True)
class WeakSubgroup(Record):
    """The rows with `value` in `column`, on which `measure` is significantly below `overall`."""

    column: str
    value: str
    rows: int
    measure: str
    estimate: float
    low: float
    high: float
    overall: float


@dataclass(frozen=True)
class PeriodScores(Record):
    """One test fold of a split by time. A score is None if the fold lacks a class that it needs."""

    fold: int
    rows: int
    base_rate: float | None = field(metadata={"key": "base-rate"})
    flag_rate: float | None = field(metadata={"key": "flag-rate"})
    recall: float | None
    precision: float | None
    score: float | None


@dataclass(frozen=True)
class ColumnImportance(Record):
    column: str
    importance: float
    low: float
    high: float


@dataclass(frozen=True)
class ScenarioEstimate(Record):
    """The expected score on rows with known values of `column`, or with new values."""

    column: str
    new_values: bool
    rows: str  # a description of those rows
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class DataFindings(Record):
    """The results of the data checks that qualify the estimate."""

    group: str | None = None  # the name of the group column, whether given or detected
    time: str | None = None  # likewise for the time column
    split: str | None = None  # why a conservative split was selected, and how to override it
    leaks: list[str] = field(default_factory=list)  # one message per column
    # The scenario of `score`, then the alternative one. Empty unless the model serves both.
    scenarios: list[ScenarioEstimate] = field(default_factory=list)


@dataclass(frozen=True)
class ResamplingGain(Record):
    """The score of the classifier `over` with the tuned sampler, minus its score without one."""

    estimate: float
    low: float
    high: float
    over: str
    helped: bool
    used: bool | None = None  # whether a member of the model has a sampler


@dataclass(frozen=True)
class SamplerEstimate(Interval):
    """The classifier's expected score on new data with the tuned sampler.

    Attributes
    ----------
    estimate, low, high : float
        The point estimate and its 95% interval. They account for the selection of the sampler.
    smote : Interval or None
        The same with SMOTE's default parameters. None if SMOTE failed.
    threshold : Interval or None
        The same with no sampler and a moved threshold. None for a metric without a threshold.
    """

    smote: Interval | None
    threshold: Interval | None


@dataclass(frozen=True)
class BestSampler(Record):
    name: str
    params: JSONObject
    seed: int
    package: str | None  # None if the sampler is not registered by a package
    trial: int
    score: float
    estimate: SamplerEstimate | None = None
    drops_rows: bool = False  # whether its output may lack input rows
    selection_bias: float | None = field(default=None, metadata={"key": "luck"})
    python: list[str] | None = None  # an import statement and a constructor call


@dataclass(frozen=True)
class BestClassifier(Record):
    name: str
    params: JSONObject


@dataclass(frozen=True)
class TrialSummary(Record):
    trial: int
    score: float
    sampler_params: JSONObject


@dataclass(frozen=True)
class SamplerSummary(Record):
    """A sampler's default trial and its best trial, which may be the same."""

    trials: int
    default: TrialSummary | None
    tuned: TrialSummary | None
    failures: dict[str, int]  # the number of trials by error message, most frequent first


@dataclass(frozen=True, kw_only=True)
class MemberSummary(Record):
    """One member of the model's ensemble."""

    weight: float = field(metadata={"key": "share"})
    label: str
    imbalance: str | None = None  # "weights" or "resampling", if the classifier applies either
    sampler: str
    sampler_params: JSONObject
    classifier: str
    classifier_params: JSONObject


@dataclass(frozen=True)
class TrialCounts(Record):
    total: int
    complete: int
    pruned: int
    inapplicable: int
    repeat: int
    stopped: str | None  # "timeout" or "interrupt"; None if the search completed


@dataclass(frozen=True, kw_only=True)
class DataSummary(Record):
    target: str | None
    rows: int
    rows_searched: int
    rows_fitted: int
    classes: dict[str, int]  # the number of rows by label
    positive: str
    positive_classes: list[str] | None = None  # `positive`, or all but the majority class
    parameters: int | None = None  # of a regression on the features
    columns: dict[str, str]  # the column type by column name
    weighted: bool = False
    folds: int
    folds_untested: int = 0  # of a large table, those that the estimate does not use
    split: str
    seed: int


@dataclass(frozen=True, kw_only=True)
class RunResult(Record):
    """The content of result.json. Use `dataclasses.replace` to derive a changed result."""

    format_version: int
    versions: dict[str, str | None]
    score: ScoreSummary
    threshold: float | None = None
    rule: JSONObject | None = None  # that of `operating_point`, which may be unknown
    operating_point: OperatingPointSummary | None = None
    cost: CostTotals | None = None
    rule_notices: list[str] = field(default_factory=list)
    metrics: dict[str, float]
    per_class: dict[str, ClassScores]
    confusion: list[list[int]]
    weak_subgroups: list[WeakSubgroup] | None = None
    periods: list[PeriodScores] = field(default_factory=list)
    probabilities: dict[str, Interval | None] = field(default_factory=dict)
    operating_points: list[OperatingPointSummary] = field(default_factory=list)
    importances: list[ColumnImportance] | None = None
    findings: DataFindings = field(default_factory=DataFindings)
    verdict: str
    gain: ResamplingGain | None
    sampler: BestSampler
    classifier: BestClassifier
    compared_on: str  # the classifier that the samplers were evaluated with
    samplers: dict[str, SamplerSummary]
    alternatives: dict[str, float]  # that classifier's score by each method without a sampler
    members: list[MemberSummary] = field(metadata={"key": "model"})
    keeps_rows: list[str] = field(default_factory=list)  # classifiers that retain training rows
    # The columns for which the model stores a statistic per value, or per term of a text.
    per_value_columns: list[str] = field(default_factory=list)
    trials: TrialCounts
    data: DataSummary
    notices: list[str]
    fingerprint: str | None = None
    model_bytes: int | None = None  # the size of model.joblib, once it has been exported
