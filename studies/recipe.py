"""The alternatives: a hand-written search, and the models that need no search.

`python studies/recipe.py TABLE.csv --classifier knn --jobs 2` runs the search as a process.
"""

import argparse
import warnings
from functools import partial

import optuna
import pandas as pd
from imblearn import combine, over_sampling, under_sampling
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.metrics import geometric_mean_score
from imblearn.pipeline import make_pipeline
from sklearn import ensemble, linear_model, model_selection, neighbors, svm
from sklearn.metrics import make_scorer
from sklearn.preprocessing import StandardScaler

SCORER = make_scorer(geometric_mean_score)
CLASSIFIERS = {
    "knn": neighbors.KNeighborsClassifier,
    "logreg": partial(linear_model.LogisticRegression, max_iter=1000),
    "svm": svm.SVC,
    "rf": partial(ensemble.RandomForestClassifier, random_state=0),
    "hgb": partial(ensemble.HistGradientBoostingClassifier, random_state=0),
}
STEPS = {
    "none": lambda params: [],
    "random-over": lambda params: [over_sampling.RandomOverSampler(**params.suggest_balance())],
    "random-under": lambda params: [under_sampling.RandomUnderSampler(**params.suggest_balance())],
    "smote": lambda params: [params.make_smote()],
    "borderline-smote": lambda params: [
        over_sampling.BorderlineSMOTE(
            k_neighbors=params.suggest_k(),
            m_neighbors=params.suggest_m(),
            **params.suggest_balance(),
        )
    ],
    "adasyn": lambda params: [
        over_sampling.ADASYN(n_neighbors=params.suggest_k(), **params.suggest_balance())
    ],
    "smote-enn": lambda params: [combine.SMOTEENN(smote=params.make_smote())],
    "smotecu": lambda params: [
        under_sampling.ClusterCentroids(
            sampling_strategy=lambda y: {0: len(y) // 2}, random_state=0
        ),
        over_sampling.SMOTE(k_neighbors=params.suggest_k(), random_state=0),
    ],
}
SAMPLERS = list(STEPS)


class TrialParams:
    """One trial's parameters, for labels in which 1 is the minority."""

    def __init__(self, trial, y):
        self.trial, self.minority_count, self.ratio = trial, y.sum(), y.mean() / (1 - y.mean())

    def suggest_balance(self):
        ratio = self.trial.suggest_float("ratio", 0.25 + 0.75 * self.ratio, 1)
        return {"sampling_strategy": ratio, "random_state": 0}

    def suggest_k(self):
        return self.trial.suggest_int(
            "k", 1, sorted([1, int(self.minority_count * 0.8) - 2, 15])[1]
        )

    def suggest_m(self):
        return self.trial.suggest_int("m", 3, 15)

    def make_smote(self):
        return over_sampling.SMOTE(k_neighbors=self.suggest_k(), **self.suggest_balance())


def run_search(X, y, classifier, trials=100, jobs=1, samplers=SAMPLERS):
    """Return the best pipeline, fitted, and its cross-validated score."""
    cv = model_selection.StratifiedKFold(shuffle=True, random_state=0)

    def build_pipeline(trial):
        steps = STEPS[trial.suggest_categorical("sampler", samplers)](TrialParams(trial, y))
        return make_pipeline(StandardScaler(), *steps, CLASSIFIERS[classifier]())

    def score_trial(trial):
        options = {"cv": cv, "scoring": SCORER, "n_jobs": jobs, "error_score": "raise"}
        try:
            return model_selection.cross_val_score(build_pipeline(trial), X, y, **options).mean()
        except ValueError, RuntimeError:
            raise optuna.TrialPruned from None

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0), direction="maximize")
    study.optimize(score_trial, trials)
    return build_pipeline(study.best_trial).fit(X, y), study.best_value


def make_untuned_models():
    with_smote = {
        f"smote+{name}": make_pipeline(
            StandardScaler(), over_sampling.SMOTE(random_state=0), make()
        )
        for name, make in CLASSIFIERS.items()
    }
    return with_smote | {
        "balanced-forest": BalancedRandomForestClassifier(random_state=0),
        "hgb+threshold": model_selection.TunedThresholdClassifierCV(
            CLASSIFIERS["hgb"](), scoring=SCORER
        ),
    }


def to_arrays(table):
    """Return numeric features, and labels in which 1 is the smallest class."""
    labels = table.iloc[:, -1]
    is_minority = labels == labels.value_counts().index[-1]
    features = pd.get_dummies(table.iloc[:, :-1].dropna(axis=1, how="all")).astype(float)
    return features.fillna(features.median()).to_numpy(), is_minority.to_numpy(dtype=int)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--classifier", default="knn")
    parser.add_argument("--sampler", action="append")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    X, y = to_arrays(pd.read_csv(arguments.table))
    print(
        run_search(
            X, y, arguments.classifier, jobs=arguments.jobs, samplers=arguments.sampler or SAMPLERS
        )[1]
    )
