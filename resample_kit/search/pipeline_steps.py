"""Splitting a user's pipeline at the sampler's step, and fitting the steps before it."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from imblearn.pipeline import Pipeline as SamplerPipeline
from sklearn import config_context
from sklearn.pipeline import Pipeline

from resample_kit.plugins.raw_input import contains_pipeline
from resample_kit.plugins.specs import SAMPLER_STEP
from resample_kit.preprocessing.transformers import ColumnAdapter
from resample_kit.resampling.feature_sampler import take_rows
from resample_kit.search.cache_keys import format_stable_repr
from resample_kit.utils.sampling import repeat_rows_by_weight

type Step = tuple[str, Any]


@dataclass(frozen=True)
class FittedHead:
    """The fitted steps before the sampler, and the training rows that they output."""

    steps: list[Step]
    X: Any
    y: np.ndarray  # class codes
    sample_weight: np.ndarray | None

    @property
    def transformers(self) -> list[Step]:
        """The steps that apply when predicting."""
        return [(name, step) for name, step in self.steps if hasattr(step, "transform")]

    def transform(self, X: Any) -> Any:
        with config_context(assume_finite=False):
            for _, step in self.transformers:
                X = step.transform(X)
        return X


@dataclass(frozen=True)
class PipelineSplit:
    """The unfitted steps before and after the sampler."""

    head: list[Step]
    tail: list[Step]

    @classmethod
    def from_estimator(cls, estimator: Any, transform_output: str = "default") -> PipelineSplit:
        """Split at the step named "sampler", which is dropped, or else before the final step.

        `transform_output` is scikit-learn's global option, which is stored in the steps.
        """
        if not isinstance(estimator, Pipeline):
            adapter = [("columns", ColumnAdapter(categorize=True))]
            return cls([] if contains_pipeline(estimator) else adapter, [("classifier", estimator)])
        steps = list(_flatten_steps(deepcopy(estimator.steps)))
        for _, step in steps:
            if transform_output != "default" and hasattr(step, "set_output"):
                step.set_output(transform=transform_output)
        names = [name for name, _ in steps[:-1]]
        if SAMPLER_STEP not in names:
            return cls(steps[:-1], steps[-1:])
        index = names.index(SAMPLER_STEP)
        return cls(steps[:index], steps[index + 1 :])

    @cached_property
    def head_key(self) -> str:
        """Equal for splits whose heads have equal parameters."""
        return format_stable_repr(self.head)

    def build_tail(self) -> Any:
        """Return a copy of the steps after the sampler, as one classifier."""
        steps = deepcopy(self.tail)
        return steps[0][1] if len(steps) == 1 else SamplerPipeline(steps)

    def list_tail_steps(self, tail: Any) -> list[Step]:
        """Return the steps of the classifier `tail`, which came from `build_tail`."""
        if len(self.tail) > 1 and isinstance(tail, Pipeline):
            return list(tail.steps)
        return [(self.tail[-1][0], tail)]

    def fit_head(
        self,
        X: Any,
        y: np.ndarray,
        *,
        classes: np.ndarray,
        sample_weight: np.ndarray | None,
        seed: int,
    ) -> FittedHead:
        """Fit a copy of the head on the labels of the class codes `y`, as a pipeline would."""
        steps = deepcopy(self.head)
        has_sampler = any(hasattr(step, "fit_resample") for _, step in steps)
        if has_sampler and sample_weight is not None:  # it would not resample the weights
            rows = repeat_rows_by_weight(y, sample_weight, seed)
            X, y, sample_weight = take_rows(X, rows), y[rows], None
        with config_context(assume_finite=False):
            for _, step in steps:
                if hasattr(step, "fit_resample"):
                    X, labels = step.fit_resample(X, classes[y])
                    y = (np.asarray(labels)[:, None] == classes).argmax(axis=1)
                elif hasattr(step, "fit_transform"):
                    X = step.fit_transform(X, classes[y])
                elif step not in (None, "passthrough"):
                    step.fit(X, classes[y])
                    X = step.transform(X)
        return FittedHead(steps, X, y, sample_weight)


def make_unique_name(name: str, steps: Sequence[Step]) -> str:
    """Return `name`, with a suffix if one of `steps` has that name."""
    while any(name == step_name for step_name, _ in steps):
        name += "-1"
    return name


def _flatten_steps(steps: Sequence[Step]) -> Iterator[Step]:
    """Expand nested pipelines, which imbalanced-learn accepts only as the final step."""
    for index, (name, step) in enumerate(steps):
        is_final = index == len(steps) - 1
        if isinstance(step, Pipeline) and (not is_final or SAMPLER_STEP in step.named_steps):
            inner_steps = step.steps if is_final else [*step.steps, ("", None)]
            for inner_name, inner_step in _flatten_steps(inner_steps):
                if inner_name:
                    is_sampler = inner_name == SAMPLER_STEP
                    yield inner_name if is_sampler else f"{name}-{inner_name}", inner_step
        else:
            yield name, step
