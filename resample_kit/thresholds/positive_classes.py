"""Which classes a decision rule treats as positive: one class, or all but the majority class."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from resample_kit.exceptions import InputError, make_unknown_name_error
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.scoring import POSITIVE_CLASS_METRICS, Metric
from resample_kit.schema.labels import find_class
from resample_kit.thresholds.rule import DecisionRule

ANY_MINORITY = "any"  # a class with this label takes precedence


def select_negative_class(class_counts: np.ndarray, metric: Metric) -> int | None:
    """Return the default `DecisionRule.negative_class`: the majority of more than two classes.

    A metric of one class keeps that class as the only positive one.
    """
    if len(class_counts) == 2 or metric.name in POSITIVE_CLASS_METRICS:
        return None
    return int(class_counts.argmax())


def change_positive_classes(
    rule: DecisionRule,
    positive: Hashable,
    classes: np.ndarray,
    targets: OutOfFoldTargets,
    metric: Metric,
) -> DecisionRule:
    """Return `rule` for the label `positive` or `ANY_MINORITY`. Its threshold must be refitted."""
    if (code := find_class(positive, classes.tolist())) is not None:
        return replace(rule, positive_class=code, negative_class=None)
    if positive != ANY_MINORITY:
        raise make_unknown_name_error("class", str(positive), [*map(str, classes), ANY_MINORITY])
    class_totals = np.bincount(targets.y, targets.sample_weight)
    negative_class = select_negative_class(class_totals, metric)
    if negative_class is None and len(classes) > 2:
        raise InputError(
            f"The model was tuned for {metric.name}, which refers to one positive class. Name a "
            "class, or tune for g-mean, balanced-accuracy or mcc."
        )
    return replace(rule, positive_class=int(class_totals.argmin()), negative_class=negative_class)
