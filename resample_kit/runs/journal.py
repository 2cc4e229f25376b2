"""The sampler trials as an Optuna study, for Optuna's tools. Resuming does not read it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypedDict

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    distribution_to_json,
    json_to_distribution,
)
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from resample_kit.plugins.specs import NO_RESAMPLING
from resample_kit.search.config import ResolvedSearchSpace
from resample_kit.search.study import Trial
from resample_kit.search.trial_scheduler import silence_optuna

STUDY_NAME = "resample-kit"
STEP_TOLERANCE = 1e-8  # as in Optuna


class JournalEntry(TypedDict):
    """A trial as plain values, in which form a pickled search stores it."""

    score: float | None
    params: dict[str, object]
    spaces: dict[str, str]  # the distribution of each of `params`, in Optuna's JSON
    others: dict[str, str]  # user attributes
    progress: dict[int, float]  # intermediate values


class _NullLock:
    """Optuna's lock file would remain after a kill, and the run directory is already locked."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class Journal:
    """A new study, in memory or in the file `path`, which is truncated."""

    def __init__(self, path: Path | None = None) -> None:
        storage = None
        if path:
            path.write_bytes(b"")
            null_lock: Any = _NullLock()  # the base class that `lock_obj` names is not public
            storage = JournalStorage(JournalFileBackend(str(path), lock_obj=null_lock))
        self.study = optuna.create_study(
            storage=storage, study_name=STUDY_NAME, direction="maximize"
        )

    def add_entry(self, entry: JournalEntry) -> None:
        distributions = {name: json_to_distribution(text) for name, text in entry["spaces"].items()}
        self.study.add_trial(
            optuna.create_trial(
                state=TrialState.PRUNED if entry["score"] is None else TrialState.COMPLETE,
                value=entry["score"],
                params=entry["params"],
                distributions=distributions,
                user_attrs=entry["others"],
                intermediate_values=entry["progress"],
            )
        )


def make_journal_entry(trial: Trial, search_space: ResolvedSearchSpace) -> JournalEntry:
    """Return the entry for `trial`. A parameter that Optuna cannot store becomes an attribute."""
    candidate, result = trial.candidate, trial.result
    sampler_names = list(dict.fromkeys([NO_RESAMPLING, *search_space.samplers]))
    distributions: dict[str, BaseDistribution] = {
        "sampler": CategoricalDistribution(sampler_names),
        "classifier": CategoricalDistribution([search_space.reference.name]),
    }
    if space := search_space.samplers.get(candidate.sampler):
        for name, distribution in space.distributions.items():
            distributions[f"{space.name}.{name}"] = distribution
    params = {
        name: value
        for name, value in candidate.params.items()
        if _is_storable(value, distributions.get(name))
    }
    user_attrs = {
        name: str(value) for name, value in candidate.params.items() if name not in params
    }
    if result.reason:
        user_attrs["reason"] = result.reason
    return JournalEntry(
        score=result.score,
        params=params,
        spaces={name: distribution_to_json(distributions[name]) for name in params},
        others=user_attrs,
        progress=result.intermediate_values,
    )


def build_study(entries: Iterable[JournalEntry], path: Path | None = None) -> optuna.Study:
    """Return a study with `entries` as its trials, and write it to `path` if that is given."""
    with silence_optuna():
        journal = Journal(path)
        for entry in entries:
            journal.add_entry(entry)
    return journal.study


def _is_storable(value: object, distribution: BaseDistribution | None) -> bool:
    """Return whether `distribution` contains `value`, and has a JSON representation."""
    match distribution, value:
        case CategoricalDistribution(choices=choices), _:
            is_json = all(isinstance(choice, str | int | float | None) for choice in choices)
            return is_json and value in choices
        case IntDistribution() | FloatDistribution() as numeric, int() | float() as number:
            if not numeric.low <= number <= numeric.high:
                return False
            step_count = (number - numeric.low) / numeric.step if numeric.step else 0
            return abs(step_count - round(step_count)) < STEP_TOLERANCE
    return False
