from functools import partial

import lightgbm
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from resample_kit.plugins.factories import build_estimator
from resample_kit.plugins.registry import Registry


class AllCoresClassifier(BaseEstimator):
    predict = None

    def __init__(self, n_threads=-1):
        self.n_threads = n_threads


@pytest.mark.parametrize(
    ("classifier", "params", "key", "expected"),
    [
        (LGBMClassifier(), {}, "n_jobs", 1),
        (LGBMClassifier, {}, "n_jobs", 1),
        (make_pipeline(LGBMClassifier()), {}, "lgbmclassifier__n_jobs", 1),
        (AllCoresClassifier(), {}, "n_threads", 1),
        (AllCoresClassifier, {"n_threads": -1}, "n_threads", -1),
        (LGBMClassifier(n_jobs=3), {}, "n_jobs", 3),
        (LGBMClassifier(nthread=3), {}, "n_jobs", None),
        (RandomForestClassifier(n_jobs=-1), {}, "n_jobs", -1),
        (LogisticRegression(), {}, "n_jobs", None),
    ],
)
def test_only_all_core_defaults_are_limited(classifier, params, key, expected):
    factory = Registry().classifiers.resolve_spec(classifier).factory
    assert build_estimator(factory, params, seed=0).get_params()[key] == expected


def test_nested_user_estimator_is_not_modified():
    nested = LGBMClassifier()
    bagging = build_estimator(partial(BaggingClassifier, nested), {}, seed=0)
    assert (bagging.estimator.n_jobs, nested.n_jobs) == (1, None)


def test_search_trains_lightgbm_with_one_thread(run_search, monkeypatch):
    thread_counts, train = [], lightgbm.sklearn.train

    def record_thread_count(params, **options):
        thread_counts.append(params["num_threads"])
        return train(params, **options)

    monkeypatch.setattr(lightgbm.sklearn, "train", record_thread_count)
    run_search(["smote"], LGBMClassifier(n_estimators=5, verbose=-1), n_trials=2)
    assert set(thread_counts) == {1}
