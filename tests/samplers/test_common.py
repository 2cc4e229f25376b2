import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.utils.estimator_checks import estimator_checks_generator
from scipy import sparse
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_limits

from resample_kit.samplers.gi_smote import GISMOTE
from resample_kit.samplers.smotecu import SMOTECU
from resample_kit.utils.fold_cache import FoldCache, use_fold_cache

X, y = make_classification(
    400, 6, n_informative=4, n_classes=3, weights=[0.7, 0.2], flip_y=0.05, random_state=0
)


@pytest.fixture(params=[GISMOTE, SMOTECU])
def sampler(request):
    return request.param(random_state=0)


def test_passes_imbalanced_learn_estimator_checks(sampler):
    for estimator, check in estimator_checks_generator(sampler):
        check(estimator)


def test_parents_match_output_rows(sampler):
    X_resampled, y_resampled = sampler.fit_resample(X, y)
    first, second = sampler.parents_.T
    is_kept, is_synthetic = (first >= 0) & (second < 0), second >= 0
    np.testing.assert_array_equal(X_resampled[is_kept], X[first[is_kept]])
    np.testing.assert_array_equal(y_resampled[first >= 0], y[first[first >= 0]])
    np.testing.assert_array_equal(y_resampled[is_synthetic], y[second[is_synthetic]])
    fractions = (X_resampled[is_synthetic] - X[first[is_synthetic]]) / (
        X[second[is_synthetic]] - X[first[is_synthetic]]
    )
    assert np.ptp(fractions, axis=1).max() < 1e-6
    assert 0 < fractions.min() < fractions.max() < 1


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_integers_are_rounded(sampler, dtype):
    integers = (10 * (X - X.min())).astype(dtype)
    rounded, _ = sampler.fit_resample(integers, y)
    assert rounded.dtype == dtype
    np.testing.assert_array_equal(rounded, sampler.fit_resample(integers * 1.0, y)[0].round())


def test_only_integer_frame_columns_are_rounded(sampler):
    frame = pd.DataFrame({"real": X[:, 0], "count": (9 * X[:, 1]).astype(int), "flag": X[:, 2] > 0})
    labels = pd.Series(np.array(["a", "b", "c"])[y])
    unrounded, _ = sampler.fit_resample(frame.astype(float), labels)
    expected = unrounded.round({"count": 0, "flag": 0}).astype(frame.dtypes)
    pd.testing.assert_frame_equal(sampler.fit_resample(frame, labels)[0], expected)


def test_polars_input_returns_polars_output(sampler):
    frame = pd.DataFrame({"real": X[:, 0], "count": (9 * X[:, 1]).astype(int), "flag": X[:, 2] > 0})
    labels = pd.Series(np.array(["a", "b", "c"])[y], name="label")
    expected, expected_labels = sampler.fit_resample(frame, labels)
    rows, resampled = sampler.fit_resample(pl.from_pandas(frame), pl.from_pandas(labels))
    assert rows.equals(pl.from_pandas(expected))
    assert rows.schema == pl.from_pandas(frame).schema
    assert resampled.equals(pl.from_pandas(expected_labels), check_names=True)
    assert sampler.feature_names_in_.tolist() == list(frame)
    with pytest.raises(ValueError, match="categorical"):
        sampler.fit_resample(pl.DataFrame({"city": labels.tolist()}), y)


def test_unsupported_input_is_rejected(sampler):
    with pytest.raises(ValueError, match="categorical"):
        sampler.fit_resample(pd.DataFrame({"code": pd.Categorical(y)}), y)
    with pytest.raises(ValueError, match="NaN"):
        sampler.fit_resample(np.where(X > 3, np.nan, X), y)
    with pytest.raises(ValueError, match="too large"):
        sampler.fit_resample(sparse.csr_array((400, 10**6)), y)


def test_fitted_sampler_retains_no_rows(sampler):
    sampler.fit_resample(X, y)
    pickled = pickle.dumps(sampler)
    assert not any(value.tobytes() in pickled for value in X[:, 0])


def test_result_is_independent_of_thread_count(sampler):
    X, y = make_classification(8000, 8, weights=[0.75], random_state=0)
    with threadpool_limits(1):
        expected = sampler.fit_resample(X.round(1), y)
    with threadpool_limits(3):
        np.testing.assert_equal(sampler.fit_resample(X.round(1), y), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("rows", [X, X.round(), X[:15]], ids=["continuous", "ties", "small"])
def test_fold_cache_does_not_change_results(rows):
    cache = FoldCache()
    for k in (1, 2, 5, 20, 30):
        for sampler in GISMOTE(k, 31 - k, random_state=k), SMOTECU(k, k / 40, random_state=k):
            expected = sampler.fit_resample(rows, y[: len(rows)]), dict(vars(sampler))
            with use_fold_cache(cache):
                cached = sampler.fit_resample(rows, y[: len(rows)]), vars(sampler)
            np.testing.assert_equal(cached, expected)


def test_later_trials_add_no_cache_entries():
    with use_fold_cache(cache := FoldCache()):
        GISMOTE().fit_resample(X, y)
        SMOTECU().fit_resample(X, y)
        entry_count = len(cache)
        GISMOTE(k2=20, sigma1=1).fit_resample(X, y)
        SMOTECU(k_neighbors=20, balance=0.8).fit_resample(X, y)
    assert len(cache) == entry_count


@pytest.mark.parametrize(
    ("sampler_class", "name", "value"),
    [
        *((GISMOTE, "sigma1", value) for value in (0, -1, np.inf, np.nan, "wide")),
        (GISMOTE, "sigma2", 0),
        (GISMOTE, "ratio", 0),
        (GISMOTE, "k1", 0),
        (GISMOTE, "k2", 2.5),
        (SMOTECU, "k_neighbors", 0),
        (SMOTECU, "balance", 1.1),
        (SMOTECU, "estimator", "k-means"),
    ],
)
def test_invalid_parameter_is_named_in_error(sampler_class, name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter"):
        sampler_class(**{name: value}).fit_resample(X, y)
