"""The unit that both searches evaluate: a sampler and a classifier, with their parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from resample_kit.plugins.specs import NO_RESAMPLING

type Params = dict[str, Any]  # keyword arguments of an estimator


@dataclass(frozen=True)
class Candidate:
    sampler: str
    sampler_params: Params
    classifier: str
    classifier_params: Params

    @property
    def params(self) -> Params:
        """Both names, and all parameters under qualified keys such as `gi-smote.k1`."""
        return (
            {"sampler": self.sampler, "classifier": self.classifier}
            | {f"{self.sampler}.{key}": value for key, value in self.sampler_params.items()}
            | {f"{self.classifier}.{key}": value for key, value in self.classifier_params.items()}
        )

    @property
    def resamples(self) -> bool:
        return self.sampler != NO_RESAMPLING

    def with_sampler(self, name: str, params: Params) -> Candidate:
        return replace(self, sampler=name, sampler_params=params)

    def with_classifier_params(self, params: Mapping[str, object]) -> Candidate:
        return replace(self, classifier_params=self.classifier_params | dict(params))


def drop_duplicates(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return the first occurrence of each candidate. Candidates are not hashable."""
    return [
        candidate
        for index, candidate in enumerate(candidates)
        if candidate not in candidates[:index]
    ]
