"""Opening an executor whose workers hold an `Evaluator`."""

import sys
from contextlib import AbstractContextManager

from resample_kit.executors.base import Executor
from resample_kit.executors.resources import Resources
from resample_kit.metrics.scoring import ScorerMetric
from resample_kit.search.evaluator import Evaluator

POLARS_FREE_PACKAGES = ("resample_kit.", "sklearn.", "imblearn.")


def open_executor(
    resources: Resources, evaluator: Evaluator
) -> AbstractContextManager[Executor[Evaluator]]:
    cell_count = max(stage.folds.dataset.values.size for stage in evaluator.stages.values())
    # Polars' threads do not survive a fork, so a forked worker that uses Polars would deadlock.
    is_fork_safe = not _may_use_polars(evaluator)
    return resources.open_executor(evaluator, cell_count=cell_count, is_fork_safe=is_fork_safe)


def _may_use_polars(evaluator: Evaluator) -> bool:
    if "polars" not in sys.modules:
        return False
    if any(isinstance(metric, ScorerMetric) for metric in evaluator.metrics.values()):
        return True
    specs = [*evaluator.samplers.values(), *evaluator.classifiers.values()]
    factories = [getattr(spec.factory, "func", spec.factory) for spec in specs]
    # An instance has no `__name__`, and may contain anything, such as a step with Polars output.
    return not all(
        hasattr(factory, "__name__") and factory.__module__.startswith(POLARS_FREE_PACKAGES)
        for factory in factories
    )
