"""Conformance checks for the authors of sampler plugins."""

import dis
import pickle
import random
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from optuna.distributions import CategoricalDistribution

from resample_kit.exceptions import SamplerError, format_exception
from resample_kit.plugins.configured import ConfiguredSampler, configure_sampler
from resample_kit.plugins.registry import Registry
from resample_kit.plugins.spaces import SearchSpace
from resample_kit.plugins.specs import RATIO_PARAM, DataShape, SamplerSpec
from resample_kit.preprocessing.matrix_encoder import MatrixEncoder
from resample_kit.resampling.encoded import (
    ClassRemovedError,
    InvalidOutputError,
    ResamplingResult,
    resample_encoded,
)
from resample_kit.schema.schema import Schema
from resample_kit.utils.pickling import pickle_with_code

_REJECTION_REMEDY = "or reject such data with a ValueError that gives the reason"


def check_sampler(sampler: object) -> None:
    """Check that a sampler meets the requirements of a search.

    On typical data, the sampler must work with its default parameters and at the bounds of its
    space, be deterministic for a given seed, leave its input unmodified, and be picklable.

    It may also reject tiny, duplicated and many-class data: by a limit in its spec, by returning
    the rows unchanged, or by raising a ValueError or RuntimeError with a message. An exception
    that propagates from NumPy or SciPy is a failure, not a rejection.

    Parameters
    ----------
    sampler : SamplerSpec, str, class, function or instance
        Anything that `SamplerSearchCV` accepts as a sampler.

    Raises
    ------
    AssertionError
        If any check fails. The message lists each failure with its remedy.
    """
    checker = _SamplerChecker(Registry().samplers.resolve_spec(sampler))
    with warnings.catch_warnings(action="ignore"):
        checker.check_typical_data()
        if not checker.failures:  # Otherwise each edge case would repeat the same failure.
            checker.check_edge_cases()
    if checker.failures:
        heading = f"{checker.spec.name} failed these checks:"
        raise AssertionError("\n- ".join([heading, *checker.failures]))


class _TestDataset:
    """Overlapping Gaussian classes of sizes `class_counts`, encoded as in a training fold."""

    def __init__(self, *class_counts: int, duplicated: bool = False) -> None:
        self.shape = DataShape(class_counts, 4)
        self.y = np.repeat(np.arange(len(class_counts)), class_counts)
        rows = np.random.default_rng(0).normal(size=(len(self.y), 4)) + 1.2 * self.y[:, None]
        if duplicated:  # Every row has a duplicate, and all minority rows equal one majority row.
            rows[1::2] = rows[::2]
            rows[self.y == 1] = rows[0]
        schema, _ = Schema.fit_transform(pd.DataFrame(rows), dict.fromkeys(range(4), "number"))
        self.encoder = MatrixEncoder(schema)
        self.X = self.encoder.fit_transform(rows)

    def resample_with(self, sampler: object) -> ResamplingResult:
        return resample_encoded(sampler, self.encoder, self.X, self.y)


class _SamplerChecker:
    def __init__(self, spec: SamplerSpec) -> None:
        self.spec = spec
        self.failures: list[str] = []

    def check_typical_data(self) -> None:
        minority_count = max(30, self.spec.min_class_rows or 0)
        dataset = _TestDataset(3 * minority_count, minority_count)
        with self._record_failure(
            "The spec", "Use Optuna distributions, or a function that returns them"
        ):
            space = self._build_search_space(dataset)
        if self.failures:
            return

        configured = self._configure_sampler(space.default_params)
        global_random_state = _get_global_random_state()
        with self._record_failure(
            "Default parameters",
            "Work on a copy of the input, return finite rows of every class, "
            'and declare kind="under" if it only removes rows',
        ):
            sampler = None if configured is None else configured.build_sampler(dataset.y)
            expected = dataset.resample_with(sampler)
            _require_condition(
                expected.is_changed or configured is None, "It returned the input unchanged"
            )
        if self.failures:
            return

        with self._record_failure(
            "Seeding", "Add a random_state parameter to the factory, and use no other randomness"
        ):
            _require_condition(
                global_random_state == _get_global_random_state(), "It uses the global random state"
            )
            repeated = dataset.resample_with(self._configure_sampler(space.default_params))
            _require_condition(_are_equal(expected, repeated), "One seed gave two results")
        is_deterministic = not self.failures
        with self._record_failure(
            "Pickling", "Store no open file, lock or generator in the sampler or its factory"
        ):
            pickle_with_code(sampler)
            restored = dataset.resample_with(pickle.loads(pickle_with_code(configured)))
            _require_condition(
                _are_equal(expected, restored) or not is_deterministic,
                "An unpickled copy returned different rows",
            )
        with self._record_failure(
            "Lineage", "Set two input indices for each output row, with -1 for no parent"
        ):
            declared_parents = getattr(sampler, "parents_", expected.parent_indices)
            _require_condition(
                np.array_equal(declared_parents, expected.parent_indices),
                "parents_ does not match the output",
            )
        self._check_space_bounds(dataset, space)

    def check_edge_cases(self) -> None:
        with self._record_failure(
            "Tiny data (3 minority rows)",
            f"Bound the space by the DataShape, declare min_class_rows, {_REJECTION_REMEDY}",
        ):
            self._check_works_or_rejects(_TestDataset(12, 3), include_bounds=True)
        with self._record_failure(
            "Duplicated rows", f"Handle zero distances and zero variances, {_REJECTION_REMEDY}"
        ):
            self._check_works_or_rejects(_TestDataset(60, 20, duplicated=True))
        with self._record_failure(
            "Many classes (5)", f"Resample each class, declare max_classes, {_REJECTION_REMEDY}"
        ):
            self._check_works_or_rejects(_TestDataset(20, 60, 12, 30, 12))

    def _check_space_bounds(self, dataset: _TestDataset, space: SearchSpace[SamplerSpec]) -> None:
        for name, distribution in space.distributions.items():
            for value in _get_boundary_values(distribution):
                params = space.default_params | {name: value}
                with self._record_failure(
                    f"The bound of the space {name}={value!r}", "Narrow the space"
                ):
                    # The author does not choose the ratio's range, so its bounds may be rejected.
                    self._run_sampler(dataset, params, allow_rejection=name == RATIO_PARAM)

    def _check_works_or_rejects(self, dataset: _TestDataset, include_bounds: bool = False) -> None:
        if self.spec.get_exclusion_reason(dataset.shape, dataset.shape.n_rows):
            return
        space = self._build_search_space(dataset)
        param_sets = [space.default_params]
        if include_bounds:
            for get_bound in (itemgetter(0), itemgetter(-1)):
                bounds = {
                    name: get_bound(_get_boundary_values(distribution))
                    for name, distribution in space.distributions.items()
                }
                param_sets.append(space.fixed_params | bounds)
        for params in param_sets:
            self._run_sampler(dataset, params, allow_rejection=True)

    def _run_sampler(
        self, dataset: _TestDataset, params: dict[str, Any], *, allow_rejection: bool
    ) -> None:
        try:
            dataset.resample_with(self._configure_sampler(params))
        except (ValueError, RuntimeError) as error:
            if not (allow_rejection and self._is_rejection(error)):
                raise

    def _is_rejection(self, error: Exception) -> bool:
        """Return whether `error` is a deliberate rejection of the data."""
        if isinstance(error, ClassRemovedError):
            # Only a sampler that removes noise may classify an entire class as noise.
            return self.spec.resolved_kind in ("clean", "combined")
        if isinstance(error, InvalidOutputError):
            return False
        package, is_explicit = _get_exception_origin(error)
        return is_explicit and bool(str(error)) and package not in ("numpy", "scipy")

    def _build_search_space(self, dataset: _TestDataset) -> SearchSpace[SamplerSpec]:
        return SearchSpace.from_spec(self.spec, dataset.shape, {}, tuned=True)

    def _configure_sampler(self, params: dict[str, Any]) -> ConfiguredSampler | None:
        return configure_sampler(self.spec, params, seed=0)

    @contextmanager
    def _record_failure(self, check_name: str, remedy: str) -> Iterator[None]:
        """Append an exception raised within the block to `failures`, and suppress it."""
        try:
            yield
        except Exception as error:
            self.failures.append(f"{check_name}: {format_exception(error)}. {remedy}.")


def _get_exception_origin(error: Exception) -> tuple[str, bool]:
    """Return the package that raised `error`, and whether it used a `raise` statement."""
    traceback: Any = error.__traceback__
    while traceback.tb_next:
        traceback = traceback.tb_next
    frame = traceback.tb_frame
    package, _, _ = frame.f_globals.get("__name__", "").partition(".")
    return package, dis.opname[frame.f_code.co_code[traceback.tb_lasti]] == "RAISE_VARARGS"


def _require_condition(condition: bool, message: str) -> None:
    if not condition:
        raise SamplerError(message)


def _are_equal(left: ResamplingResult, right: ResamplingResult) -> bool:
    return np.array_equal(left.X, right.X) and np.array_equal(left.y, right.y)


def _get_boundary_values(distribution: Any) -> Sequence[object]:
    """Return both bounds of a numeric distribution, or every choice of a categorical one."""
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices
    return distribution.low, distribution.high


def _get_global_random_state() -> bytes:
    return pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002
