"""Construction of the folds of a dataset, including the test for drift between them."""

from numbers import Integral

from resample_kit.data_checks.drift import has_drift
from resample_kit.data_checks.proxy_model import subsample_for_proxy_model
from resample_kit.model_selection.dataset import Dataset
from resample_kit.model_selection.folds import Folds
from resample_kit.model_selection.splits import CrossValidator, make_splits, resolve_explicit_splits


def build_folds(dataset: Dataset, cv: CrossValidator = 5, seed: int = 0) -> Folds:
    """Return the folds for `cv`: a number of folds, a splitter, or pairs of row indices."""
    if isinstance(cv, Integral):
        splits, description = make_splits(dataset, int(cv), seed), _describe_splits(dataset)
    else:
        splits, description = resolve_explicit_splits(dataset, cv), "as given"
    is_drifting = dataset.times is not None and has_drift(
        subsample_for_proxy_model(dataset, dataset.split_groups, seed)
    )
    folds = Folds(
        dataset=dataset,
        splits=splits,
        class_weights=dataset.sampling_weights_by_class,
        description=description,
        has_drift=is_drifting,
    )
    folds.check_class_coverage()
    return folds


def _describe_splits(dataset: Dataset) -> str:
    constraints = []
    if dataset.times is not None:
        constraints.append("in time order")
    if dataset.groups is not None:
        constraints.append("by group")
    return " and ".join(constraints) or "stratified"
