"""The checks that run before the search and choose splits under which its estimate is valid."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from numbers import Integral

import numpy as np

from resample_kit.data_checks.dataset_builder import format_disable_option
from resample_kit.data_checks.dependence import Dependence
from resample_kit.data_checks.fold_builder import build_folds
from resample_kit.data_checks.group_dependence import find_group_dependence
from resample_kit.data_checks.leakage import diagnose_leakage
from resample_kit.data_checks.time_dependence import find_time_dependence, remove_date_trend
from resample_kit.diagnostics import Diagnostic, format_option
from resample_kit.ensemble.routing import Router
from resample_kit.exceptions import InputError
from resample_kit.metrics.scoring import Metric
from resample_kit.model_selection.dataset import DUPLICATE_ROWS, NEAR_DUPLICATE_ROWS, Dataset
from resample_kit.model_selection.folds import Folds
from resample_kit.model_selection.splits import CrossValidator


@dataclass(frozen=True)
class AlternativeScenario:
    """The scenario that the evidence does not favour, which gets its own ensemble and estimate."""

    dependence: Dependence
    folds: Folds
    router: Router

    def select_scored_rows(self, row_indices: np.ndarray) -> np.ndarray:
        """Return the mask of the test rows, given by input index, that belong to this scenario.

        Stratified folds may test all rows of a small group together, as if it were new.
        """
        if self.dependence.role != "group" or not self.dependence.expects_new_values:
            return np.ones(len(row_indices), dtype=bool)
        dataset = self.folds.dataset
        column = np.nan_to_num(dataset.values[:, self.router.feature_index], nan=np.inf)
        known_rows = [
            test[np.isin(column[test], column[train])] for train, test in self.folds.splits
        ]
        return np.isin(row_indices, dataset.row_indices[np.concatenate(known_rows)])


@dataclass(frozen=True)
class DataCheckResult:
    """The findings that are reported with the estimate."""

    group_column: str | None = None  # declared or detected, as is `time_column`
    time_column: str | None = None
    split_reason: Diagnostic | None = None  # the detected dependence, and how to override it
    leaks: list[Diagnostic] = field(default_factory=list)  # one per column
    alternative: AlternativeScenario | None = None

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [self.split_reason, *self.leaks] if self.split_reason else list(self.leaks)


def select_folds(
    dataset: Dataset, cv: CrossValidator, seed: int, metric: Metric, *, can_route: bool = False
) -> tuple[Folds, DataCheckResult]:
    """Return the folds for the search, and the findings of the data checks.

    `can_route` is whether the model may consist of one ensemble per scenario.
    """
    split_reason = alternative = None
    if isinstance(cv, Integral):
        folds, dependences, split_reason = _detect_dependences(dataset, cv, seed)
        if all(dependence.role != "time" for dependence in dependences):
            dataset = remove_date_trend(dataset, seed)
            folds = replace(folds, dataset=_constrain_dataset(dataset, dependences))
        # Only one column routes: the one that matters most, of those for which both folds exist.
        dependences_by_drop = sorted(dependences, key=lambda item: -item.comparison.auc_drop)
        for routed in dependences_by_drop if can_route else []:
            if alternative := _build_alternative(dataset, dependences, routed, cv, seed):
                folds = replace(folds, dataset=_constrain_dataset(dataset, dependences, routed))
                break
    else:
        # Explicit splits do not keep duplicates in one fold.
        folds = build_folds(dataset.drop_diagnostics(DUPLICATE_ROWS, NEAR_DUPLICATE_ROWS), cv, seed)
    dataset = replace(folds.dataset, excluded_columns={})
    result = DataCheckResult(
        group_column=dataset.group_column or None,
        time_column=dataset.time_column or None,
        split_reason=split_reason,
        leaks=diagnose_leakage(dataset, metric, seed),
        alternative=alternative,
    )
    return replace(folds, dataset=dataset), result


def _detect_dependences(
    dataset: Dataset, cv: CrossValidator, seed: int
) -> tuple[Folds, list[Dependence], Diagnostic | None]:
    """Return the folds of the expected scenario, the dependences behind them, and the reason."""
    folds = build_folds(dataset, cv, seed)
    dependences: list[Dependence] = []
    messages = []
    comparisons: dict[str, object] = {}
    for find_dependence in (find_group_dependence, find_time_dependence):
        if (dependence := find_dependence(folds.dataset, seed)) is None:
            continue
        comparison = asdict(dependence.comparison)
        comparisons[dependence.role] = {"column": dependence.column, **comparison}
        try:
            if dependence.expects_new_values:
                constrained = dependence.constrain_dataset(folds.dataset, keep_schema=False)
                folds = build_folds(constrained, cv, seed)
        except InputError:
            messages.append(_format_reason(dependence, is_applied=False))
        else:
            messages.append(_format_reason(dependence, is_applied=True))
            dependences.append(dependence)
    if not messages:
        return folds, dependences, None
    return folds, dependences, Diagnostic("dependent-rows", " ".join(messages), values=comparisons)


def _constrain_dataset(
    dataset: Dataset, dependences: list[Dependence], routed: Dependence | None = None
) -> Dataset:
    """Return `dataset` for the expected scenario of each of `dependences`."""
    for dependence in dependences:
        if dependence.expects_new_values:
            dataset = dependence.constrain_dataset(dataset, keep_schema=dependence is routed)
    return dataset


def _build_alternative(
    dataset: Dataset,
    dependences: list[Dependence],
    routed: Dependence,
    cv: CrossValidator,
    seed: int,
) -> AlternativeScenario | None:
    """Return the opposite scenario of `routed`, or None if it cannot be routed or validated."""
    dataset = _constrain_dataset(dataset, [item for item in dependences if item is not routed])
    if (router := routed.make_router(dataset)) is None:
        return None
    if not routed.expects_new_values:
        dataset = routed.constrain_dataset(dataset, keep_schema=True)
    with suppress(InputError):
        folds = build_folds(replace(dataset, excluded_columns={}), cv, seed)
        return AlternativeScenario(routed, folds, router)
    return None


def _format_reason(dependence: Dependence, *, is_applied: bool) -> str:
    role, comparison = dependence.role, dependence.comparison
    known_rows, new_rows = (dependence.describe_rows(has_new_values=new) for new in (False, True))
    if not is_applied:
        outcome = "There are too few rows to validate the latter, so expect a lower score there."
    elif dependence.expects_new_values:
        outcome = f"The estimate is for the latter (for the former: {format_disable_option(role)})."
    else:
        option = format_option(f"--{role} {dependence.column}", f"{role}={dependence.column!r}")
        outcome = f"The estimate is for the former (for the latter: {option})."
    return (
        f"{dependence.describe_finding()}: a proxy model's AUC is {comparison.baseline_auc:.3f} on "
        f"{known_rows}, and {comparison.constrained_auc:.3f} on {new_rows}. {outcome}"
    )
