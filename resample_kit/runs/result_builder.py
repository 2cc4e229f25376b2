"""Building the `RunResult` of a finished search."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from resample_kit.data_checks.split_selection import DataCheckResult
from resample_kit.diagnostics import Diagnostic
from resample_kit.inspection.disclosure import list_per_value_columns
from resample_kit.metrics.bootstrap import Estimate
from resample_kit.model import Model
from resample_kit.model_selection.dataset import Dataset
from resample_kit.plugins.configured import format_sampler_source
from resample_kit.plugins.specs import NO_RESAMPLING
from resample_kit.results.run_result import (
    BestClassifier,
    BestSampler,
    ColumnImportance,
    DataFindings,
    DataSummary,
    Interval,
    MemberSummary,
    ResamplingGain,
    RunResult,
    SamplerEstimate,
    SamplerSummary,
    ScenarioEstimate,
    ScoreSummary,
    TrialCounts,
    TrialSummary,
)
from resample_kit.runs.fingerprint import RunSetup
from resample_kit.runs.rule_performance import add_positive_class_scores, add_rule_performance
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.search.candidate import Candidate
from resample_kit.search.sampler_search import SamplerSearch
from resample_kit.search.sampler_validation import SamplerValidation, validate_sampler_search
from resample_kit.search.study import Trial
from resample_kit.search.tuning_result import TuningResult
from resample_kit.search.verdict import Verdict


def build_result(
    tuning: TuningResult,
    *,
    dataset: Dataset,
    data_checks: DataCheckResult,
    setup: RunSetup,
    diagnostics: Sequence[Diagnostic],
) -> RunResult:
    sampler_search, model = tuning.sampler_search, tuning.final_fit.model
    best_trial, members = sampler_search.ranking[0], _summarize_members(tuning)
    validation = validate_sampler_search(sampler_search, setup.settings["seed"])
    resamples_internally = tuning.search_space.reference.spec.resolved_imbalance == "resampling"
    result = RunResult(
        format_version=setup.format_version,
        versions=setup.versions,
        score=ScoreSummary(
            metric=setup.settings["metric"],
            estimate=tuning.estimate.estimate,
            low=tuning.estimate.low,
            high=tuning.estimate.high,
            search_best=best_trial.score,
            method="nested" if tuning.is_nested else "cross-validated choice",
        ),
        # `add_rule_performance` computes these three.
        metrics={},
        per_class={},
        confusion=[],
        importances=_list_importances(model),
        findings=DataFindings(
            group=data_checks.group_column,
            time=data_checks.time_column,
            split=data_checks.split_reason.message if data_checks.split_reason else None,
            leaks=[leak.message for leak in data_checks.leaks],
            scenarios=_list_scenarios(tuning, data_checks),
        ),
        verdict=validation.verdict.format_summary(classifier_resamples=resamples_internally),
        gain=_summarize_gain(tuning, validation.verdict),
        sampler=_summarize_best_sampler(tuning, validation, setup),
        classifier=BestClassifier(
            best_trial.candidate.classifier, best_trial.candidate.classifier_params
        ),
        compared_on=sampler_search.reference.classifier,
        samplers={
            name: _summarize_sampler(name, sampler_search)
            for name in (NO_RESAMPLING, *tuning.search_space.samplers)
        },
        alternatives=_score_alternatives(sampler_search, validation),
        members=members,
        keeps_rows=tuning.final_fit.row_keeping_classifiers,
        per_value_columns=list_per_value_columns(model.ensemble),
        trials=_count_trials(tuning),
        data=_summarize_data(tuning, dataset, setup),
        notices=[diagnostic.message for diagnostic in diagnostics],
        fingerprint=setup.fingerprint,
    )
    result = add_positive_class_scores(result, model, tuning.targets, tuning.predictions)
    return add_rule_performance(result, model, tuning.targets, tuning.predictions)


def _list_scenarios(tuning: TuningResult, data_checks: DataCheckResult) -> list[ScenarioEstimate]:
    if data_checks.alternative is None or tuning.alternative_estimate is None:
        return []
    dependence = data_checks.alternative.dependence
    return [
        ScenarioEstimate(
            column=dependence.column,
            new_values=has_new_values,
            rows=dependence.describe_rows(has_new_values=has_new_values),
            estimate=estimate.estimate,
            low=estimate.low,
            high=estimate.high,
        )
        for has_new_values, estimate in (
            (dependence.expects_new_values, tuning.estimate),
            (not dependence.expects_new_values, tuning.alternative_estimate),
        )
    ]


def _list_importances(model: Model) -> list[ColumnImportance] | None:
    if (table := model.importances_) is None:
        return None
    rows = table.reset_index(names="column").to_dict("records")
    return [ColumnImportance.from_json(row) for row in rows]


def _to_interval(estimate: Estimate | None) -> Interval | None:
    return None if estimate is None else Interval(estimate.estimate, estimate.low, estimate.high)


def _summarize_gain(tuning: TuningResult, verdict: Verdict) -> ResamplingGain | None:
    if verdict.gain is None:
        return None
    return ResamplingGain(
        estimate=verdict.gain.estimate,
        low=verdict.gain.low,
        high=verdict.gain.high,
        over=verdict.classifier,
        helped=bool(verdict.helped),
        used=any(member.resamples for member in tuning.final_fit.members),
    )


def _score_alternatives(search: SamplerSearch, validation: SamplerValidation) -> dict[str, float]:
    scores = {}
    for trial in search.weighted_trials:
        if trial.is_complete:
            scores["class weights"] = trial.score
    if validation.threshold:
        scores["a moved threshold"] = validation.threshold.estimate
    return scores


def _summarize_best_sampler(
    tuning: TuningResult, validation: SamplerValidation, setup: RunSetup
) -> BestSampler:
    best_trial, seed = tuning.sampler_search.ranking[0], setup.settings["seed"]
    spec = tuning.search_space.samplers[best_trial.candidate.sampler].spec
    params = best_trial.candidate.sampler_params
    return BestSampler(
        name=spec.name,
        params=params,
        seed=seed,
        package=setup.packages.get(spec.name),
        trial=best_trial.number,
        score=best_trial.score,
        estimate=SamplerEstimate(
            **asdict(validation.tuned),
            smote=_to_interval(validation.smote),
            threshold=_to_interval(validation.threshold),
        ),
        drops_rows=best_trial.candidate.resamples and spec.resolved_kind != "over",
        selection_bias=validation.selection_bias,
        python=format_sampler_source(spec, params, seed, len(tuning.final_fit.model.classes)),
    )


def _summarize_sampler(name: str, search: SamplerSearch) -> SamplerSummary:
    trials = [trial for trial in search.trials if trial.candidate.sampler == name]
    failure_counts = Counter(
        trial.result.reason for trial in trials if trial.result.failed_component == name
    )
    default = next((trial for trial in trials if trial.is_default and trial.is_complete), None)
    return SamplerSummary(
        trials=len(trials),
        default=_summarize_trial(default),
        tuned=_summarize_trial(search.best_trials.get(name, default)),
        failures=dict(failure_counts.most_common()),
    )


def _summarize_trial(trial: Trial | None) -> TrialSummary | None:
    if trial is None:
        return None
    return TrialSummary(trial.number, trial.score, trial.candidate.sampler_params)


def _has_class_weights(member: Candidate) -> bool:
    params = member.classifier_params
    return any(key.endswith("class_weight") and value for key, value in params.items())


def _summarize_members(tuning: TuningResult) -> list[MemberSummary]:
    fractions = tuning.final_fit.model.ensemble.weights.fractions
    members = []
    for fraction, member in zip(fractions, tuning.final_fit.members, strict=True):
        imbalance = tuning.search_space.classifiers[member.classifier].spec.resolved_imbalance
        sampler_prefix = f"{member.sampler} + " if member.resamples else ""
        members.append(
            MemberSummary(
                weight=float(fraction),
                label=sampler_prefix + member.classifier,
                imbalance="weights" if _has_class_weights(member) else imbalance,
                sampler=member.sampler,
                sampler_params=member.sampler_params,
                classifier=member.classifier,
                classifier_params=member.classifier_params,
            )
        )
    return members


def _count_trials(tuning: TuningResult) -> TrialCounts:
    state_counts = Counter(trial.result.state for trial in tuning.trials)
    return TrialCounts(
        total=len(tuning.trials),
        complete=state_counts["complete"],
        pruned=state_counts["pruned"],
        inapplicable=state_counts["inapplicable"],
        repeat=state_counts["repeat"],
        stopped=tuning.stop_reason,
    )


def _summarize_data(tuning: TuningResult, dataset: Dataset, setup: RunSetup) -> DataSummary:
    sampler_folds = tuning.sampler_search.folds
    untested_count = setup.settings["folds"] - len(tuning.model_search.folds.splits)
    return DataSummary(
        target=setup.settings["target"],
        rows=int(dataset.population_counts.sum()),
        rows_searched=len(sampler_folds.dataset.y),
        rows_fitted=len(tuning.model_search.folds.dataset.y),
        classes=dict(
            zip(map(str, dataset.classes), dataset.population_counts.tolist(), strict=True)
        ),
        positive=setup.settings["positive"],
        parameters=sum(
            max(parser.category_count - 1, 1) if isinstance(parser, CategoricalParser) else 1
            for parser in dataset.schema.parsers
        ),
        columns=dataset.schema.column_types,
        weighted=dataset.sample_weight is not None,
        folds=setup.settings["folds"],
        folds_untested=0 if tuning.is_nested else untested_count,
        split=sampler_folds.description,
        seed=setup.settings["seed"],
    )
