"""Building a sampler with default parameters, for use without a search."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from resample_kit.exceptions import InputError
from resample_kit.plugins.configured import configure_sampler
from resample_kit.plugins.registry import Registry
from resample_kit.plugins.spaces import SearchSpace, group_overrides_by_spec
from resample_kit.plugins.specs import DataShape
from resample_kit.resampling.table_sampler import TableSampler
from resample_kit.schema.labels import encode_labels


def make_default_sampler(
    sampler: object, X: Any, y: ArrayLike, params: Mapping[str, Any] | None = None, seed: int = 0
) -> TableSampler:
    """Return `sampler` for raw rows, with its defaults clamped to the space for `X` and `y`."""
    spec = Registry().samplers.resolve_spec(sampler)
    codes = encode_labels(y).codes
    shape = DataShape(tuple(np.bincount(codes[codes >= 0]).tolist()), X.shape[1])
    if reason := spec.get_exclusion_reason(shape, shape.n_rows):
        raise InputError(
            f"{spec.name} cannot process this table: {reason}. Choose another sampler."
        )
    overrides = group_overrides_by_spec(params or {}, [spec.name])[spec.name]
    space = SearchSpace.from_spec(spec, shape, overrides, tuned=True)
    return TableSampler(configure_sampler(spec, space.default_params, seed))
