import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import ClusterCentroids, RandomUnderSampler
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from resample_kit import GISMOTE, SMOTECU
from resample_kit.exceptions import SamplerError
from resample_kit.preprocessing.matrix_encoder import MatrixEncoder
from resample_kit.resampling.encoded import resample_encoded
from resample_kit.schema.schema import Schema

SAMPLER_CLASSES = [SMOTE, GISMOTE, SMOTECU, ClusterCentroids]


def parse_table(X, column_types=None):
    schema, table = Schema.fit_transform(X, column_types)
    return schema, table.values


def encode_table(X, column_types=None):
    schema, values = parse_table(X, column_types)
    encoder = MatrixEncoder(schema).fit(values)
    return encoder, encoder.transform(values)


def compute_linear_auc(X, y):
    matrix = encode_table(X)[1]
    return roc_auc_score(y, LogisticRegression().fit(matrix, y).decision_function(matrix))


class StubSampler:
    def __init__(self, resample):
        self.fit_resample = resample


def test_encoder_uses_only_training_statistics():
    schema, values = parse_table(pd.DataFrame({"x": [1.5, 3.5, None, 9.5], "city": list("abbc")}))
    matrix = pickle.loads(pickle.dumps(MatrixEncoder(schema).fit(values[:3]))).transform(values)
    assert matrix.tolist() == [[-1, 0, 1, 0], [1, 1, 0, 0], [0, 1, 0, 1], [7, 0, 0, 0]]
    assert matrix.flags.c_contiguous


def test_numeric_columns_keep_their_order_and_are_standardized(rng):
    X = pd.DataFrame(
        {
            "count": rng.poisson(3, 500),
            "flag": rng.integers(0, 2, 500),
            "skewed": rng.lognormal(size=500),
            "mostly zero": rng.exponential(900, 500) * (rng.random(500) < 0.04),
        }
    )
    expected = StandardScaler().fit_transform(X)
    expected[:, 1] = X.flag
    np.testing.assert_allclose(encode_table(X)[1], expected)


@pytest.mark.parametrize("sentinels", [[999999999], [-3.4e30], [-9999, 99999]])
@pytest.mark.parametrize("count", [1, 5, 60])
@pytest.mark.parametrize("is_integer", [False, True])
def test_sentinel_values_preserve_column_scale_and_rank_order(rng, sentinels, count, is_integer):
    x = rng.normal(40, 8, 600).round(0 if is_integer else 3)
    x[:count] = np.resize(sentinels, count)
    _, matrix = encode_table(pd.DataFrame({"x": x}), {"x": "whole" if is_integer else "number"})
    column = matrix[:, 0]
    assert column[count:].std() == pytest.approx(1)
    assert np.abs(column).max() < 9
    np.testing.assert_array_equal(pd.Series(column).rank(), pd.Series(x).rank())


def test_extreme_value_in_new_row_is_bounded(rng):
    encoder, _ = encode_table(rng.normal(size=(100, 2)) * [1e-9, 1])
    assert np.abs(encoder.transform(np.array([[-1e37, 1e37]]))).max() < 50


@pytest.mark.parametrize("cells", [[0.5, 1.5, 2.5], ["yes", "no"], list("abc"), ["x"]])
def test_linear_model_learns_from_missing_values(rng, cells):
    y = rng.random(400) < 0.3
    X = pd.DataFrame({"noise": rng.random(400), "a": pd.Series(rng.choice(cells, 400)).mask(y)})
    assert compute_linear_auc(X, y) > 0.99


def test_all_missing_training_column_encodes_to_finite_values():
    X = pd.DataFrame({"x": [None, None, 0.5], "n": [None, None, 3], "f": [None, None, "yes"]})
    schema, values = parse_table(X)
    encoder = MatrixEncoder(schema).fit(values[:2])
    assert np.isfinite(encoder.project(encoder.transform(values), encoder.transform(values))).all()


def test_high_cardinality_column_encodes_only_frequent_categories(rng):
    shops = np.where(rng.random(5000) < 0.3, rng.integers(0, 2, 5000), rng.integers(0, 900, 5000))
    assert encode_table(pd.DataFrame({"shop": shops}).map("s{}".format))[0].column_count == 2


@pytest.fixture
def encoded_mixed_table(make_mixed_table, rng):
    X, y = make_mixed_table(row_count=300)
    X["shop"] = [f"s{n}" for n in rng.zipf(1.3, 300) % 90]
    X["reading"] = np.where(rng.random(300) < 0.05, 1e9, rng.random(300))
    schema, values = parse_table(X)
    return MatrixEncoder(schema).fit(values), values, (y == "yes").to_numpy(int)


def test_projected_rows_round_trip_through_inverse_transform(encoded_mixed_table, rng):
    encoder, values, _ = encoded_mixed_table
    donors = encoder.transform(values)
    projected = encoder.project(rng.normal(scale=2, size=donors.shape), donors)
    decoded = encoder.inverse_transform(projected, values)
    np.testing.assert_allclose(encoder.transform(decoded), projected, atol=1e-9)
    np.testing.assert_array_equal(np.isnan(decoded), np.isnan(values))
    np.testing.assert_array_equal(decoded[:, -2], values[:, -2])
    np.testing.assert_array_equal(decoded[:, -1] > 1, values[:, -1] == 1e9)
    np.testing.assert_array_equal(encoder.inverse_transform(donors, values), values)


@pytest.mark.parametrize("sampler_class", SAMPLER_CLASSES)
def test_scored_rows_equal_exported_rows(encoded_mixed_table, sampler_class):
    encoder, values, y = encoded_mixed_table
    matrix = encoder.transform(values)
    result = resample_encoded(sampler_class(random_state=0), encoder, matrix, y)
    is_input_row = result.source_indices >= 0
    assert result.is_changed
    np.testing.assert_array_equal(
        result.X[is_input_row], matrix[result.source_indices[is_input_row]]
    )
    np.testing.assert_array_equal(
        result.donor_indices[is_input_row], result.source_indices[is_input_row]
    )
    np.testing.assert_array_equal(y[result.donor_indices], result.y)
    exported = encoder.inverse_transform(result.X, values[result.donor_indices])
    np.testing.assert_allclose(encoder.transform(exported), result.X, atol=1e-9)


def test_donor_is_nearer_parent(rng):
    encoder, matrix = encode_table(rng.normal(size=(200, 4)))
    result = resample_encoded(GISMOTE(sigma1=2), encoder, matrix, (np.arange(200) < 50) * 1)
    distances = np.take_along_axis(
        cdist(result.X[200:], matrix), result.parent_indices[200:], axis=1
    )
    nearer_parents = result.parent_indices[200 + np.arange(100), distances.argmin(axis=1)]
    np.testing.assert_array_equal(result.donor_indices[200:], nearer_parents)


def test_donor_without_parents_is_nearest_row_of_class(rng):
    X = pd.DataFrame(rng.normal(size=(200, 4))).assign(shop=[f"s{n % 100}" for n in range(200)])
    encoder, matrix = encode_table(X)
    result = resample_encoded(SMOTE(), encoder, matrix, (np.arange(200) < 50) * 1)
    nearest_indices = cdist(result.X[200:], matrix[:50]).argmin(axis=1)
    np.testing.assert_array_equal(result.donor_indices[200:], nearest_indices)


@pytest.mark.parametrize("sampler_class", [SMOTE, GISMOTE])
def test_rows_differing_only_in_text_are_all_donor_candidates(sampler_class):
    X = pd.DataFrame({"note": [f"rang about order {number} twice" for number in range(400)]})
    result = resample_encoded(
        sampler_class(random_state=0), *encode_table(X), (np.arange(400) < 50) * 1
    )
    assert len(set(result.donor_indices[400:])) > 45


def test_rows_with_equal_encodings_keep_distinct_sources():
    encoder, matrix = encode_table(np.array([[0.5], [0.5], [0.5], [0.5], [1.5]]))
    y = np.array([0, 1, 0, 0, 1])
    selected_indices = [4, 1, 0, 2]
    result = resample_encoded(
        StubSampler(lambda X, y: (X[selected_indices], y[selected_indices])), encoder, matrix, y
    )
    assert result.source_indices.tolist() == selected_indices
    sampler = RandomUnderSampler(random_state=1)
    assert (
        resample_encoded(sampler, encoder, matrix, y).source_indices == sampler.sample_indices_
    ).all()


@pytest.mark.parametrize(
    "resample",
    [lambda X, y: (X, y), lambda X, y: (X[::-1], y[::-1]), lambda X, y: (X.astype("float32"), y)],
)
def test_permuted_input_is_not_a_change(rng, resample):
    encoder, matrix = encode_table(rng.random((20, 3)))
    assert not resample_encoded(
        StubSampler(resample), encoder, matrix, np.arange(20) % 2
    ).is_changed


@pytest.mark.parametrize(
    ("resample", "reason"),
    [
        (lambda X, y: (np.multiply(X, 2, out=X), y), "modified its input"),
        (lambda X, y: (X * np.nan, y), "NaN"),
        (lambda X, y: (X[:, 1:], y), "shape"),
        (lambda X, y: (X, y[1:]), "shape"),
        (lambda X, y: (X, y + 1), "labels"),
        (lambda X, y: (X, y / 2), "labels"),
        (lambda X, y: (X[y == 0], y[y == 0]), "class"),
        (lambda X, y: (X[:0], y[:0]), "class"),
        (lambda X, y: None, "did not return"),
    ],
)
def test_invalid_sampler_output_raises_sampler_error(rng, resample, reason):
    encoder, matrix = encode_table(rng.random((20, 3)))
    before = matrix.copy()
    with pytest.raises(SamplerError, match=reason):
        resample_encoded(StubSampler(resample), encoder, matrix, np.arange(20) % 2)
    np.testing.assert_array_equal(matrix, before)
