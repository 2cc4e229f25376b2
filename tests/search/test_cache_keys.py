import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from optuna.distributions import CategoricalDistribution
from sklearn.neighbors import KNeighborsClassifier

from resample_kit import SamplerSearchCV, SamplerSpec
from resample_kit.search.cache_keys import format_stable_repr

PRINT_REPR_SCRIPT = """
from resample_kit.search.cache_keys import format_stable_repr

class Options:
    def __init__(self):
        self.names = {"first", "second", "third"}

def make_closure(options):
    return lambda name: name in {"a", "b", "c", "d"} or [len(n) for n in options.names]

print(format_stable_repr({"function": make_closure(Options())}))
"""


class Options:
    def __init__(self, size):
        self._size = size


class StrategySampler:
    """Keeps the number of majority rows that `get_count` returns."""

    def __init__(self, get_count=None):
        self.get_count = get_count or (lambda y: 100)

    def fit_resample(self, X, y):
        rows = np.append(np.flatnonzero(y == 0)[: self.get_count(y)], np.flatnonzero(y == 1))
        return X[rows], y[rows]


def make_multiplier(factor):
    return lambda x: factor * x


@pytest.mark.parametrize("value", [{"a": [1, 2.5, None], "b": ("x",), "c": ()}, np.int64(3), set()])
def test_plain_data_is_formatted_as_repr(value):
    assert format_stable_repr(value) == repr(value)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda x: x + 1, lambda x: x + 2),
        (lambda x: np.sin(x), lambda x: np.cos(x)),
        (lambda x, factor=1: factor * x, lambda x, factor=2: factor * x),
        (make_multiplier(1), make_multiplier(2)),
        (partial(make_multiplier(1), 3), partial(make_multiplier(2), 3)),
        (Options(1), Options(2)),
        (np.zeros(5000), np.eye(1, 5000, 2500).ravel()),
        (KNeighborsClassifier(weights=lambda d: d), KNeighborsClassifier(weights=lambda d: -d)),
    ],
)
def test_different_values_have_different_representations(first, second):
    assert format_stable_repr({"key": [first]}) != format_stable_repr({"key": [second]})


def test_cyclic_value_is_formatted():
    options = Options(None)
    options._size = [options]
    assert "..." in format_stable_repr(options)


def test_representation_is_equal_across_processes():
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", PRINT_REPR_SCRIPT], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in ("1", "2")
    }
    assert len(outputs) == 1


@pytest.mark.filterwarnings("ignore:Choices for a categorical distribution")
def test_two_lambda_choices_are_two_trials(imbalanced):
    choices = CategoricalDistribution([lambda y: 10, lambda y: 150])
    spec = SamplerSpec("strategy", StrategySampler, {"get_count": choices})
    trials = SamplerSearchCV("knn", [spec], n_trials=12, n_jobs=1).fit(*imbalanced()).trials_
    trials = trials[trials["strategy.get_count"].isin(choices.choices)]
    scores = trials.loc[trials["state"] == "complete", "score"]
    assert len(scores) == scores.nunique() == 2
