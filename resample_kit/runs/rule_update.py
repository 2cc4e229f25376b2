"""Changing the decision rule of a run's model, and updating its result and report."""

import json
from collections.abc import Callable, Hashable, Mapping
from copy import copy
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from resample_kit.diagnostics import Diagnostic, format_option
from resample_kit.exceptions import InputError
from resample_kit.metrics.bootstrap import Bootstrap
from resample_kit.metrics.out_of_fold import OutOfFoldPredictions
from resample_kit.metrics.scoring import DECISION_METRICS, RankingMetric
from resample_kit.model import Model
from resample_kit.model_selection.dataset import Dataset
from resample_kit.report.decision_summary import format_rule_options
from resample_kit.report.details import SearchDetails
from resample_kit.results.run_result import RunResult
from resample_kit.runs import layout
from resample_kit.runs.exports import export_model
from resample_kit.runs.loading import Export
from resample_kit.runs.locking import lock_run_directory
from resample_kit.runs.rule_performance import add_positive_class_scores, add_rule_performance
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.thresholds.costs import UNVALIDATED_COSTS_MESSAGE
from resample_kit.thresholds.objective import ThresholdObjective
from resample_kit.thresholds.positive_classes import ANY_MINORITY
from resample_kit.thresholds.validation_sample import subsample_out_of_fold

UNVALIDATED_RULE_NOTICE = (
    "This model has no out-of-fold predictions, so the performance of its new threshold is not "
    "known: the stored scores are those of its original rule. Evaluate it on labeled rows, or "
    "tune again."
)


@dataclass(frozen=True)
class TrainingRows:
    """What validating a rule with cost columns requires. It exists only during a search."""

    dataset: Dataset
    out_of_fold: OutOfFoldPredictions  # all test rows, of which a model stores a sample

    def take_test_rows(self) -> ParsedTable:
        row_indices = pd.Index(self.dataset.row_indices)
        return self.dataset.table.take(row_indices.get_indexer(self.out_of_fold.targets.row_index))


def apply_objective(
    model: Model,
    result: RunResult,
    objective: ThresholdObjective | None,
    *,
    positive: Hashable = None,
    training_rows: TrainingRows | None = None,
) -> tuple[Model, RunResult]:
    """Return `model.with_objective`, and `result` updated for its rule."""
    table, previous_mask = None, model.rule.positive_mask
    if training_rows and objective and objective.cost_columns:
        model, table = copy(model), training_rows.take_test_rows()
        model.out_of_fold = training_rows.out_of_fold
    model = model.with_objective(objective, positive=positive, out_of_fold_table=table)
    assert model.rule.objective is not None
    result = replace(result, threshold=model.threshold_, rule=model.rule.objective.to_rule())
    if model.out_of_fold is None:
        return model, replace(result, rule_notices=[UNVALIDATED_RULE_NOTICE])
    targets, predictions = model.out_of_fold.targets, model.out_of_fold.predictions
    if table is not None:
        model.out_of_fold = subsample_out_of_fold(targets, predictions, model.rule.positive_class)

    has_same_positives = np.array_equal(previous_mask, model.rule.positive_mask)
    is_ranking_metric = isinstance(model.metric, RankingMetric)
    if not has_same_positives if is_ranking_metric else model.rule.is_validated:
        estimate = Bootstrap(targets, model.metric, result.data.seed).estimate_cv_score(predictions)
        # The rows of an alternative scenario are not stored, so its estimate cannot follow.
        findings = replace(result.findings, scenarios=[])
        result = replace(result, score=replace(result.score, **asdict(estimate)), findings=findings)
    if not has_same_positives:
        result = add_positive_class_scores(result, model, targets, predictions)
    if not model.rule.is_validated:
        notice = f"{UNVALIDATED_COSTS_MESSAGE} The stored scores are those of the previous rule."
        return model, replace(result, operating_point=None, cost=None, rule_notices=[notice])
    # No rule changes a ranking, and these scores used all rows, of which a model stores a sample.
    ranking_scores = {name: result.metrics[name] for name in DECISION_METRICS if has_same_positives}
    result = add_rule_performance(result, model, targets, predictions, table)
    notices = [] if table is None else model.rule.diagnose_costs(table, model.schema)
    return model, replace(
        result,
        metrics=result.metrics | ranking_scores,
        rule_notices=[*result.rule_notices, *map(str, notices)],
    )


def apply_search_rule(
    model: Model,
    result: RunResult,
    *,
    rule: Mapping[str, object] | None,
    has_explicit_positive: bool,
    previous_result: RunResult | None,
    training_rows: TrainingRows,
) -> tuple[Model, RunResult, list[Diagnostic]]:
    """Apply a search's `rule`. What the call leaves unspecified comes from `previous_result`."""
    diagnostics: list[Diagnostic] = []
    if previous_result and not has_explicit_positive:
        model, result, diagnostics = _restore_previous_positive(model, result, previous_result)
    if rule is not None:
        objective = ThresholdObjective.from_rule(rule)
        model, result = apply_objective(model, result, objective, training_rows=training_rows)
    elif previous_result:
        model, result, kept = _restore_previous_rule(model, result, previous_result, training_rows)
        diagnostics += kept
    return model, result, diagnostics


def _restore_previous_rule(
    model: Model,
    result: RunResult,
    previous_result: RunResult,
    training_rows: TrainingRows,
) -> tuple[Model, RunResult, list[Diagnostic]]:
    """Apply the rule of `previous_result`, so that resuming a search does not undo `decide`."""
    if not result.rule or not previous_result.rule or previous_result.rule == result.rule:
        return model, result, []
    default_rule = result.rule
    try:
        objective = ThresholdObjective.from_rule(previous_result.rule)
        model, result = apply_objective(model, result, objective, training_rows=training_rows)
    except InputError:  # the rule is a user's scorer, of which only the name is stored
        return model, result, []
    remedy = format_option(
        f"run `decide` with {format_rule_options(default_rule)}", f"pass rule={default_rule}"
    )
    message = f"The run keeps its earlier rule, {objective}. For the default rule, {remedy}."
    return model, result, [Diagnostic("previous-rule-kept", message)]


def _restore_previous_positive(
    model: Model, result: RunResult, previous_result: RunResult
) -> tuple[Model, RunResult, list[Diagnostic]]:
    """Apply the positive classes of `previous_result`, which `decide` may have changed."""
    labels = previous_result.data.positive_classes
    if not labels or labels == result.data.positive_classes:
        return model, result, []
    positive = labels[0] if len(labels) == 1 else ANY_MINORITY
    model, result = apply_objective(model, result, None, positive=positive)
    remedy = format_option("run `decide` with --positive", "call with_rule(positive=...)")
    message = f"The run keeps its earlier positive class, {positive!r}. To change it, {remedy}."
    return model, result, [Diagnostic("previous-positive-kept", message)]


def open_finished_run(path: Path, notify: Callable[[Diagnostic], None]) -> Export:
    export = Export(path, notify)
    if not export.result:
        raise InputError(
            f"{path} has no {layout.RESULT_FILE}. Specify the directory of a finished run. "
            "In Python, a model without its run directory has `with_rule`."
        )
    return export


def read_result(export: Export) -> RunResult:
    return layout.parse_result(export.result, export.directory / layout.RESULT_FILE)


def update_run_rule(
    directory: Path,
    objective: ThresholdObjective | None,
    notify: Callable[[Diagnostic], None],
    positive: str | None = None,
) -> RunResult:
    """Rewrite the model, result and report in `directory` for `objective`. Return the result."""
    with lock_run_directory(directory):
        export = open_finished_run(directory, notify)
        model, result = apply_objective(
            export.load_model(), read_result(export), objective, positive=positive
        )
        return export_model(directory, model, result, _read_search_details(export))


def _read_search_details(export: Export) -> SearchDetails | None:
    """Return None if the run has no report."""
    if not (export.directory / layout.REPORT_FILE).exists():
        return None
    path = export.directory / layout.REPORT_DATA_FILE
    if not path.exists():
        return SearchDetails(html=export.read_report_details() or "")
    try:
        return SearchDetails.from_json(json.loads(path.read_bytes()))
    except ValueError as error:
        raise layout.CorruptRunError(
            f"{path} is corrupt. Delete it, and run this command again."
        ) from error
