import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import ADASYN, SMOTE, SVMSMOTE, BorderlineSMOTE, RandomOverSampler

from resample_kit import GISMOTE, InputError, TableSampler
from resample_kit.data_checks.dataset_builder import build_dataset


def find_included_indices(X, y):
    return build_dataset(X, y).row_indices


@pytest.mark.parametrize("sampler_class", [SMOTE, ADASYN, BorderlineSMOTE, SVMSMOTE, GISMOTE])
@pytest.mark.parametrize("column_count", [2, 8])
def test_appended_synthetic_rows_are_excluded(make_noise, sampler_class, column_count):
    X, y = make_noise(500, column_count=column_count)
    dataset = build_dataset(*sampler_class(random_state=0).fit_resample(X, y))
    assert dataset.row_indices.tolist() == list(range(500))
    assert dataset.diagnostics[-1].code == "synthetic-rows"


@pytest.mark.parametrize(
    ("ratio", "scale", "reduce_precision"),
    [
        (1.0, 1, lambda X: X),
        (0.22, 1, lambda X: X),
        (0.3, [1e4, 1, 10, 0.01, 1, 100], lambda X: X),
        (1.0, 1, lambda X: X.round(3)),
        (1.0, 1, lambda X: X.astype("float32")),
    ],
)
def test_shuffled_and_rounded_synthetic_rows_are_excluded(
    make_noise, ratio, scale, reduce_precision
):
    X, y = make_noise(1000, column_count=6, positive_rate=0.1)
    X, y = SMOTE(sampling_strategy=ratio, random_state=0).fit_resample(X * scale, y)
    order = np.random.default_rng(0).permutation(len(y))
    included_indices = order[find_included_indices(reduce_precision(X).iloc[order], y[order])]
    assert np.count_nonzero(included_indices < 1000) >= 998
    assert np.count_nonzero(included_indices >= 1000) <= 0.03 * (len(y) - 1000) + 1


def test_few_shuffled_synthetic_rows_share_a_fold_with_their_parents(make_noise):
    X, y = make_noise(1000, column_count=6, positive_rate=0.1)
    X, y = SMOTE(sampling_strategy=0.16, random_state=0).fit_resample(X, y)
    order = np.random.default_rng(0).permutation(len(y))
    groups = build_dataset(X.iloc[order], y[order]).split_groups
    real_row_counts = np.bincount(groups, order < 1000)
    assert (real_row_counts[groups[order >= 1000]] >= 2).mean() > 0.95


def test_synthetic_rows_are_excluded_from_multiclass_mixed_type_table(make_noise):
    X, _ = make_noise(900)
    rng = np.random.default_rng(1)
    y = rng.choice(3, 900, p=[0.8, 0.12, 0.08])
    X = X.assign(category=rng.choice(list("abcd"), 900), x0=X.x0.mask(rng.random(900) < 0.2))
    X, y = TableSampler(SMOTE(random_state=0)).fit_resample(X, y)
    assert find_included_indices(X, y).tolist() == list(range(900))


def test_fractions_in_integer_columns_identify_synthetic_rows():
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(1000, 8)).astype(float), rng.random(1000) < 0.1
    X, y = SMOTE(random_state=0).fit_resample(X, y)
    assert find_included_indices(X, y).tolist() == list(range(1000))


def test_unidentifiable_synthetic_rows_raise_with_cause_and_remedy(make_noise):
    X, y = make_noise(600, column_count=10, positive_rate=0.1)
    X, y = SMOTE(random_state=0).fit_resample(X, y)
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X.round(1).iloc[order], y[order]
    with pytest.raises(InputError, match=r"SMOTE.*before resampling"):
        build_dataset(X, y)
    assert len(find_included_indices(X.assign(is_new=False), y)) == len(y)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("positive_rate", [0.1, 0.5])
def test_real_rows_that_are_collinear_by_chance_are_included(make_noise, seed, positive_rate):
    X, y = make_noise(1500, seed, 4, positive_rate)
    X_low_variance = X.mul(np.where(y, 0.3, 1), axis=0)
    for table in (
        X.iloc[:, :2],
        (3 * X).round(),
        (8 * X_low_variance).round(),
        (3 * X).round() / 7,
        X.assign(x1=2 * X.x0, x2=X.x0 + 1, x3=-X.x0),
    ):
        assert len(find_included_indices(table, y)) == 1500


@pytest.mark.parametrize("format_flag", [bool, int, str, lambda is_new: "yes" if is_new else "no"])
@pytest.mark.parametrize("columns", [["is_new"], ["is_new", "source_row", "parent_1", "parent_2"]])
def test_lineage_columns_mark_synthetic_rows_and_are_not_features(format_flag, columns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(list("abcde"), (300, 6))).add_prefix("c")
    sampler = TableSampler(SMOTE(random_state=0))
    X_resampled, y = sampler.fit_resample(X, rng.random(300) < 0.2)
    lineage = sampler.lineage_.set_axis(X_resampled.index)
    lineage = lineage.assign(is_new=lineage.is_new.map(format_flag))
    dataset = build_dataset(X_resampled.join(lineage[columns]), y)
    assert dataset.row_indices.tolist() == list(range(300))
    assert [parser.name for parser in dataset.schema.parsers] == list(X)


@pytest.mark.parametrize("is_new", [np.arange(300) % 3 == 0, np.arange(300) > 200])
def test_unrelated_boolean_named_is_new_is_a_feature(make_noise, is_new):
    X, y = make_noise()
    dataset = build_dataset(X.assign(is_new=is_new), y)
    assert (len(dataset.y), dataset.schema.column_types["is_new"]) == (300, "flag")


def test_class_with_only_synthetic_rows_is_rejected(make_noise):
    X, y = make_noise()
    with pytest.raises(InputError, match="Class '1' has no other rows"):
        build_dataset(X.assign(is_new=y == 1, source_row=np.nan), y)


def test_boolean_named_is_new_that_marks_only_minority_rows_is_a_feature(make_noise):
    X, y = make_noise(1000, positive_rate=0.1)
    dataset = build_dataset(X.assign(is_new=(y == 1) & (np.arange(1000) % 5 < 3)), y)
    assert (len(dataset.y), dataset.schema.column_types["is_new"]) == (1000, "flag")


def test_lineage_with_removed_real_rows_is_reported_or_rejected(make_noise):
    X, y = make_noise()
    X = X.assign(is_new=False, source_row=np.arange(300) * 11 // 10)
    assert build_dataset(X, y).diagnostics[-1].code == "removed-rows"
    with pytest.raises(InputError, match=r"removed 2\d real row.*before resampling"):
        build_dataset(X.assign(is_new=np.arange(300) >= 250), y)


@pytest.mark.parametrize(
    ("sampler", "make_values"),
    [
        (SMOTE(), lambda rng: rng.integers(1, 6, (1000, 12))),
        (SMOTE(), lambda rng: rng.normal(size=(1000, 5))),
        (SMOTE(sampling_strategy=0.5), lambda rng: rng.normal(size=(1000, 6))),
        (RandomOverSampler(shrinkage=0.3), lambda rng: rng.normal(size=(1000, 8))),
    ],
)
def test_coarse_oversampling_is_excluded_if_appended_and_rejected_if_shuffled(sampler, make_values):
    rng = np.random.default_rng(0)
    y = np.arange(1000) % 12 == 0
    X, y = sampler.set_params(random_state=0).fit_resample(make_values(rng), y)
    assert find_included_indices(X.round(1), y).tolist() == list(range(1000))
    order = rng.permutation(len(y))
    with pytest.raises(InputError, match="oversampling"):
        build_dataset(X.round(1)[order], y[order])


def test_appended_copies_of_categorical_rows_are_excluded():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(list("abcd"), (9000, 5))).add_prefix("c")
    X, y = RandomOverSampler(random_state=0).fit_resample(X, np.arange(9000) % 9 == 0)
    assert find_included_indices(X, y).tolist() == list(range(9000))


@pytest.mark.parametrize("shuffle", [False, True])
def test_synthetic_rows_of_every_class_are_excluded(make_noise, shuffle):
    X, y = make_noise(600, column_count=8, positive_rate=0.1)
    X, y = SMOTE(sampling_strategy={0: 900, 1: 900}, random_state=0).fit_resample(X, y)
    order = np.random.default_rng(0).permutation(1800) if shuffle else np.arange(1800)
    included_indices = order[find_included_indices(X.iloc[order], y[order])]
    assert np.count_nonzero(included_indices < 600) >= 598
    assert np.count_nonzero(included_indices >= 600) <= 30


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("shape", ["line", "rays", "ramps", "path"])
def test_real_rows_on_lines_are_included(make_noise, shape, is_sorted):
    X, _ = make_noise(1000, column_count=4)
    rng = np.random.default_rng(1)
    y = np.arange(1000) >= 900 if is_sorted else np.arange(1000) % 10 == 0
    vertices, segments = rng.normal(size=(40, 4)), np.arange(100) // 5
    starts, ends = {
        "line": (vertices[0], vertices[1]),
        "rays": (np.zeros(4), 3 * vertices[segments % 3]),
        "ramps": (vertices[segments], vertices[20 + segments]),
        "path": (vertices[segments], vertices[1 + segments]),
    }[shape]
    fractions = np.arange(100) % 5 / 5 if shape in ("ramps", "path") else rng.random(100)
    X[y] = starts + fractions[:, None] * (ends - starts)
    dataset = build_dataset(X.round(4), y)
    assert len(dataset.y) == 1000
    if shape == "ramps":  # new rows belong to new ramps
        assert len(np.unique(dataset.split_groups[y])) < 35


@pytest.mark.parametrize("scale", [1, 0.4, 0.01])
def test_appended_real_minority_rows_are_included(make_noise, scale):
    X, y = make_noise(800, column_count=8, positive_rate=0.1)
    appended, _ = make_noise(300, seed=1, column_count=8)
    center = X[y == 1].iloc[0] if scale < 0.1 else 0
    X, y = pd.concat([X, center + scale * appended]), np.r_[y, np.ones(300, dtype=int)]
    assert len(find_included_indices(X, y)) == 1100
