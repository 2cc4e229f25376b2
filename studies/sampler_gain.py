"""The held-out G-mean of an ordinary classifier with the tuned sampler, beside its alternatives.

Each table is split by StratifiedKFold(3, shuffle=True, random_state=1) and standardized. Every
method runs on the training rows, and a table's score is that of its pooled test predictions.
"""

import time
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
import recipe
from imblearn.metrics import geometric_mean_score
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier
from public_tables import QUALITY_TABLES, build_parser, load_table, publish_results
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from resample_kit import GISMOTE, SamplerSearchCV

CLASSIFIERS = {
    "knn": KNeighborsClassifier(),
    "logreg": LogisticRegression(max_iter=300),
    "svm": SVC(),
    "tree": DecisionTreeClassifier(random_state=0),
    "lightgbm": LGBMClassifier(n_jobs=1, verbose=-1),
    "mlp": MLPClassifier(max_iter=60, random_state=0),
}
BUILT_IN_NAMES = ("knn", "logreg", "svm")


def fit_moved_threshold(classifier, X, y):
    try:
        return TunedThresholdClassifierCV(classifier, scoring="balanced_accuracy").fit(X, y)
    except ValueError:  # scikit-learn finds no threshold if a fold's predictions are constant
        return clone(classifier).fit(X, y)


def fit_models(X, y, name, with_recipe):
    """Return each method's fitted model, and the searches' own measurements."""
    classifier, start_time = CLASSIFIERS[name], time.process_time()
    estimator = name if name in BUILT_IN_NAMES else classifier
    search = SamplerSearchCV(estimator, n_jobs=1, group=False, time=False).fit(X, y)
    measurements = {
        "cpu_seconds": time.process_time() - start_time,
        "best_score": search.best_score_,
        "sampler_estimate": search.sampler_estimate_.estimate,
        "distillation_selected": search.best_params_["sampler"] == "distillation",
    }
    tuned_gi_smote = search.samplers_["gi-smote"]
    samplers = {
        "tuned": search.best_sampler_,
        "distillation": search.samplers_["distillation"],
        "gi_smote_tuned": tuned_gi_smote,
        "gi_smote_default_sigmas": clone(tuned_gi_smote).set_params(
            sigma1=GISMOTE().sigma1, sigma2=GISMOTE().sigma2
        ),
        "gi_smote": GISMOTE(random_state=0),
        "smote": SMOTE(random_state=0),
        "random_under": RandomUnderSampler(random_state=0),
    }
    models = {key: make_pipeline(sampler, clone(classifier)) for key, sampler in samplers.items()}
    models = {key: model.fit(X, y) for key, model in models.items()}
    models["threshold"] = fit_moved_threshold(classifier, X, y)
    if with_recipe:
        start_time = time.process_time()
        models["recipe"], _ = recipe.run_search(X, y, name)
        measurements["recipe_cpu_seconds"] = time.process_time() - start_time
    return models, measurements


def score_table(X, y, name, with_recipe):
    predictions, fold_measurements = defaultdict(lambda: np.zeros_like(y)), []
    for train, test in StratifiedKFold(3, shuffle=True, random_state=1).split(X, y):
        scaled = StandardScaler().fit(X[train]).transform(X)
        models, measurements = fit_models(scaled[train], y[train], name, with_recipe)
        fold_measurements.append(measurements)
        for method, model in models.items():
            predictions[method][test] = model.predict(scaled[test])
    scores = {method: geometric_mean_score(y, labels) for method, labels in predictions.items()}
    return scores | pd.DataFrame(fold_measurements).mean().to_dict()


def main():
    parser = build_parser(__doc__)
    parser.add_argument("--only", nargs="+", metavar="TABLE", help="any public tables")
    parser.add_argument(
        "--classifiers", nargs="+", choices=CLASSIFIERS, default=["knn", "logreg", "tree", "svm"]
    )
    parser.add_argument("--recipe", action="store_true", help="also run the hand-written search")
    arguments, rows = parser.parse_args(), []
    for classifier in arguments.classifiers:
        for table in arguments.only or QUALITY_TABLES:
            X, y = recipe.to_arrays(load_table(table, arguments.data))
            with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
                scores = score_table(X, y, classifier, arguments.recipe)
            rows.append({"classifier": classifier, "table": table} | scores)
            print(pd.Series(rows[-1]).to_json(double_precision=4), flush=True)
    results = pd.DataFrame(rows)
    publish_results(results, "sampler_gain", arguments)
    print(results.groupby("classifier").mean(numeric_only=True).round(3).to_string())


if __name__ == "__main__":
    main()
