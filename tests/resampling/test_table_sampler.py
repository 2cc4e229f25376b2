import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.combine import SMOTEENN, SMOTETomek
from imblearn.over_sampling import SMOTE, SMOTENC, BorderlineSMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import ClusterCentroids, RandomUnderSampler, TomekLinks
from polars.testing import assert_frame_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from resample_kit import GISMOTE, SMOTECU, ResampleKitWarning
from resample_kit.exceptions import InputError
from resample_kit.resampling.table_sampler import TableSampler
from resample_kit.schema.schema import Schema

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")

SAMPLERS = [
    None,
    SMOTE(random_state=0),
    BorderlineSMOTE(random_state=0),
    RandomOverSampler(random_state=0),
    RandomOverSampler(shrinkage=1.0, random_state=0),
    RandomUnderSampler(random_state=0),
    TomekLinks(),
    SMOTEENN(random_state=0),
    SMOTETomek(random_state=0),
    ClusterCentroids(random_state=0),
]


def generate_synthetic_rows(X, y=None, column_types=None):
    y = np.arange(len(X)) % 5 == 0 if y is None else y
    return TableSampler(SMOTE(random_state=0), column_types).fit_resample(X, y)[0].iloc[len(X) :]


@pytest.mark.parametrize("classes", [("no", "yes"), (7, 3, 5)])
@pytest.mark.parametrize("sampler", SAMPLERS, ids=str)
def test_kept_rows_are_unchanged_and_synthetic_rows_are_valid(make_mixed_table, sampler, classes):
    X, y = make_mixed_table(seed=len(str(sampler)), classes=classes)
    before = X.copy(deep=True)
    table_sampler = TableSampler(sampler)
    rows, labels = table_sampler.fit_resample(X, y)
    lineage = table_sampler.lineage_

    pd.testing.assert_frame_equal(X, before)
    pd.testing.assert_series_equal(rows.dtypes, X.dtypes)
    assert labels.dtype == y.dtype
    assert rows.index.is_unique
    assert rows.index.equals(labels.index)
    assert lineage.is_new.is_monotonic_increasing

    kept = lineage.source_row[~lineage.is_new].to_numpy(int)
    assert (np.diff(kept) > 0).all()
    pd.testing.assert_frame_equal(rows.iloc[: len(kept)], X.iloc[kept])
    has_source = lineage.source_row.notna().to_numpy()
    source = lineage.source_row[has_source].to_numpy(int)
    pd.testing.assert_frame_equal(rows[has_source].set_axis(X.index[source]), X.iloc[source])
    assert labels[has_source].tolist() == y.iloc[source].tolist()

    synthetic_rows = rows[~has_source]
    assert synthetic_rows.customer_id.isna().all()
    assert (
        synthetic_rows[X.columns[X.notna().all()]]
        .drop(columns="customer_id")
        .notna()
        .all(axis=None)
    )
    for name in ["city", "plan", "shape", "sign", "note"]:
        assert set(synthetic_rows[name].dropna()) <= set(X[name])
    for name in ["brightness", "visits", "joined", "zoned", "born", "waited"]:
        assert synthetic_rows[name].dropna().between(X[name].min(), X[name].max()).all()
    assert (synthetic_rows.zoned == synthetic_rows.zoned.dt.normalize()).all()
    assert pd.to_datetime(synthetic_rows.paid, format="%d/%m/%Y").notna().all()


@pytest.mark.parametrize("dtype", [bool, "int8", float, "boolean"])
def test_boolean_column_keeps_its_mean(rng, dtype):
    X = pd.DataFrame(rng.normal(size=(2000, 6)))
    X["flag"] = pd.Series(np.arange(2000) % 2).astype(dtype)
    assert 0.44 < generate_synthetic_rows(X).flag.mean() < 0.56


def test_integers_are_rounded_not_truncated(rng):
    X = pd.DataFrame(rng.normal(size=(2000, 6))).assign(n=np.arange(2000) % 3 + 125)
    assert generate_synthetic_rows(X.astype({"n": "int8"})).n.mean() == pytest.approx(126, abs=0.1)


def test_column_scale_does_not_affect_neighbors(rng):
    X = pd.DataFrame(rng.normal(size=(200, 3)))
    np.testing.assert_allclose(
        generate_synthetic_rows(X * [1000, 1, 1]), generate_synthetic_rows(X) * [1000, 1, 1]
    )


@pytest.mark.parametrize(
    ("format_cell", "pattern"),
    [
        (lambda day: f"{day:%d.%m.%Y}", r"\d\d\.\d\d\.2023"),
        (lambda day: f"{day.month}/{day.day}/{day.year}", r"[1-9]\d?/[1-9]\d?/2023"),
        (lambda day: f"{day:%b %d, %Y}", r"[A-Z][a-z]{2} \d\d, 2023"),
        (lambda day: f"{day:%Y-%m-%d}T08:00:00.000+05:30", r"2023-.*T\d\d:\d\d:00\.000\+05:30"),
        (lambda day: f"${day.day_of_year * 7 % 40}.50", r"\$\d+(\.\d+)?"),
        (lambda day: f"{day.day_of_year * 7 % 40},5 kg", r"\d+(,\d+)? kg"),
    ],
)
def test_synthetic_cells_use_column_format(format_cell, pattern):
    X = pd.DataFrame({"a": [format_cell(day) for day in pd.date_range("2023-01-05", periods=100)]})
    assert generate_synthetic_rows(X).a.str.fullmatch(pattern).all()


def test_high_cardinality_column_gets_diverse_existing_categories(rng):
    X = pd.DataFrame({"shop": [f"s{n}" for n in rng.integers(0, 300, 2000)], "x": rng.random(2000)})
    shops = set(generate_synthetic_rows(X).shop)
    assert shops <= set(X.shop)
    assert len(shops) > 100


def test_long_integer_ids_stay_exact(rng):
    X = pd.DataFrame({"id": 2**62 + np.arange(50), "x": rng.random(50)})
    rows, _ = TableSampler(SMOTE()).fit_resample(X, np.arange(50) < 10)
    assert rows.id[:50].tolist() == X.id.tolist()
    assert rows.id[50:].isna().all()


def test_constant_column_stays_constant(rng):
    assert (generate_synthetic_rows(pd.DataFrame({"c": 0.1, "x": rng.random(70)})).c == 0.1).all()


def test_duplicated_row_is_new_and_has_source(make_mixed_table):
    X, y = make_mixed_table()
    sampler = TableSampler(RandomOverSampler(random_state=0))
    sampler.fit_resample(X, y)
    assert sampler.lineage_.is_new.tolist() == [False] * 120 + [True] * 80
    assert sampler.lineage_.source_row.notna().all()


class MidpointSampler:
    def fit_resample(self, X, y):
        self.parents_ = np.array([(0, 1)] + [(row, -1) for row in range(len(X))])
        return np.vstack([X[:2].mean(axis=0), X]), np.append(y[0], y)


def test_lineage_and_weights_use_input_row_indices():
    sampler = TableSampler(MidpointSampler())
    X, y = [[9.5], [1.5], [2.5], [7.5]], [None, "a", "a", "b"]
    rows, labels, weights = sampler.fit_resample(X, y, sample_weight=[5, 1, 3, 8])
    np.testing.assert_allclose(rows, [[1.5], [2.5], [7.5], [2.0]])
    assert labels == ["a", "a", "b", "a"]
    assert weights.tolist() == [1, 3, 8, 2]
    assert sampler.lineage_.iloc[-1][["parent_1", "parent_2"]].tolist() == [1, 2]


def test_weights_stay_aligned_with_rows(make_mixed_table):
    X, y = make_mixed_table()
    weights = pd.Series(np.arange(120.0), X.index)
    rows, _, output_weights = TableSampler(RandomUnderSampler()).fit_resample(X, y, weights)
    pd.testing.assert_series_equal(output_weights, weights[rows.index])
    with pytest.raises(InputError, match="sample_weight has 3"):
        TableSampler().fit_resample(X, y, [1, 2, 3])


@pytest.mark.parametrize("dtype", ["float32", "int16", object, str])
def test_array_input_returns_array_output(rng, dtype):
    X, y = rng.integers(0, 9, (60, 3)).astype(dtype), np.array(["a"] * 50 + ["bb"] * 10)
    rows, labels = TableSampler(SMOTE()).fit_resample(X, y)
    assert (rows.dtype.kind, rows.shape, labels.dtype) == (X.dtype.kind, (100, 3), y.dtype)
    np.testing.assert_array_equal(rows[:60], X)


def test_column_types_apply_to_arrays_and_without_ignored_columns(make_mixed_table):
    X, y = make_mixed_table()
    X = X[["ratio", "city", "brightness", "visits"]]
    schema, _ = Schema.fit_transform(X, {"brightness": "category", "visits": "ignored"})
    sampler = TableSampler(SMOTE(), schema.column_types)
    without_ignored = X.drop(columns="visits")
    for rows in (X.to_numpy(), without_ignored, without_ignored.to_numpy()):
        assert set(np.asarray(sampler.fit_resample(rows, y)[0])[:, 2]) <= set(X.brightness)
    with pytest.raises(InputError, match="'city'"):
        sampler.fit_resample(X.drop(columns="city"), y)


@pytest.mark.parametrize("labels", [(1, 2, 3), (2, 1, 0), ("b", "c", "a")])
@pytest.mark.parametrize(
    "make_sampler",
    [
        lambda sizes: SMOTE(sampling_strategy=sizes),
        lambda sizes: SMOTE(sampling_strategy=lambda y: sizes if set(sizes) < set(y) else {}),
        lambda sizes: SMOTETomek(smote=SMOTE(sampling_strategy=sizes)),
        lambda sizes: make_pipeline(TomekLinks(), GISMOTE(sampling_strategy=sizes)),
    ],
)
def test_sampling_strategy_is_keyed_by_label(rng, make_sampler, labels):
    y = np.repeat(labels, [10, 20, 40])
    X = rng.random((70, 2)) + 9 * np.repeat([0, 1, 2], [10, 20, 40])[:, None]
    _, resampled = TableSampler(make_sampler({labels[0]: 25})).fit_resample(X, y)
    assert [np.sum(resampled == label) for label in labels] == [25, 20, 40]


def test_unknown_label_is_named_in_error(rng):
    with pytest.raises(InputError, match=r"names \[0\], but the classes are \[1, 2\]"):
        TableSampler(SMOTE(sampling_strategy={0: 9})).fit_resample(np.eye(4), [1, 1, 2, 2])


@pytest.mark.parametrize("selection", [[1, 3], ["city", "code"], [False, True, False, True]])
def test_smotenc_features_refer_to_table_columns(rng, selection):
    X = pd.DataFrame(
        {
            "id": [f"C{number}" for number in range(200)],
            "city": rng.choice(["Oslo", "Lima", "Pune"], 200),
            "x": rng.random(200),
            "code": rng.choice([10, 200, 3000], 200),
        }
    )
    with config_context(transform_output="pandas"):
        rows, _ = TableSampler(SMOTENC(selection)).fit_resample(X, np.arange(200) < 40)
    assert set(rows.code) == set(X.code)
    assert not rows.x[200:].isin(X.x).any()
    for invalid_selection, cause in [([0], "'id'"), ([4], "4 columns"), (["town"], "'town'")]:
        with pytest.raises(InputError, match=cause):
            TableSampler(SMOTENC(invalid_selection)).fit_resample(X, np.arange(200) < 40)


@pytest.mark.parametrize("sampler", [SMOTE, GISMOTE, SMOTECU])
@pytest.mark.parametrize("missing_fraction", [0.9, 0.3])
def test_synthetic_rows_keep_class_missing_fractions(rng, sampler, missing_fraction):
    X = pd.DataFrame(rng.normal(size=(3000, 5))).assign(
        grade=rng.choice(list("aabc"), 3000),
        amount=rng.random(3000),
        ok=rng.choice(["y", "n"], 3000),
    )
    incomplete_columns = ["grade", "amount", "ok"]
    X[incomplete_columns] = X[incomplete_columns].mask(rng.random((3000, 3)) < missing_fraction)
    y = np.arange(3000) < 500
    rows, labels = TableSampler(sampler(random_state=0)).fit_resample(X, y)
    before, after = (
        X[y][incomplete_columns].isna().mean(),
        rows[labels][incomplete_columns].isna().mean(),
    )
    np.testing.assert_allclose(after, before, atol=0.02)
    assert (rows.grade[labels] == "a").mean() == pytest.approx((X.grade[y] == "a").mean(), abs=0.05)


@pytest.mark.parametrize("sampler", [None, SMOTE(), SMOTECU(), RandomOverSampler()], ids=str)
def test_polars_input_returns_polars_output(make_mixed_table, sampler):
    frame, labels = make_mixed_table()
    X = pl.from_pandas(frame).with_columns(
        pl.col("shape").cast(pl.Enum(["round", "flat"])), id=2**62 + pl.int_range(120)
    )
    y = pl.Series("churn", labels.tolist())
    table_sampler = TableSampler(sampler)
    rows, resampled = table_sampler.fit_resample(X, y)
    assert (rows.schema, resampled.name, resampled.dtype) == (X.schema, "churn", y.dtype)
    source = table_sampler.lineage_.source_row.dropna().astype(int)
    assert_frame_equal(rows[source.index.tolist()], X[source.tolist()])
    assert resampled[source.index.tolist()].equals(y[source.tolist()])
    assert rows["ratio"].null_count() == 0


@pytest.mark.parametrize("sparse_type", [sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix])
@pytest.mark.parametrize("sampler", [GISMOTE(), RandomUnderSampler()], ids=str)
def test_sparse_input_returns_sparse_output_without_densifying(rng, sparse_type, sampler):
    sparse_block = sparse.random(300, 200_000, density=1e-4, random_state=rng)
    X = sparse_type(sparse.hstack([sparse_block, rng.random((300, 3))]).astype("float32"))
    table_sampler = TableSampler(sampler)
    tracemalloc.start()
    rows, labels = table_sampler.fit_resample(X, np.arange(300) < 60)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 200_000 * 4 / 10
    assert (type(rows), rows.dtype, rows.shape[0]) == (sparse_type, X.dtype, len(labels))

    rows, X = sparse.csr_matrix(rows), sparse.csr_matrix(X)
    for row, origin in zip(rows, table_sampler.lineage_.itertuples(), strict=True):
        if origin.is_new:
            parents = X[[origin.parent_1, origin.parent_2]]
            assert set(row.indices) <= set(parents.indices)
            assert row.nnz >= parents.getnnz(axis=1).min()
        else:
            assert (row != X[origin.source_row]).nnz == 0


def test_each_diagnostic_emits_one_warning(make_mixed_table):
    X, y = make_mixed_table()
    sampler = TableSampler(SMOTE())
    with pytest.warns(ResampleKitWarning) as caught:
        sampler.fit_resample(X, y.mask(np.arange(120) == 0))
    assert [str(warning.message) for warning in caught] == sampler.notices_
    assert "1 row(s) have no label" in sampler.notices_[-1]
    assert {warning.filename for warning in caught} == {__file__}


def test_works_as_pipeline_step_and_retains_no_rows(rng):
    X, y = rng.random((100, 3)), np.arange(100) % 5 == 0
    sampler = TableSampler(SMOTE())
    assert len(cross_val_score(make_pipeline(clone(sampler), LogisticRegression()), X, y)) == 5
    sampler.fit_resample(X, y)
    assert vars(sampler).keys() == {"sampler", "kinds", "lineage_", "notices_"}
    assert pickle.dumps(sampler.sampler) == pickle.dumps(SMOTE())


@pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")
def test_unlabeled_row_does_not_affect_column_types():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"sign": rng.choice([-1, 1], 80), "size": rng.normal(size=80)})
    y = np.where(np.arange(80) < 15, "minority", "majority").astype(object)
    X.loc[79], y[79] = [17, 400.0], None
    rows, _ = TableSampler(SMOTE(random_state=0)).fit_resample(X, y)
    assert set(rows["sign"]) == {-1, 1}
