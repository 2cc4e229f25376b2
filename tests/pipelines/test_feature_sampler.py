"""The sampler's step returns valid rows in the form of its input."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.over_sampling import SMOTE, RandomOverSampler
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from resample_kit import TableEncoder, TableSampler
from resample_kit.resampling.feature_sampler import FeatureSampler

RNG = np.random.default_rng(0)
Y = np.where(np.arange(200) % 5 == 0, "yes", "no")
CATEGORIES = np.column_stack([RNG.integers(count, size=200) for count in (4, 3, 50, 2)])


class NoiseSampler:
    """Appends rows that are valid in no column."""

    def fit_resample(self, X, y):
        noisy_rows = np.random.default_rng(0).normal(X, 0.7)
        return np.vstack([X, noisy_rows]), np.tile(y, 2)


@pytest.mark.parametrize("drop", [None, "first"])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, sparse.csr_array, pd.DataFrame])
def test_one_hot_blocks_and_integers_stay_valid(convert, drop):
    encoder = OneHotEncoder(sparse_output=False, drop=drop).fit(CATEGORIES)
    scalars = np.column_stack([RNG.normal(size=200), RNG.poisson(5, 200)])
    matrix = np.hstack([scalars, encoder.transform(CATEGORIES)])
    X, y = FeatureSampler(NoiseSampler()).fit_resample(convert(matrix), Y)
    assert type(X) is type(convert(matrix))
    X = X.toarray() if sparse.issparse(X) else np.asarray(X)
    assert np.array_equal(X[:200], matrix)
    assert np.array_equal(y, np.tile(Y, 2))
    categories = encoder.inverse_transform(X[200:, 2:])
    assert np.array_equal(encoder.transform(categories), X[200:, 2:])
    assert 0.05 < (categories[:, 0] != CATEGORIES[:, 0]).mean() < 0.7
    assert (X[:, 1] % 1 == 0).all()
    assert not np.isin(X[200:, 0], matrix[:, 0]).any()


def test_scaled_one_hot_columns_keep_their_two_values():
    one_hot = OneHotEncoder(sparse_output=False).fit_transform(CATEGORIES[:, :2])
    scaler = StandardScaler().fit(one_hot)
    X, _ = FeatureSampler(NoiseSampler()).fit_resample(scaler.transform(one_hot), Y)
    restored = scaler.inverse_transform(X)
    assert np.allclose(restored, restored.round())
    assert np.allclose(restored.sum(axis=1), 2)


@pytest.mark.parametrize("sampler", [NoiseSampler(), RandomOverSampler(random_state=0)])
def test_frame_keeps_names_dtypes_and_categories(mixed_table, sampler):
    X, y = mixed_table
    X = X.assign(
        serial=2**60 + np.arange(len(X)),
        count=X["age"].astype("Int32").mask(X["member"]),
        date=pd.date_range("2020-01-01", periods=len(X), tz="UTC"),
        note=X["shop"].astype(object),
        small=X["dose"].astype(np.float32),
    )
    output, _ = FeatureSampler(sampler).fit_resample(X, y)
    assert len(output) > len(X)
    pd.testing.assert_frame_equal(output[: len(X)], X)
    for name in ("id", "shop", "plan", "date", "note"):
        assert output[name].isin(X[name]).all()
    assert 0.03 < output["dose"].isna().mean() < 0.25


def test_polars_frame_and_object_array_keep_their_type(mixed_table):
    X, y = mixed_table
    frame = pl.from_pandas(X[["age", "dose", "shop"]])
    assert FeatureSampler(NoiseSampler()).fit_resample(frame, y)[0].schema == frame.schema
    array, _ = FeatureSampler(NoiseSampler()).fit_resample(X[["age", "shop"]].to_numpy(), y)
    assert set(array[:, 1]) == set(X["shop"])


def test_wide_sparse_matrix_is_not_densified():
    matrix = sparse.random(200, 3000, density=0.01, format="csr", random_state=0)
    X, _ = FeatureSampler(SMOTE(random_state=0)).fit_resample(matrix, Y)
    assert (X[:200] != matrix).nnz == 0
    assert X[200:].nnz / 120 == pytest.approx(matrix.nnz / 200, rel=0.3)


def test_sampler_after_table_encoder_matches_table_sampler(mixed_table):
    X, y = mixed_table
    X, encoder = X.drop(columns="id"), TableEncoder()
    features, _ = FeatureSampler(SMOTE(random_state=0)).fit_resample(encoder.fit_transform(X, y), y)
    rows, _ = TableSampler(SMOTE(random_state=0)).fit_resample(X, y)
    assert type(features) is np.ndarray
    assert np.allclose(features, encoder.transform(rows))


def test_weights_repeat_rows():
    X, weights = np.arange(200.0)[:, None], np.repeat([0.5, 1.5], 100)
    rows, _ = FeatureSampler().fit_resample(X, Y, weights)
    assert (rows >= 100).mean() == pytest.approx(0.75, abs=0.05)
