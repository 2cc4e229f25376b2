"""Train/test splits that keep each group on one side and never train on later rows."""

import heapq
from collections.abc import Iterable
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedKFold

from resample_kit.diagnostics import format_option
from resample_kit.exceptions import InputError, SmallClassError
from resample_kit.model_selection.dataset import Dataset
from resample_kit.model_selection.groups import count_groups

MIN_GROUPS_PER_CLASS = 3  # one to test on, and two to interpolate a synthetic row between
# This many of the largest groups are assigned one by one. The rest are too small to unbalance
# the folds, and are assigned in bulk.
MAX_GREEDY_GROUPS = 1_000
MAX_NAMED_CLASSES = 30  # in an error message


class Splitter(Protocol):
    """A scikit-learn cross-validation splitter."""

    def split(
        self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None, /
    ) -> Iterable[tuple[ArrayLike, ArrayLike]]: ...


type Split = tuple[np.ndarray, np.ndarray]  # the training indices and the test indices
type CrossValidator = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]


def make_splits(dataset: Dataset, n_folds: int, seed: int) -> list[Split]:
    """Return up to `n_folds` splits: in time order if `dataset` has times, or else stratified."""
    if n_folds < 2:
        raise InputError(f"The number of folds must be at least 2, not {n_folds}.")
    y, groups = dataset.y, dataset.split_groups
    if dataset.groups is not None and (group_count := count_groups(groups)) < MIN_GROUPS_PER_CLASS:
        raise InputError(
            f"There are only {group_count} distinct group(s), and cross-validation requires "
            f"{MIN_GROUPS_PER_CLASS}. Check the group column, or omit "
            f"{format_option('--group', 'group')}."
        )
    group_counts = [count_groups(groups[y == code]) for code in range(len(dataset.classes))]
    if (min_group_count := min(group_counts)) < MIN_GROUPS_PER_CLASS:
        class_codes = np.flatnonzero(np.array(group_counts) < MIN_GROUPS_PER_CLASS)
        reason = f"the minimum is {MIN_GROUPS_PER_CLASS}"
        if dataset.class_counts[class_codes].max() >= MIN_GROUPS_PER_CLASS:
            noun = "distinct row(s)" if dataset.groups is None else "group(s)"
            subject = "it has" if len(class_codes) == 1 else "they have"
            counts = ", ".join(str(group_counts[code]) for code in class_codes[:MAX_NAMED_CLASSES])
            reason = f"{subject} only {counts} {noun}, and {reason}"
        raise make_small_class_error(dataset, class_codes, reason)
    if dataset.times is not None:
        return _make_time_series_splits(dataset, dataset.times, n_folds)
    n_folds = min(n_folds, min_group_count)
    if np.bincount(groups).max() == 1:
        splits = StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(y, y)
        return [(train.astype(np.int32), test.astype(np.int32)) for train, test in splits]
    return make_stratified_group_splits(y, groups, n_folds, seed)


def make_stratified_group_splits(
    y: np.ndarray, groups: np.ndarray, n_folds: int, seed: int
) -> list[Split]:
    """Return stratified splits that keep `groups` intact. Smaller classes are assigned first."""
    rng = np.random.default_rng(seed)
    fold_by_group = np.full(groups.max() + 1, -1)
    for class_code in np.argsort(np.bincount(y), kind="stable"):
        group_sizes = np.bincount(groups[y == class_code], minlength=len(fold_by_group))
        is_assigned = fold_by_group >= 0
        fold_sizes = np.bincount(
            fold_by_group[is_assigned], group_sizes[is_assigned], minlength=n_folds
        )
        unassigned = rng.permutation(np.flatnonzero(~is_assigned & (group_sizes > 0)))
        unassigned = unassigned[np.argsort(-group_sizes[unassigned], kind="stable")]
        large_groups = unassigned[:MAX_GREEDY_GROUPS]
        small_groups = rng.permutation(unassigned[MAX_GREEDY_GROUPS:])

        # Each large group goes to the fold that has the fewest rows of this class.
        heap = sorted(zip(fold_sizes.tolist(), range(n_folds), strict=True))
        for group in large_groups:
            fold_size, fold = heap[0]
            fold_by_group[group] = fold
            heapq.heapreplace(heap, (fold_size + group_sizes[group], fold))

        # The small groups are divided in proportion to each fold's remaining capacity.
        fold_sizes, fold_indices = np.array(heap).T
        cumulative_capacity = np.maximum(group_sizes.sum() / n_folds - fold_sizes, 1e-9).cumsum()
        small_sizes = group_sizes[small_groups]
        boundaries = cumulative_capacity[:-1] / cumulative_capacity[-1] * small_sizes.sum()
        heap_indices = np.searchsorted(boundaries, small_sizes.cumsum() - 0.5)
        fold_by_group[small_groups] = fold_indices[heap_indices]
    fold_by_row = fold_by_group[groups]
    return [
        (_to_indices(fold_by_row != fold), _to_indices(fold_by_row == fold))
        for fold in np.flatnonzero(np.bincount(fold_by_row))
    ]


def make_period_splits(
    times: np.ndarray, groups: np.ndarray, start_times: np.ndarray
) -> list[Split]:
    """Return splits that test on the period from each of `start_times` and train on earlier rows.

    A period's test set contains only the groups that first appear in that period.
    """
    first_times = np.full(groups.max() + 1, np.inf)
    has_time = np.isfinite(times)
    np.minimum.at(first_times, groups[has_time], times[has_time])
    splits = []
    for start, end in zip(start_times, [*start_times[1:], np.inf], strict=True):
        is_test = has_time & (start <= first_times[groups]) & (times < end)
        if is_test.any():
            splits.append((_to_indices(has_time & (times < start)), _to_indices(is_test)))
    return splits


def _make_time_series_splits(dataset: Dataset, times: np.ndarray, n_folds: int) -> list[Split]:
    # The first training set has 1 / (n_folds + 1) of the rows, and two rows of every class.
    order = np.argsort(times, kind="stable")[np.count_nonzero(~np.isfinite(times)) :]
    y, sorted_times = dataset.y[order], times[order]
    second_occurrence_times = [
        np.append(sorted_times[y == code][:2], [np.inf, np.inf])[1]
        for code in range(len(dataset.classes))
    ]
    last_training_index = max(len(order) // (n_folds + 1) - 1, 0)
    training_end = max(*second_occurrence_times, sorted_times[last_training_index])
    test_times = sorted_times[sorted_times > training_end]
    if not len(test_times):
        raise InputError(
            "No test rows remain after every class has appeared twice. "
            f"Check the time column, or omit {format_option('--time', 'time')}."
        )
    start_times = np.unique(test_times[np.arange(n_folds) * len(test_times) // n_folds])
    if not (splits := make_period_splits(times, dataset.split_groups, start_times)):
        raise InputError(
            "Every later row duplicates an earlier row or shares its group, so no test rows "
            f"remain. Use {_format_role_options()} alone."
        )
    return splits


def resolve_explicit_splits(dataset: Dataset, cv: CrossValidator) -> list[Split]:
    """Return the splits of `cv`, a splitter or pairs of indices, as indices into `dataset`.

    As in scikit-learn, `cv` indexes the input table, including the rows that `dataset` excludes.
    """
    is_included = dataset.input_mask
    if is_included is None:
        is_included = np.ones(len(dataset.y), dtype=bool)
    index_map = np.where(is_included, is_included.cumsum() - 1, -1).astype(np.int32)
    try:
        if hasattr(cv, "split"):
            # The splitter receives a majority row as a placeholder for each excluded row.
            placeholder = np.argmax(dataset.y == dataset.class_counts.argmax())
            rows = (
                slice(None) if is_included.all() else np.where(is_included, index_map, placeholder)
            )
            groups = None if dataset.groups is None else dataset.groups[rows]
            cv = cv.split(dataset.values[rows], dataset.y[rows], groups)
        # Iterating over any other value raises TypeError, which is reported below.
        pairs = [(index_map[train], index_map[test]) for train, test in cv]  # type: ignore
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"cv must be a number of folds, a splitter or pairs of (train, test) indices: {error}"
        ) from error
    splits = [(train[train >= 0], test[test >= 0]) for train, test in pairs if (test >= 0).any()]
    _check_split_constraints(dataset, splits)
    return splits


def _check_split_constraints(dataset: Dataset, splits: list[Split]) -> None:
    """Raise InputError if `splits` violate the groups or the time order of `dataset`."""
    groups, times = dataset.groups, dataset.times
    for train, test in splits:
        if groups is not None and np.isin(groups[test], groups[train]).any():
            raise InputError(
                "cv puts a group on both sides of a split. Pass a number of folds or a group "
                "splitter."
            )
        if times is not None and times[train].max(initial=-np.inf) > times[test].min():
            raise InputError(
                "cv has training rows that are later than its test rows. Pass a number of folds."
            )


def make_small_class_error(dataset: Dataset, class_codes: np.ndarray, reason: str) -> InputError:
    """Return the error for the classes that are too small to cross-validate."""
    class_counts = dataset.class_counts
    sizes = ", ".join(
        f"{str(dataset.classes[code])!r} has {class_counts[code]:,} row(s)"
        for code in class_codes[:MAX_NAMED_CLASSES]
    )
    if len(class_codes) == 1:
        message = (
            f"Class {sizes}, and cannot be cross-validated: {reason}. "
            "Add rows of that class, merge it with another class, or remove it."
        )
    else:
        ellipsis = ", ..." if len(class_codes) > MAX_NAMED_CLASSES else ""
        message = (
            f"{len(class_codes):,} classes cannot be cross-validated ({sizes}{ellipsis}): "
            f"{reason}. Add rows of those classes, merge them with other classes, or remove them."
        )
    if dataset.groups is not None and dataset.times is not None:
        message += (
            f" Only new groups are tested in each period, so try {_format_role_options()} alone."
        )
    return SmallClassError(message)


def _format_role_options() -> str:
    return format_option("--group or --time", "group or time")


def _to_indices(mask: np.ndarray) -> np.ndarray:
    return np.flatnonzero(mask).astype(np.int32)
