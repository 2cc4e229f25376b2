from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import TargetEncoder

from resample_kit.preprocessing.pipeline import FeaturePipeline
from resample_kit.preprocessing.target_encoding import PRIOR_WEIGHT
from resample_kit.preprocessing.training_set import TrainingSet
from resample_kit.schema.schema import Schema

VIEWS = ("matrix", "codes", "trees", "sparse")
ROW_COUNT = 1500


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    words = np.array([f"w{first}{second}" for first in "abcdef" for second in "ghijkl"])
    return pd.DataFrame(
        {
            "shop": np.char.add("s", rng.integers(60, size=ROW_COUNT).astype(str)),
            "amount": np.where(rng.random(ROW_COUNT) < 0.2, np.nan, rng.normal(size=ROW_COUNT)),
            "comment": [" ".join(rng.choice(words, 7)) for _ in range(ROW_COUNT)],
            "timestamp": pd.Timestamp("2023-12-20")
            + pd.to_timedelta(rng.integers(10**7, size=ROW_COUNT), "s"),
        }
    )


def fit_matrices(table, y, groups=None, times=None):
    schema, rows = Schema.fit_transform(table)
    groups = np.arange(len(y)) if groups is None else groups
    training_set = TrainingSet.from_rows(rows, np.asarray(y, dtype=int), None, groups, times)
    return FeaturePipeline(schema).fit_transform(training_set, VIEWS)


def make_labels():
    return np.random.default_rng(1).random(ROW_COUNT) < 0.2


def make_timestamp_table(day_count):
    offsets = pd.to_timedelta(np.linspace(0, day_count, ROW_COUNT), "D")
    return pd.DataFrame({"timestamp": (pd.Timestamp("2023-01-01") + offsets).floor("s")})


def get_label_dependent_features(matrices):
    return matrices.category_features.encodings[0], matrices.text_scores[0]


def to_dense(matrix):
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def test_target_encoding_of_new_rows_matches_scikit_learn_without_one_row(table):
    matrices = fit_matrices(table, y := make_labels())
    encodings = matrices.pipeline.transform(matrices.rows).category_features.encodings[0] + y.mean()
    shops, errors = table[["shop"]], []
    for omitted_label in (False, True):
        omitted_rows = shops[y == omitted_label].drop_duplicates().index
        is_kept = ~shops.index.isin(omitted_rows)
        encoder = TargetEncoder(smooth=PRIOR_WEIGHT).fit(shops[is_kept], y[is_kept])
        prior_shift = (y.mean() - encoder.target_mean_) * PRIOR_WEIGHT
        row_counts = shops.groupby("shop").transform("size").to_numpy()[:, None] - 1
        expected = encoder.transform(shops) + prior_shift / (row_counts + PRIOR_WEIGHT)
        errors.append(np.abs(encodings - expected))
    assert np.min(errors, axis=0).max() < 2e-3
    assert all((error < 2e-3).any() for error in errors)


def test_features_are_independent_of_labels_in_same_group(table):
    y, groups = make_labels(), np.arange(ROW_COUNT) // 10
    original = get_label_dependent_features(fit_matrices(table, y, groups))
    flipped = get_label_dependent_features(fit_matrices(table, y ^ (groups == 7), groups))
    for before, after in zip(original, flipped, strict=True):
        assert np.array_equal(before[groups == 7], after[groups == 7])
        assert not np.array_equal(before, after)


def test_time_ordered_features_are_independent_of_later_labels(table):
    y, times = make_labels(), np.arange(ROW_COUNT, dtype=float)
    original = get_label_dependent_features(fit_matrices(table, y, times=times))
    flipped = get_label_dependent_features(fit_matrices(table, y ^ (times >= 1000), times=times))
    for before, after in zip(original, flipped, strict=True):
        assert np.array_equal(before[:1000], after[:1000])


def test_date_parts_match_pandas(table):
    dates = table["timestamp"].dt
    expected = np.column_stack([dates.month - 1, dates.day_of_week, dates.hour, dates.day - 1])
    assert np.array_equal(np.floor(fit_matrices(table, make_labels()).date_parts), expected)


def test_tfidf_matches_scikit_learn(table):
    matrices = fit_matrices(table, make_labels())
    (encoder,), rows = matrices.pipeline.text_encoders, matrices.rows
    block_rows = rows.values[:, encoder.source_index].astype(int)
    counts = rows.sparse_blocks[encoder.source_index][block_rows]
    expected = TfidfTransformer().fit_transform(counts[:, encoder.term_indices].log1p())
    assert abs(matrices.text_features[0].tfidf - expected).max() < 1e-5


@pytest.mark.parametrize("view", VIEWS)
def test_single_row_transform_matches_batch(table, view):
    matrices = fit_matrices(table, make_labels())
    rows = replace(matrices.rows, values=matrices.rows.values[:20].copy())
    rows.values[3], rows.values[4, 0] = np.nan, -1
    batch = matrices.pipeline.transform(rows)[view]
    for index in (0, 3, 4):
        single = matrices.pipeline.transform(rows.take([index]))[view]
        np.testing.assert_allclose(to_dense(single), to_dense(batch[[index]]), 1e-6)
    assert view != "matrix" or np.isfinite(batch).all()


@pytest.mark.parametrize("view", VIEWS)
def test_select_views_preserves_selected_view(table, view):
    matrices = fit_matrices(table, make_labels())
    actual = matrices.pipeline.select_views([view]).transform(matrices.rows)[view]
    expected = matrices.pipeline.transform(matrices.rows)[view]
    np.testing.assert_array_equal(to_dense(actual), to_dense(expected))


def test_only_category_like_numbers_and_pairs_get_vocabularies():
    rng, row_count = np.random.default_rng(0), 6000
    table = pd.DataFrame({name: rng.integers(50, size=row_count) for name in ("code", "size")})
    for name in ("left", "right"):
        table[name] = rng.choice(list("abcd"), row_count)
    log_odds = rng.normal(size=50)[table["code"]] + table["size"] / 25 - 3
    y = rng.logistic(size=row_count) < log_odds + 2 * (table["left"] == table["right"])
    encoder = fit_matrices(table, y).pipeline.target_encoder
    assert encoder.pair_vocabularies[0].source_indices == (2, 3)
    assert (0,) in [vocabulary.source_indices for vocabulary in encoder.column_vocabularies]
    trend_labels = rng.logistic(size=row_count) < table["size"] / 25 - 3
    assert fit_matrices(table[["size"]], trend_labels).pipeline.target_encoder.vocabularies == []


@pytest.mark.parametrize("day_count", [30, 31.2])
def test_next_month_has_bounded_features_after_training_on_one_month(day_count):
    table = make_timestamp_table(day_count)
    pipeline = fit_matrices(table, make_labels()).pipeline
    later_rows = pipeline.schema.transform(table + pd.Timedelta(days=31))
    assert abs(pipeline.transform(later_rows).matrix).max() < 6


@pytest.mark.parametrize(("day_count", "expected_month_count"), [(200, 1), (800, 12)])
def test_month_of_time_column_is_used_only_if_it_recurs(day_count, expected_month_count):
    table = make_timestamp_table(day_count)
    schema, _ = Schema.fit_transform(table)
    schema, _ = schema.mark_time_column("timestamp")
    y, groups = make_labels().astype(int), np.arange(ROW_COUNT)
    training_set = TrainingSet.from_rows(schema.transform(table), y, None, groups)
    month, weekday, *_ = FeaturePipeline(schema).fit_transform(training_set, VIEWS).date_parts.T
    assert (len(set(month)), len(set(weekday))) == (expected_month_count, 7)


def test_repeated_text_is_also_encoded_as_a_category(table):
    text_count = ROW_COUNT // 15  # too many for the schema to infer a category
    texts = table["comment"].to_numpy()[np.arange(ROW_COUNT) % text_count]
    text_table, y = pd.DataFrame({"comment": texts}), make_labels()
    matrices = fit_matrices(text_table, y)
    (codes,) = matrices.category_features.codes
    assert matrices.text_features
    assert np.array_equal(pd.factorize(codes)[0], pd.factorize(texts)[0])
    # In another batch, the same texts have other row indices.
    new_rows = matrices.pipeline.schema.transform(text_table[:6:-7])
    assert np.array_equal(
        matrices.pipeline.transform(new_rows).category_features.codes[0], codes[:6:-7]
    )
