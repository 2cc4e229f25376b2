import numpy as np
import pytest
from resample_kit_prowsyn import ProWSyn, compute_proximity_levels

from resample_kit.testing import check_sampler

# The majority class is negative, so the levels of the minority rows 1 to 9 rise with the value.
LINE = np.r_[1:10, -20:0].astype(float)[:, None]
LABELS = np.repeat([1, 0], [9, 20])


def test_conforms():
    check_sampler("prowsyn")


def test_levels_rise_with_distance_and_the_last_takes_the_remainder():
    levels = compute_proximity_levels(LINE[:9], LINE[9:], 2, 4)
    assert levels.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 3]


def test_seeds_follow_their_weights_and_partners_share_their_level():
    sampler = ProWSyn(3, 3, theta=0.7, sampling_strategy={1: 1009}, random_state=0)
    X, _ = sampler.fit_resample(LINE, LABELS)
    seeds, partners = sampler.parents_[len(LINE) :].T
    weights = np.exp(-0.7 * (np.arange(9) // 3))
    assert np.bincount(seeds) == pytest.approx(1000 * weights / weights.sum(), abs=1)
    assert (seeds // 3 == partners // 3).all()
    assert (seeds != partners).all()
    synthetic = X[len(LINE) :]
    assert ((synthetic - LINE[seeds]) * (synthetic - LINE[partners]) <= 0).all()


@pytest.mark.parametrize("name", ["n_neighbors", "n_levels", "theta"])
def test_an_invalid_parameter_is_named(name, dataset):
    with pytest.raises(ValueError, match=name):
        ProWSyn(**{name: -1}).fit_resample(*dataset)


def test_tunes_exports_and_reloads(round_trip):
    result = round_trip("--sampler=prowsyn", "--classifier=knn")
    assert result["sampler"]["package"] == "resample-kit-prowsyn"
