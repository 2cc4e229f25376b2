import sys

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from resample_kit.classifiers import base, forest
from resample_kit.classifiers.boosting import BoostedTrees
from resample_kit.classifiers.forest import Forest
from resample_kit.classifiers.hash_forest import HashForest
from resample_kit.classifiers.kernel import KernelMachine
from resample_kit.classifiers.linear import SparseLinear
from resample_kit.classifiers.neighbors import NeighborsClassifier
from resample_kit.classifiers.rbf_network import RBFNetwork
from resample_kit.classifiers.row_retention import retains_training_rows
from resample_kit.classifiers.self_paced import SelfPacedEnsemble
from resample_kit.exceptions import InputError


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_neighbors_probabilities_match_scikit_learn(imbalanced, weights):
    X, y = imbalanced(400, (0.8, 0.19, 0.01))
    actual = NeighborsClassifier(7, weights).fit(X[:300], y[:300]).predict_proba(X[300:])
    expected = KNeighborsClassifier(7, weights=weights).fit(X[:300], y[:300]).predict_proba(X[300:])
    assert actual == pytest.approx(expected)


def test_tied_neighbors_vote_by_class_frequency_in_any_row_order():
    X, y = np.zeros((1000, 1)), (np.arange(1000) < 200).astype(int)
    for labels in (y, y[::-1]):
        probabilities = NeighborsClassifier(5).fit(X, labels).predict_proba(X[:1])
        assert probabilities[0, 1] == pytest.approx(0.2)


def test_rbf_network_learns_circular_boundary():
    X = np.random.default_rng(0).normal(size=(800, 2))
    y = np.hypot(*X.T) < 1
    assert RBFNetwork(random_state=0).fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.93


@pytest.mark.parametrize("class_fractions", [(0.8, 0.2), (0.6, 0.3, 0.1)])
def test_rbf_network_output_matches_ridge_classifier(imbalanced, class_fractions):
    X, y = imbalanced(400, class_fractions)
    network = RBFNetwork(random_state=0).fit(X, y)
    activations = network._compute_activations(X)
    ridge = RidgeClassifier(alpha=network.alpha).fit(activations, y)
    assert np.array_equal(network.decision_function(X), ridge.decision_function(activations))
    assert np.array_equal(network.predict(X), ridge.predict(activations))


@pytest.mark.parametrize(
    "learner_class", [BoostedTrees, Forest, HashForest, KernelMachine, SelfPacedEnsemble]
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_learner_detects_circular_minority_region(learner_class, n_classes):
    X = np.random.default_rng(0).normal(size=(2000, 3))
    y = (np.hypot(X[:, 0], X[:, 1]) < 0.5) * np.where(X[:, 2] > 0, 1, n_classes - 1)
    probabilities = learner_class(random_state=0).fit(X[:1400], y[:1400]).predict_proba(X[1400:])
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert roc_auc_score(y[1400:] == 1, probabilities[:, 1]) > 0.95


@pytest.mark.parametrize("class_fractions", [(0.8, 0.2), (0.6, 0.3, 0.1)])
def test_flattened_forest_matches_its_trees(imbalanced, monkeypatch, class_fractions):
    trees = []

    class RecordingTree(ExtraTreeClassifier):
        def fit(self, *args, **kwargs):
            trees.append(super().fit(*args, **kwargs))
            return self

    monkeypatch.setattr(forest, "ExtraTreeClassifier", RecordingTree)
    X, y = imbalanced(900, class_fractions, class_sep=0.5)
    X[::7, 0] = np.nan
    classifier = Forest(n_trees=8, min_leaf=2, random_state=0).fit(X[:600], y[:600])
    ranks = classifier._transform_to_ranks(X[600:])
    votes = np.mean([tree.predict_proba(ranks) for tree in trees], axis=0)
    smoothing = 2 * forest.VOTE_SMOOTHING
    expected = (votes + smoothing / len(class_fractions)) / (1 + smoothing)
    assert classifier.predict_proba(X[600:]) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("class_fractions", [(0.8, 0.2), (0.6, 0.3, 0.1)])
def test_hash_tree_votes_for_row_with_longest_common_prefix(imbalanced, class_fractions):
    X, y = imbalanced(300, class_fractions, class_sep=0.3)
    X, checked_count = X.astype(np.float32), 0
    for seed in range(5):
        tree = HashForest(n_trees=1, random_state=seed).fit(X[:200], y[:200])
        bits = X[:, tree.split_columns_[0]] > tree.split_thresholds_[0]
        for row_bits, prediction in zip(bits, tree.predict(X), strict=True):
            prefix_lengths = np.cumprod(bits[:200] == row_bits, axis=1).sum(axis=1)
            nearest_classes = set(y[:200][prefix_lengths == prefix_lengths.max()])
            assert prediction in nearest_classes
            checked_count += len(nearest_classes) == 1
    assert checked_count > 1300


def test_hash_forest_votes_by_class_frequency_among_duplicates():
    X, y = np.zeros((100, 2)), (np.arange(100) < 30).astype(int)
    probabilities = HashForest(n_trees=1000, random_state=0).fit(X, y).predict_proba(X[:1])
    assert probabilities[0, 1] == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize("learner_class", [Forest, HashForest])
def test_forest_scores_are_independent_of_batch_size(imbalanced, learner_class):
    X, y = imbalanced(300)
    learner = learner_class(n_trees=20, random_state=0).fit(X[:200], y[:200])
    expected = [learner.decision_function(row[None])[0] for row in X[200:220]]
    actual = learner.decision_function(np.tile(X[200:220], (300, 1)))
    assert np.array_equal(actual, np.tile(expected, 300))


@pytest.mark.parametrize("learner", [BoostedTrees(leaves=3), SparseLinear(C=10)])
def test_probabilities_are_corrected_for_undersampling(monkeypatch, learner):
    monkeypatch.setattr(base, "MIN_SAMPLED_ROWS", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 2))
    y = (X[:, 0] + rng.logistic(size=len(X)) > 4).astype(int)
    probabilities = learner.set_params(majority=2, random_state=0).fit(X, y).predict_proba(X)
    assert probabilities[:, 1].mean() == pytest.approx(y.mean(), rel=0.12)


def test_boosting_stops_earlier_on_noise_than_on_signal():
    rng = np.random.default_rng(0)
    X, validation_mask = rng.normal(size=(3000, 3)), np.arange(3000) % 5 == 0
    noise_rounds, signal_rounds = (
        BoostedTrees().fit(X, y.astype(int), validation=validation_mask).settled_["rounds"]
        for y in (rng.random(3000) < 0.2, X[:, 0] * X[:, 1] > 0.5)
    )
    assert 3 * noise_rounds < 75 < signal_rounds


@pytest.mark.parametrize(
    ("platform", "remedy"), [("linux", "apt-get install libgomp1"), ("darwin", "install libomp")]
)
def test_missing_openmp_runtime_raises_error_with_remedy(
    imbalanced, monkeypatch, tmp_path, platform, remedy
):
    (tmp_path / "lightgbm.py").write_text("raise OSError('cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(InputError, match=f"cannot open shared object file.*OpenMP.*{remedy}"):
        BoostedTrees().fit(*imbalanced())


@pytest.mark.parametrize(
    ("classifier", "expected"),
    [
        (KNeighborsClassifier(), True),
        (NeighborsClassifier(), True),
        (make_pipeline(StandardScaler(), KNeighborsClassifier()), True),
        (make_pipeline(StandardScaler(), SVC()), True),
        (LogisticRegression(), False),
        (DecisionTreeClassifier(), False),
        (KernelMachine(), False),
        (Forest(n_trees=3), False),
    ],
)
def test_retained_training_rows_are_detected(imbalanced, classifier, expected):
    X, y = imbalanced()
    assert retains_training_rows(classifier.fit(X, y), X, y) == expected
