import numpy as np
import pytest
from imblearn.metrics import geometric_mean_score
from imblearn.over_sampling import ADASYN, SMOTE, BorderlineSMOTE
from imblearn.pipeline import make_pipeline
from optuna.distributions import IntDistribution
from optuna.trial import TrialState
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from resample_kit import GISMOTE, SMOTECU, ClassifierSpec, InputError, SamplerSearchCV, SamplerSpec
from resample_kit.search import tuner
from resample_kit.search.pruning import Pruner, compute_promotion_fraction

DEFAULT_CV = StratifiedKFold(5, shuffle=True, random_state=0)


def make_search(samplers, n_trials, classifier="knn", **options):
    return SamplerSearchCV(classifier, samplers, n_trials=n_trials, n_jobs=1, **options)


def score_pipeline(X, y, *steps):
    y_pred = cross_val_predict(make_pipeline(StandardScaler(), *steps), X, y, cv=DEFAULT_CV)
    return geometric_mean_score(y, y_pred)


class FailingSampler:
    def __init__(self, k=1):
        self.k = k

    def fit_resample(self, X, y):
        raise RuntimeError("simulated failure")


class DropFirstSampler(FailingSampler):
    def fit_resample(self, X, y):
        return X[self.k :], y[self.k :]


@pytest.mark.parametrize(
    ("name", "sampler_class"),
    [
        ("smote", SMOTE),
        ("adasyn", ADASYN),
        ("borderline-smote", BorderlineSMOTE),
        ("gi-smote", GISMOTE),
        ("smotecu", SMOTECU),
    ],
)
@pytest.mark.parametrize(
    ("classifier", "classifier_class"),
    [("knn", KNeighborsClassifier), ("logreg", LogisticRegression)],
)
def test_trial_scores_match_equivalent_pipeline(
    imbalanced, name, sampler_class, classifier, classifier_class
):
    """Caching between trials must not change any score."""
    X, y = imbalanced(class_sep=0.6)
    trials = make_search([name], 8, classifier).fit(X, y).trials_
    trials = trials[(trials["sampler"] == name) & (trials["state"] == "complete")]
    assert len(trials) >= 2
    prefix = f"{name}."
    for trial in trials.to_dict("records"):
        params = {key.removeprefix(prefix): trial[key] for key in trial if key.startswith(prefix)}
        if ratio := params.pop("ratio", None):
            params["sampling_strategy"] = lambda y, ratio=ratio: {1: round((y == 0).sum() * ratio)}
        sampler = sampler_class(**params, random_state=0)
        assert trial["score"] == pytest.approx(score_pipeline(X, y, sampler, classifier_class()))


def test_defaults_run_first_and_gi_smote_gets_its_declared_fraction(imbalanced):
    search = make_search(None, 60).fit(*imbalanced())
    trials, sampler_names = search.trials_, list(search.result_["samplers"])
    assert list(trials["sampler"][: len(sampler_names)]) == sampler_names
    gi_smote_trials = trials[trials["sampler"] == "gi-smote"]
    parameters = [f"gi-smote.{name}" for name in ("k1", "k2", "sigma1", "sigma2")]
    assert gi_smote_trials.iloc[0][parameters].tolist() == [5, 5, 0.4, 0.25]
    assert len(gi_smote_trials) >= 27
    assert (gi_smote_trials[parameters].nunique() > 3).all()
    assert gi_smote_trials["gi-smote.ratio"].max() > 1
    assert search.result_["samplers"]["gi-smote"]["tuned"]
    assert "pruned" not in set(gi_smote_trials["state"])  # cheap trials are not pruned
    for name in ("smotecu", "smote", "random-under", "random-over"):
        assert search.result_["samplers"][name]["trials"] >= 3


def test_minority_count_bounds_k_neighbors(imbalanced):
    X, y = imbalanced(200, (0.965, 0.035))
    assert y.sum() == 7
    trials = make_search(["smote"], 20).fit(X, y).trials_
    assert "inapplicable" not in set(trials["state"])
    assert trials["smote.k_neighbors"].max() == 4


def test_sampler_that_changes_no_rows_is_inapplicable(imbalanced):
    search = make_search(["adasyn", "borderline-smote", "smote"], 20)
    trials = search.fit(*imbalanced(class_sep=30)).trials_
    no_op_trials = trials[trials["sampler"].isin(["adasyn", "borderline-smote"])]
    assert set(no_op_trials["state"]) == {"inapplicable"}
    assert no_op_trials["reason"].str.contains("changed nothing").any()
    assert search.best_params_["sampler"] == "smote"


def test_sampler_that_always_fails_is_dropped(imbalanced):
    spec = SamplerSpec("failing", FailingSampler, {"k": IntDistribution(1, 1000)})
    search = make_search([spec, "smote"], 60).fit(*imbalanced())
    failed = [trial for trial in search.study_.trials if trial.params["sampler"] == "failing"]
    assert 1 <= len(failed) <= 10
    assert {trial.state for trial in failed} == {TrialState.PRUNED}
    assert failed[0].user_attrs["reason"] == "RuntimeError: simulated failure"


def test_reasons_are_grouped_when_all_trials_fail(imbalanced, tmp_path):
    spec = SamplerSpec("failing", FailingSampler, {"k": IntDistribution(1, 1000)})
    with pytest.raises(InputError, match=r"\d+ x failing: RuntimeError: simulated failure"):
        make_search([spec], 30).fit(*imbalanced(), run_dir=tmp_path)
    assert not list(tmp_path.glob("*.joblib"))


def test_duplicate_candidates_are_evaluated_once(imbalanced):
    spec = SamplerSpec("small", DropFirstSampler, {"k": IntDistribution(1, 3)})
    trials = make_search([spec], 25).fit(*imbalanced()).trials_
    assert sorted(trials.loc[trials["folds"] > 0, "small.k"].dropna()) == [1, 2, 3]
    assert (trials["state"] == "repeat").sum() == 21


def test_class_weight_keys_refer_to_labels(imbalanced):
    X, y = imbalanced(class_sep=0.5)
    classifier, labels = LogisticRegression(class_weight={1: 6, 2: 1}), 2 - y
    trials = make_search(["smote"], 3, classifier).fit(X, labels).trials_
    assert trials["score"][0] == pytest.approx(score_pipeline(X, labels, classifier))


def test_one_vs_one_decision_function_matches_one_vs_rest(imbalanced):
    X, y = imbalanced(weights=(0.6, 0.25, 0.15))
    ovo, ovr = (
        make_search(["smote"], 3, SVC(decision_function_shape=shape)).fit(X, y)
        for shape in ("ovo", "ovr")
    )
    assert ovo.estimate_ == ovr.estimate_


def test_best_score_and_params_belong_to_one_trial(imbalanced):
    X, y = imbalanced(class_sep=0.6)
    search = make_search(None, 25, "logreg").fit(X, y)
    best = search.trials_.loc[search.result_["sampler"]["trial"]]
    assert best["score"] == search.best_score_
    for name, value in search.best_params_.items():
        column = name.replace("classifier__", "logreg.")
        assert best[column if column in best else f"{best['sampler']}.{name}"] == value


def test_highest_score_is_selected_without_soft_labels(imbalanced):
    X, y = imbalanced(class_sep=0.6)
    search = make_search(["none", "smote", "smotecu", "random-under"], 25, "logreg").fit(X, y)
    assert search.best_score_ == search.trials_["score"].max()
    for summary in search.result_["samplers"].values():
        assert summary["tuned"]["score"] >= summary["default"]["score"]


def test_tuned_sampler_reproduces_its_score_in_user_pipeline(imbalanced):
    X, y = imbalanced(class_sep=0.6)
    search = make_search(["gi-smote"], 15).fit(X, y)
    namespace = {}
    imports, expression = search.result_["sampler"]["python"]
    exec(f"{imports}\nsampler = {expression}", namespace)
    for sampler in (search.samplers_["gi-smote"], namespace["sampler"]):
        assert type(sampler) is GISMOTE
        score = score_pipeline(X, y, sampler, KNeighborsClassifier())
        assert score == pytest.approx(search.best_score_)


def test_selection_bias_is_reported_on_noise():
    best_trials = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(200, 4)), rng.random(200) < 0.15
        best_trials.append(make_search(["gi-smote"], 20).fit(X, y).result_["sampler"])
    assert np.mean([best["luck"] for best in best_trials]) > 0.02
    assert np.mean([best["score"] - best["luck"] for best in best_trials]) < 0.55


def test_tuned_threshold_is_reported_as_an_alternative(imbalanced):
    X, y = imbalanced(1000, (0.95, 0.05), class_sep=0.5)
    result = make_search(["smote"], 2, "logreg").fit(X, y).result_
    baseline, smote = (result["samplers"][name]["default"]["score"] for name in ("none", "smote"))
    assert baseline < smote - 0.1
    assert result["alternatives"]["a moved threshold"] == pytest.approx(smote, abs=0.05)


@pytest.mark.parametrize("n_folds", [2, 5, 12])
def test_costly_trials_are_pruned_for_any_fold_count(imbalanced, n_folds):
    spec = ClassifierSpec("costly", KNeighborsClassifier, cost=1000)
    search = make_search(["gi-smote"], 20, spec, cv=n_folds, in_flight=1)
    trials = search.fit(*imbalanced(class_sep=0.5)).trials_
    pruned = trials[trials["state"] == "pruned"]
    assert len(pruned) >= 8
    assert pruned["folds"].max() < n_folds
    assert set(trials["state"][:2]) == {"complete"}


def test_pruner_promotes_the_given_fraction_of_each_bracket():
    pruner = Pruner(n_folds=5)
    for score in range(101):
        pruner.record_trial("a", {1: score, 2: score} if score > 75 else {1: score})
    pruner.record_trial("b", {1: -5.0})
    assert pruner.compute_thresholds("a", 0.25) == ((1, 75), (2, 88))
    assert pruner.compute_thresholds("b", 0.25) == ((1, -5),)
    assert pruner.compute_thresholds("a", 1) == pruner.compute_thresholds("new", 0.25) == ()


def test_promotion_fraction_decreases_with_cost():
    assert compute_promotion_fraction(1, 500, 8) == 1
    assert 1 > compute_promotion_fraction(1, 20_000, 8) >= compute_promotion_fraction(30, 20_000, 8)


def test_subsample_for_samplers_preserves_class_ratio(imbalanced, monkeypatch):
    monkeypatch.setattr(tuner, "NAMED_TRIAL_ROWS", 1500)
    row_counts, minority_fractions = [], []

    class RecordingSampler(DropFirstSampler):
        def fit_resample(self, X, y):
            row_counts.append(len(y))
            minority_fractions.append(y.mean())
            return super().fit_resample(X, y)

    X, y = imbalanced(12_000, (0.96, 0.04))
    slow_spec = SamplerSpec("slow", DropFirstSampler, max_rows=2000)
    search = make_search([RecordingSampler, slow_spec], 2, "logreg").fit(X[:6000], y[:6000])
    assert min(row_counts) == pytest.approx(1500, abs=2)
    assert minority_fractions == pytest.approx([y[:6000].mean()] * len(row_counts), abs=0.002)
    [notice] = [text for text in search.result_["notices"] if text.startswith("slow is excluded")]
    assert "2,000 rows" in notice
    assert search.estimate_.low < search.score(X[6000:], y[6000:]) < search.estimate_.high


def test_oversampling_ratio_is_bounded_with_many_minority_classes():
    y = np.append(np.zeros(3000, dtype=int), np.repeat(np.arange(1, 31), 10))
    X = np.random.default_rng(0).normal(size=(len(y), 3)) + (y > 0)[:, None]
    trials = make_search(["random-over"], 3).fit(X, y).trials_
    assert 30 * 2400 * trials["random-over.ratio"].max() < 5 * len(y)
