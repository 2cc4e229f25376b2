"""The settings that identify a search. A search resumes only from one with equal settings."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from resample_kit.metrics.scoring import ScorerMetric
from resample_kit.model_selection.dataset import Dataset
from resample_kit.plugins.factories import PrototypeFactory
from resample_kit.plugins.registry import Provider, Registry, SpecCatalog
from resample_kit.plugins.spaces import SearchSpace
from resample_kit.plugins.specs import ClassifierSpec, SamplerSpec, Spec
from resample_kit.results.record import JSONObject, Record
from resample_kit.runs.source_hash import hash_source_code
from resample_kit.search.cache_keys import format_stable_repr, strip_addresses
from resample_kit.search.tuner import Tuner
from resample_kit.stored import FORMAT_VERSION
from resample_kit.utils.json_text import format_json
from resample_kit.utils.versions import LIBRARIES, get_installed_version

MAX_LISTED_KEYS = 8


@dataclass(frozen=True, kw_only=True)
class RunSetup(Record):
    """The content of setup.json.

    The number of trials, the timeout and the decision rule may change on resuming, so `settings`
    excludes them.
    """

    format_version: int
    versions: dict[str, str | None]
    packages: dict[str, str] = field(default_factory=dict)  # by sampler or classifier name
    settings: JSONObject

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.settings).encode()).hexdigest()[:8]


def make_run_setup(
    tuner: Tuner, registry: Registry, *, target: str | None, is_nested: bool
) -> RunSetup:
    dataset, search_space, metric = tuner.folds.dataset, tuner.search_space, tuner.metric
    settings = {
        "data": _hash_dataset(dataset),
        "target": target,
        "columns": dataset.schema.column_types,
        "positive": str(dataset.classes[dataset.positive_class]),
        "seed": tuner.seed,
        "folds": len(tuner.folds.splits),
        "splits": _hash_arrays(*(indices for split in tuner.folds.splits for indices in split)),
        "metric": strip_addresses(metric.name),
        "scorer": metric.score_probe_data() if isinstance(metric, ScorerMetric) else None,
        "samplers": _describe_spaces(search_space.samplers),
        "classifiers": _describe_spaces(search_space.all_classifiers),
        "ensemble": tuner.max_members,
        "in-flight": tuner.in_flight,
        "nested": is_nested,
        "monotone": tuner.constraints.directions or None,
    }
    providers = _get_providers(search_space.all_classifiers, registry.classifiers)
    providers |= _get_providers(search_space.samplers, registry.samplers)
    versions = {package: get_installed_version(package) for package in LIBRARIES}
    versions |= {provider.package: provider.version for provider in providers.values()}
    return RunSetup(
        format_version=FORMAT_VERSION,
        versions=versions,
        packages={name: provider.package for name, provider in providers.items()},
        settings=json.loads(format_json(settings)),  # as they will be read back
    )


def describe_differences(stored_settings: JSONObject, settings: JSONObject) -> list[str]:
    """Return a phrase for each setting that differs, omitting those that follow from another."""
    names = [
        name
        for name, value in settings.items()
        if json.dumps(stored_settings.get(name)) != json.dumps(value)
    ]
    if {"data", "seed", "folds"}.intersection(names):
        # Each of these changes the splits, and with them the bounds of the search spaces.
        derived_names = {"splits"} | {
            name
            for name in ("samplers", "classifiers")
            if list(stored_settings.get(name, ())) == list(settings[name])
        }
        names = [name for name in names if name not in derived_names]
    return [_describe_difference(name, stored_settings.get(name), settings[name]) for name in names]


def _describe_difference(name: str, stored_value: object, value: object) -> str:
    if name in ("data", "splits"):
        return f"the {name}"
    if isinstance(value, dict):
        stored_items = stored_value if isinstance(stored_value, dict) else {}
        keys = [key for key in stored_items | value if stored_items.get(key) != value.get(key)]
        return f"{name} ({', '.join(keys[:MAX_LISTED_KEYS]) or 'their order'})"
    return f"{name} (was {stored_value}, now {value})"


def _get_providers[S: Spec](
    spaces: Mapping[str, SearchSpace[S]], catalog: SpecCatalog[S]
) -> dict[str, Provider]:
    """Return the package that registered each spec. A user's spec has none, whatever its name."""
    return {
        name: catalog.providers[name]
        for name, space in spaces.items()
        if catalog.specs.get(name) == space.spec
    }


def _describe_spaces(
    spaces: Mapping[str, SearchSpace[SamplerSpec] | SearchSpace[ClassifierSpec]],
) -> dict[str, str]:
    descriptions = {}
    for name, space in spaces.items():
        spec, factory = space.spec, space.spec.factory
        parts = [
            format_stable_repr(
                # With the attributes, since scikit-learn truncates a long repr.
                (factory.prototype, getattr(factory.prototype, "__dict__", {}))
                if isinstance(factory, PrototypeFactory)
                else factory
            ),
            str(spec.resolved_kind if isinstance(spec, SamplerSpec) else spec.view),
            format_stable_repr(space.distributions),
            format_stable_repr(space.default_params),
            hash_source_code(factory, space.default_params, space.distributions),
        ]
        descriptions[name] = " ".join(parts).strip()
    return descriptions


def _hash_dataset(dataset: Dataset) -> str:
    arrays = [dataset.values, dataset.y, dataset.split_groups, dataset.classes.astype(str)]
    for block in dataset.table.sparse_blocks.values():
        arrays += [block.data, block.indices, block.indptr]
    optional_columns = (dataset.sample_weight, dataset.times, dataset.sampling_weight)
    arrays += [column for column in optional_columns if column is not None]
    if (raw := dataset.table.raw) is not None:  # a pipeline sees differences that parsing removes
        arrays += [pd.util.hash_pandas_object(raw, index=False).to_numpy()]
        arrays += [np.array([*map(str, raw.columns), *map(str, raw.dtypes)])]
    return _hash_arrays(*arrays)


def _hash_arrays(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).view(np.uint8).data)
    return digest.hexdigest()[:16]
