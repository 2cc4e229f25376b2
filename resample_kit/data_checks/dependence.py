"""A column along which rows are related, and the two scenarios that it leaves open.

New rows may have known groups or new ones, and times within the training range or beyond it. The
scenario with new values needs constrained folds, and gives the lower estimate.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from resample_kit.data_checks.auc_comparison import AUCComparison
from resample_kit.ensemble.routing import Router
from resample_kit.model_selection.dataset import Dataset


@dataclass(frozen=True, kw_only=True)
class Dependence(ABC):
    role: ClassVar[Literal["group", "time"]]

    column: str
    expects_new_values: bool  # the scenario that the evidence favours; if it is even, new values
    comparison: AUCComparison  # of the proxy model in the two scenarios

    @abstractmethod
    def constrain_dataset(self, dataset: Dataset, *, keep_schema: bool) -> Dataset:
        """Return `dataset` for the scenario with new values.

        With `keep_schema`, uninformative values are masked and their feature remains, so that the
        ensembles of both scenarios take the same parsed rows.
        """

    @abstractmethod
    def make_router(self, dataset: Dataset) -> Router | None:
        """Return the router for the unconstrained `dataset`, or None if no feature can route."""

    @abstractmethod
    def describe_rows(self, *, has_new_values: bool) -> str:
        """Return a noun phrase for the rows of a scenario."""

    @abstractmethod
    def describe_finding(self) -> str: ...


def select_largest_drop[T: Dependence](dependences: list[T]) -> T | None:
    """Return the first one whose drop in AUC is within a standard error of every larger drop.

    Those that expect new values take precedence, since ignoring one inflates the estimate.
    """
    dependences = [item for item in dependences if item.expects_new_values] or dependences
    min_drop = max(
        (item.comparison.auc_drop - item.comparison.standard_error for item in dependences),
        default=0,
    )
    return next((item for item in dependences if item.comparison.auc_drop >= min_drop), None)
