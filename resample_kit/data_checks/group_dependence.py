"""Detection of a column whose groups are easier to predict once some of their rows are known."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from resample_kit.classifiers.boosting import import_lightgbm
from resample_kit.data_checks.auc_comparison import AUCComparison, ProxyScores
from resample_kit.data_checks.dependence import Dependence, select_largest_drop
from resample_kit.data_checks.group_candidates import GroupCandidate, find_group_candidates
from resample_kit.data_checks.proxy_model import subsample_for_proxy_model
from resample_kit.ensemble.routing import Router, hash_values
from resample_kit.exceptions import InputError
from resample_kit.model_selection.dataset import Dataset
from resample_kit.model_selection.groups import find_placeholder_rows
from resample_kit.schema.parsed_table import UNSEEN_CODE


@dataclass(frozen=True, kw_only=True)
class GroupDependence(Dependence):
    role = "group"

    keep_feature: bool

    def constrain_dataset(self, dataset: Dataset, *, keep_schema: bool) -> Dataset:
        grouped = dataset.group_by(self.column, keep_feature=self.keep_feature or keep_schema)
        if self.keep_feature or not keep_schema:
            return grouped
        # Each row gets the value that it would have if its group were new.
        column = dataset.get_column(self.column)
        is_ungrouped = np.isnan(column) | find_placeholder_rows(column)
        return grouped.replace_feature(self.column, np.where(is_ungrouped, column, UNSEEN_CODE))

    def make_router(self, dataset: Dataset) -> Router | None:
        feature_index = dataset.find_feature(self.column)
        if feature_index is None or feature_index in dataset.table.sparse_blocks:
            return None
        column = dataset.values[:, feature_index]
        values, counts = np.unique_counts(
            column[~find_placeholder_rows(column) & ~np.isnan(column)]
        )
        return Router(
            feature_index=feature_index,
            known_hashes=np.unique(hash_values(values[counts > 1])),
            is_primary_for_new_values=self.expects_new_values,
        )

    def describe_rows(self, *, has_new_values: bool) -> str:
        return f"rows with a {'new' if has_new_values else 'known'} value of {self.column!r}"

    def describe_finding(self) -> str:
        return f"Rows with the same {self.column!r} are related"


def find_group_dependence(dataset: Dataset, seed: int) -> GroupDependence | None:
    """Return the dependence with the largest significant drop in AUC, unless one is declared."""
    if dataset.group_column is not None or not (candidates := find_group_candidates(dataset)):
        return None
    import_lightgbm()  # here, so that the InputError for a missing library is not suppressed below
    dependences = []
    for candidate in candidates:
        with suppress(InputError):  # no other feature remains
            comparison = _compare_scenarios(dataset, candidate, seed)
            if comparison.is_significant(has_prior_evidence=candidate.has_strong_evidence):
                dependences.append(
                    GroupDependence(
                        column=candidate.name,
                        expects_new_values=candidate.expects_new_groups,
                        comparison=comparison,
                        keep_feature=candidate.keep_feature,
                    )
                )
    return select_largest_drop(dependences)


def _compare_scenarios(dataset: Dataset, candidate: GroupCandidate, seed: int) -> AUCComparison:
    grouped = dataset.group_by(candidate.name, keep_feature=True)
    sample = subsample_for_proxy_model(replace(grouped, times=None), grouped.split_groups, seed)
    baseline = replace(sample, split_groups=sample.duplicate_codes)
    constrained = sample if candidate.keep_feature else sample.drop_columns([candidate.name])
    return AUCComparison.from_scores(
        ProxyScores.from_dataset(baseline, seed),
        ProxyScores.from_dataset(constrained, seed),
        sample.split_groups,
    )
