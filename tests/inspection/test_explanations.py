import pickle
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import random as sparse_random
from sklearn.inspection import permutation_importance
from sklearn.metrics import roc_auc_score

from resample_kit import InputError, SamplerSearchCV
from resample_kit.inspection import shapley
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.stored import use_plain_pickling

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")


def fit_search(X, y, estimator="logreg", n_jobs=1, sample_weight=None):
    search = SamplerSearchCV(estimator, ["random-under"], n_trials=2, n_jobs=n_jobs)
    return search.fit(X, y, sample_weight=sample_weight)


def make_dataset(row_count, seed, noise_column_count=3):
    """Return `(X, y)` in which only x0, x1 and ward are informative."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(row_count, noise_column_count + 2))).add_prefix("x")
    X["ward"] = rng.choice(["east", "west", "north"], row_count)
    log_odds = 2.2 * X["x0"] - 1.1 * X["x1"] + 1.8 * (X["ward"] == "north") - 4
    return X, np.where(log_odds + rng.logistic(size=row_count) > 0, "ill", "well")


def get_top_columns(reasons):
    return reasons["reason_1"].str.split(" = ").str[0]


@pytest.fixture(scope="module")
def model():
    return fit_search(*make_dataset(1500, 0), "auto").model_


def test_importances_rank_informative_columns_first_and_match_scikit_learn(model):
    importances, (X, y) = model.importances_, make_dataset(3000, 1)
    assert list(importances) == ["importance", "low", "high"]
    assert importances.index[0] == "x0"
    assert set(importances.index[:3]) == {"x0", "x1", "ward"}
    assert (importances["low"][:3] > 0).all()
    expected = permutation_importance(model, X, y, scoring="roc_auc", n_repeats=2, random_state=0)
    actual = importances["importance"][X.columns]
    np.testing.assert_allclose(actual, expected.importances_mean, atol=0.04)


def test_importances_do_not_depend_on_n_jobs(model):
    parallel = fit_search(*make_dataset(1500, 0), "auto", n_jobs=2).model_
    pd.testing.assert_frame_equal(parallel.importances_, model.importances_, check_exact=True)


def test_importances_use_sample_weight():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 2)), columns=["a", "b"])
    is_upweighted = np.arange(1500) < 500
    y = np.where(is_upweighted, X["a"], X["b"]) > 1
    assert fit_search(X, y).model_.importances_.index[0] == "b"
    weighted = fit_search(X, y, sample_weight=1 + 30 * is_upweighted).model_
    assert weighted.importances_.index[0] == "a"


def test_informative_columns_are_identified_in_wide_table():
    X, y = make_dataset(1500, 2, noise_column_count=100)
    model = fit_search(X.iloc[:, ::-1], y).model_
    assert len(model.importances_) == X.shape[1]
    assert set(model.importances_.index[:3]) == {"x0", "x1", "ward"}
    predicted_positives = X[(model.predict(X) == "ill") & (X["x0"] > 1.5)]
    assert get_top_columns(model.reasons(predicted_positives, 1)).eq("x0").mean() > 0.9


def test_weak_subgroups_of_stored_model_follow_decision_rule():
    X, y = make_dataset(4000, 3)
    X["site"] = np.random.default_rng(0).choice(["A", "B", "C", "D"], len(X))
    is_site_b = (X["site"] == "B").to_numpy()
    y[is_site_b] = np.random.default_rng(1).permutation(y[is_site_b])
    search = fit_search(X, y)
    probabilities, is_ill = search.held_out_["probability_ill"].to_numpy(), y == "ill"
    expected_auc = roc_auc_score(is_ill[is_site_b], probabilities[is_site_b])
    stored = pickle.loads(pickle.dumps(search.model_))
    for model in (stored, stored.with_rule(flag_rate=0.15)):
        weak = model.weak_subgroups_.set_index(["column", "value", "measure"])
        recall, auc = weak.loc["site", "B", "recall"], weak.loc["site", "B", "roc-auc"]
        y_pred = probabilities > model.threshold_
        assert recall["rows"] == is_site_b.sum()
        assert recall["estimate"] == pytest.approx(y_pred[is_ill & is_site_b].mean(), abs=0.02)
        assert recall["overall"] == pytest.approx(y_pred[is_ill].mean(), abs=0.02)
        assert auc["estimate"] == pytest.approx(expected_auc, abs=0.01)
        assert not {"x2", "x3", "x4"} & set(model.weak_subgroups_["column"])


def test_sampled_shapley_values_approximate_exact_values():
    def compute_log_odds(X):
        return X[..., 0] * X[..., 1] + 2 * np.maximum(X[..., 2], X[..., 0]) - X[..., 3]

    rng = np.random.default_rng(0)
    background, rows = rng.normal(size=(24, 4)), 2 * rng.normal(size=(30, 4))
    ensemble = SimpleNamespace(
        learners=[],
        pipeline=SimpleNamespace(schema=None),
        predict_log_probabilities=lambda table: np.outer([0, 1], compute_log_odds(table.values)),
    )
    exact = np.zeros_like(rows)
    for order in permutations(range(4)):
        mixed = np.tile(background, (len(rows), 1, 1))
        for column in order:
            before = compute_log_odds(mixed)
            mixed[..., column] = rows[:, None, column]
            exact[:, column] += (compute_log_odds(mixed) - before).mean(axis=1) / 24
    sampled = shapley.compute_shapley_values(
        ensemble,
        ParsedTable(rows),
        np.ones(len(rows), dtype=int),
        n_classes=2,
        background=background,
        importances=None,
    )
    np.testing.assert_allclose(sampled.sum(axis=1), exact.sum(axis=1))
    assert np.corrcoef(sampled.ravel(), exact.ravel())[0, 1] > 0.98


def test_reasons_show_input_values_and_do_not_depend_on_other_rows(model):
    X, _ = make_dataset(200, 4)
    X = X.round(3).set_axis(range(1000, 1200))
    X.loc[1000] = 3.125, 0.2, 0, 0, 0, "north"
    X.loc[1001] = -3.5, np.nan, 0, 0, 0, "east"
    reasons = model.reasons(X, 7)
    assert reasons.loc[1000][:2].tolist() == [
        "x0 = 3.125 (towards ill)",
        "ward = north (towards ill)",
    ]
    assert reasons.loc[1001, "reason_1"] == "x0 = -3.5 (towards well)"
    assert reasons.loc[1001].str.startswith("x1 = (empty)").any()
    assert reasons["reason_7"].isna().all()
    assert get_top_columns(reasons).isin(["x0", "x1", "ward"]).mean() > 0.95
    pd.testing.assert_frame_equal(model.reasons(X[5:9], 7), reasons[5:9])
    assert model.reasons(X.loc[1000].to_dict(), 1).iloc[0, 0] == reasons.iloc[0, 0]
    with pytest.raises(InputError, match="positive integer"):
        model.reasons(X, 0)


def test_large_svm_is_explained_with_fewer_permutations(monkeypatch):
    monkeypatch.setattr(shapley, "MAX_SUPPORT_VECTORS", 10)
    X, y = make_dataset(600, 5)
    model = fit_search(X, y, "svm").model_
    assert model.importances_.index[0] == "x0"
    assert get_top_columns(model.reasons(X[X["x0"] > 2], 1)).eq("x0").mean() > 0.9


def test_multiclass_reasons_explain_predicted_class():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(900, 3)), columns=[*"abc"])
    y = np.select([X["a"] > 1.2, X["b"] > 1.4], ["first", "second"], "neither")
    rows = pd.DataFrame({"a": [2.5, -0.2], "b": [-0.2, 2.5], "c": [2.5, 2.5]})
    model = fit_search(X, y).model_
    reasons = model.reasons(rows, 1)["reason_1"].tolist()
    assert reasons == ["a = 2.5 (towards first)", "b = 2.5 (towards second)"]
    assert set(model.importances_.index[:2]) == {"a", "b"}
    assert list(model.with_rule(metric="f1").weak_subgroups_)[:2] == ["column", "value"]


def test_text_column_is_explained_and_no_training_value_is_stored():
    rng, row_count = np.random.default_rng(0), 600
    y = rng.random(row_count) < 0.2
    X = pd.DataFrame({"amount": rng.lognormal(5, 1, row_count)})
    X["note"] = [
        f"secret call {index} {'cancel now' if label else 'all fine'}"
        for index, label in enumerate(y)
    ]
    X["shop_id"] = [f"secret{number}" for number in rng.integers(0, 12, row_count)]
    model = fit_search(X, y).model_
    assert get_top_columns(model.reasons(X[y][:20], 1)).eq("note").all()
    with use_plain_pickling():  # uncompressed, so that the bytes can be searched
        stored = pickle.dumps([model.profile, model.importances, model.subgroups])
    assert b"secret" not in stored
    assert not any(amount.tobytes() in stored for amount in X["amount"].to_numpy())


def test_sparse_matrix_is_explained_and_evaluated():
    X = sparse_random(400, 130, 0.1, "csr", random_state=0).tolil()
    y = np.arange(400) % 5 == 0
    X[:, 7] = 1 + 2 * y[:, None]
    X = X.tocsr()
    model = fit_search(X[:250], y[:250]).model_
    assert model.reasons(X[:1], 1).iloc[0, 0] == "column_8 = 3 (towards True)"
    assert model.evaluate(X[250:], y[250:]).holds
