from itertools import combinations, pairwise

import numpy as np
import pytest
from resample_kit_polynom_fit_smote import TOPOLOGIES, PolynomFitSMOTE

from resample_kit.testing import check_sampler


def make_synthetic_rows(minority, count, topology):
    X = np.vstack([np.zeros((3, minority.shape[1])), minority])
    y = np.repeat([0, 1], [3, len(minority)])
    sampler = PolynomFitSMOTE(
        topology, sampling_strategy={1: len(minority) + count}, random_state=0
    )
    synthetic = sampler.fit_resample(X, y)[0][len(X) :]
    return synthetic[synthetic[:, 0].argsort()]


def test_conforms():
    check_sampler("polynom-fit-smote")


@pytest.mark.parametrize("size", [5, 6])
@pytest.mark.parametrize("topology", ["star", "bus", "mesh"])
def test_two_rows_per_line_divide_each_line_into_thirds(topology, size):
    minority = np.random.default_rng(0).normal(size=(size, 2))
    lines = {
        "star": [(row, minority.mean(axis=0)) for row in minority],
        "bus": pairwise(minority),
        "mesh": combinations(minority, 2),
    }[topology]
    expected = sorted(tuple(a + (b - a) * third / 3) for a, b in lines for third in (1, 2))
    np.testing.assert_allclose(make_synthetic_rows(minority, len(expected), topology), expected)


def test_the_curve_recovers_a_cubic():
    x = np.arange(8.0)
    synthetic = make_synthetic_rows(np.column_stack([x, x**3 - 2 * x]), 20, "curve")
    np.testing.assert_allclose(
        synthetic[:, 1], synthetic[:, 0] ** 3 - 2 * synthetic[:, 0], atol=1e-9
    )


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_parents_belong_to_the_class_of_their_row(topology, dataset):
    X, y = dataset
    sampler = PolynomFitSMOTE(topology, random_state=0)
    _, labels = sampler.fit_resample(X, y)
    assert np.bincount(labels).tolist() == [80, 80]
    assert ((y[sampler.parents_] == labels[:, None]) | (sampler.parents_ < 0)).all()


def test_an_unknown_topology_is_refused(dataset):
    with pytest.raises(ValueError, match="topology must be one of"):
        PolynomFitSMOTE("ring").fit_resample(*dataset)


def test_tunes_exports_and_reloads(round_trip):
    result = round_trip("--sampler=polynom-fit-smote", "--classifier=logreg")
    assert result["sampler"]["package"] == "resample-kit-polynom-fit-smote"
