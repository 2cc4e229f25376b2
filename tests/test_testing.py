import threading

import numpy as np
import pytest
from imblearn.under_sampling import RandomUnderSampler
from optuna.distributions import CategoricalDistribution, IntDistribution

from resample_kit import SamplerSpec
from resample_kit.plugins.builtin_samplers import resample_kit_samplers
from resample_kit.testing import check_sampler

BUILTIN_SPECS = [pytest.param(spec, id=spec.name) for spec in resample_kit_samplers()]


class ValidSampler:
    """Adds `n` noisy duplicates of minority rows. Each subclass changes one behaviour."""

    def __init__(self, n=2, random_state=None):
        self.n, self.random_state = n, random_state

    def fit_resample(self, X, y):
        minority_class = np.bincount(y).argmin()
        synthetic_rows = self.generate_rows(
            X[y == minority_class], np.random.default_rng(self.random_state)
        )
        return np.vstack([X, synthetic_rows]), np.r_[y, [minority_class] * len(synthetic_rows)]

    def generate_rows(self, rows, rng):
        return rng.normal(rng.choice(rows, self.n), 0.1)


class UnseededSampler(ValidSampler):
    def generate_rows(self, rows, rng):
        return super().generate_rows(rows, np.random.default_rng())


class GlobalSeedSampler(ValidSampler):
    def generate_rows(self, rows, rng):
        np.random.seed(self.random_state)  # noqa: NPY002
        return super().generate_rows(rows, np.random.default_rng(np.random.randint(9)))  # noqa: NPY002


class MutatingSampler(ValidSampler):
    def fit_resample(self, X, y):
        X -= X[0]
        return super().fit_resample(X, y)


class UnpicklableSampler(ValidSampler):
    def generate_rows(self, rows, rng):
        self.lock = threading.Lock()
        return super().generate_rows(rows, rng)


class IdentitySampler(ValidSampler):
    def fit_resample(self, X, y):
        return X, y


class InvalidParentsSampler(ValidSampler):
    parents_ = np.zeros((2, 2), dtype=int)


class IndexErrorSampler(ValidSampler):
    def generate_rows(self, rows, rng):
        return super().generate_rows(rows[[0, 4]], rng)


class NumPyErrorSampler(ValidSampler):
    def generate_rows(self, rows, rng):
        return super().generate_rows(rng.choice(rows, 5, replace=False), rng)


class ZeroDivisionSampler(ValidSampler):
    def generate_rows(self, rows, rng):
        return super().generate_rows(rows / np.linalg.norm(rows - rows[0]), rng)


class BinaryOnlySampler(ValidSampler):
    def fit_resample(self, X, y):
        _majority, _minority = np.unique(y)
        return super().fit_resample(X, y)


class ClassDroppingSampler(ValidSampler):
    def fit_resample(self, X, y):
        return super().fit_resample(X[y < 2], y[y < 2])


class ValidatingSampler(ValidSampler):
    def generate_rows(self, rows, rng):
        if self.n < 1 or len(np.unique(rows, axis=0)) < 5:
            raise ValueError("Requires 5 distinct minority rows, and n >= 1.")
        return super().generate_rows(rows, rng)


def make_under_sampler(sampling_strategy="auto", random_state=None):
    return RandomUnderSampler(sampling_strategy=sampling_strategy, random_state=random_state)


@pytest.mark.parametrize("spec", BUILTIN_SPECS)
def test_every_builtin_sampler_passes(spec):
    check_sampler(spec)


@pytest.mark.parametrize(
    "sampler",
    [
        ValidSampler,
        ValidatingSampler,
        SamplerSpec("limited", IndexErrorSampler, min_class_rows=5),
        SamplerSpec("binary", BinaryOnlySampler, max_classes=2),
        SamplerSpec("declared", make_under_sampler, kind="under"),
    ],
)
def test_sampler_may_work_reject_data_or_declare_limits(sampler):
    check_sampler(sampler)


@pytest.mark.parametrize(
    ("sampler", "failure"),
    [
        (UnseededSampler, "Seeding: One seed gave two results"),
        (GlobalSeedSampler, "Seeding: It uses the global random state"),
        (MutatingSampler, "modified its input rows. Work on a copy"),
        (UnpicklableSampler, "Pickling: TypeError"),
        (IdentitySampler, "It returned the input unchanged"),
        (InvalidParentsSampler, "Lineage"),
        (make_under_sampler, 'declare kind="under"'),
        (SamplerSpec("s", ValidSampler, {"n": (1, 5)}), "The spec: .* Optuna distribution"),
        (SamplerSpec("s", ValidatingSampler, {"n": IntDistribution(0, 5)}), "space n=0"),
        (
            SamplerSpec("s", ValidSampler, {"n": CategoricalDistribution([2, "x", 3])}),
            "space n='x'",
        ),
        (IndexErrorSampler, "Tiny data .* IndexError.* min_class_rows"),
        (NumPyErrorSampler, "Tiny data .* ValueError"),
        (ZeroDivisionSampler, "Duplicated rows: .* NaN"),
        (BinaryOnlySampler, "Many classes .* max_classes"),
        (ClassDroppingSampler, "Many classes .* every row of a class"),
    ],
)
def test_each_defect_causes_exactly_one_failure(sampler, failure):
    with pytest.raises(AssertionError, match=failure) as caught:
        check_sampler(sampler)
    assert str(caught.value).count("\n- ") == 1
