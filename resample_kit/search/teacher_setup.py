"""The two uses of the teacher in a search: the distillation sampler, and the soft labels."""

from dataclasses import replace
from functools import partial

import numpy as np
from optuna.distributions import FloatDistribution
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import BaseDecisionTree

from resample_kit.classifiers.neighbors import NeighborsClassifier
from resample_kit.distillation.sampler import MIN_CLASS_ROWS, DistillationSampler
from resample_kit.distillation.teacher import fit_teacher
from resample_kit.metrics.scoring import Metric, Scoring
from resample_kit.plugins.builtin_samplers import (
    MAX_DISTILLED_ROWS,
    limit_distilled_rows,
)
from resample_kit.plugins.factories import get_factory_target
from resample_kit.plugins.specs import ClassifierSpec, DataShape, SamplerSpec
from resample_kit.search.config import SearchConfig
from resample_kit.search.evaluator import FoldData
from resample_kit.utils.fold_cache import use_fold_cache

# A callable scorer may depend on the user's labels, which a sampler does not receive. So the
# threshold is searched instead, from far above the base rate to below it.
SCORER_OFFSETS = FloatDistribution(-4, 2, step=0.5)
SCORER_STARTS = [{"offset": -1.0}, {"offset": -2.5}, {"offset": 1.0}]


def configure_distillation(
    config: SearchConfig, scoring: Scoring, metric: Metric, shape: DataShape
) -> SearchConfig:
    """Return `config` with the distillation sampler adapted to the metric and the classifier."""
    adapt = partial(_adapt_spec, config.reference, scoring, metric, shape)
    samplers = [
        adapt(spec) if spec.factory is DistillationSampler else spec for spec in config.samplers
    ]
    return replace(config, samplers=samplers)


def _adapt_spec(
    reference: ClassifierSpec, scoring: Scoring, metric: Metric, shape: DataShape, spec: SamplerSpec
) -> SamplerSpec:
    defaults = spec.get_defaults(shape)
    classifier_type = _get_classifier_type(reference)
    if issubclass(classifier_type, KNeighborsClassifier | NeighborsClassifier):
        # Pairs suit it at any `spread`, and each other `spread` costs a pass of the teacher.
        defaults["boundary_pairs"] = True
        spec = replace(spec, starts=[{"boundary_pairs": False}, {"offset": 0.25}], share=0.04)
    elif issubclass(classifier_type, BaseDecisionTree):  # many rows give it a smooth boundary
        defaults["n_samples"] = limit_distilled_rows(MAX_DISTILLED_ROWS, shape)
    if callable(scoring):
        space = spec.get_space(shape) | {"offset": SCORER_OFFSETS}
        starts = [*SCORER_STARTS, *spec.get_starts(shape)]
        return replace(spec, defaults=defaults, space=space, starts=starts, share=2 * spec.share)
    if not metric.is_balanced:  # all balanced metrics have the default's threshold
        defaults |= {"scoring": metric.name, "positive_index": metric.positive_class}
    return replace(spec, defaults=defaults)


def _get_classifier_type(spec: ClassifierSpec) -> type:
    target = get_factory_target(spec.factory)
    if steps := getattr(target, "steps", None):
        _, target = steps[-1]
    return target if isinstance(target, type) else type(target)


def compute_teacher_margins(fold: FoldData, seed: int) -> np.ndarray | None:
    """Return the teacher's margins of the test rows, or None if a class is too small for it."""
    y, sample_weight = fold.training_set.y.astype(np.intp), fold.training_set.sample_weight
    if np.bincount(y, minlength=len(fold.classes)).min() < MIN_CLASS_ROWS:
        return None
    with use_fold_cache(fold.cache):  # the distillation trials use the same teacher
        teacher = fit_teacher(np.asarray(fold.train.encoded, float), y, sample_weight, seed, None)
    scores = teacher.predict_log_probabilities(fold.test.encoded)
    return scores[1:] - scores[:1] if len(scores) == 2 else scores
