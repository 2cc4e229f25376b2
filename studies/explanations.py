"""The accuracy of importances, reasons and evaluations, on simulated tables.

    python studies/explanations.py [--runs N]

Each run tunes a model on a new table, explains it, and evaluates it on new rows, with and without
an injected change. Importances are compared with scikit-learn's permutation importance on new
rows, and reasons with exact Shapley values against real rows.
"""

import time
import warnings
from itertools import product
from math import factorial

import numpy as np
import pandas as pd
import public_tables
from sklearn.inspection import permutation_importance

from resample_kit import ResampleKitWarning, SamplerSearchCV

INFORMATIVE_COLUMNS = ["dose", "age", "smoker", "ward"]
DESIGNS = ["independent", "groups", "unnamed groups", "time"]
TRAINING_ROW_COUNT, NEW_ROW_COUNT = 2_000, 3_000
UNCHANGED_MONTH_COUNT = 3  # evaluated per model
VISITS_PER_PATIENT = 5


def make_table(design, row_count, rng, month=0, change=None):
    """Return `(X, y, groups)`, with four informative columns and four noise columns."""
    visit_count = VISITS_PER_PATIENT if "groups" in design else 1
    patients = np.arange(row_count) // visit_count

    def draw_normal():
        patient_effect, noise = rng.normal(size=row_count)[patients], rng.normal(size=row_count)
        return 0.9 * patient_effect + 0.44 * noise if visit_count > 1 else noise

    def draw_category(*names):
        return rng.choice(names, row_count)[patients]

    X = pd.DataFrame({"dose": draw_normal(), "age": (55 + 15 * draw_normal()).round()})
    X["smoker"] = draw_category("yes", "no", "no")
    X["ward"] = draw_category("east", "west", "north")
    X = X.assign(pulse=draw_normal(), height=draw_normal(), weight=draw_normal())
    X["site"] = draw_category(*"ABCD")
    if change == "column":
        X["pulse"] += 0.3
    log_odds = 1.6 * X["dose"] + (X["age"] - 55) / 15 + 1.3 * (X["smoker"] == "yes")
    log_odds += 1.2 * (X["ward"] == "north") - 4.3 + 0.5 * draw_normal()
    log_odds += 0.7 * (change == "base rate")
    is_ill = rng.random(row_count) < 1 / (1 + np.exp(-log_odds.to_numpy()))
    if change == "subgroup":  # the labels of one site become independent of the features
        is_ill[X["site"] == "B"] = rng.permutation(is_ill[X["site"] == "B"])
    if change == "cause":
        X["dose"] = draw_normal()
    if design == "groups":
        X["patient_id"] = [f"P{month}-{number}" for number in patients]
    if design == "time":
        days = np.arange(row_count) / 5.5
        if month:
            days = 365 + 30 * (month - 1) + 30 * rng.random(row_count)
        X["seen"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days.astype(int), "D")
    return X, pd.Series(np.where(is_ill, "ill", "well")), patients


def fit_model(design, X, y, groups):
    roles = {"groups": {"group": "patient_id"}, "time": {"time": "seen"}}.get(design, {})
    search = SamplerSearchCV(samplers=["random-under"], n_trials=2, n_jobs=1, **roles)
    return search.fit(X, y, groups if design == "unnamed groups" else None).model_


def get_alarms(report):
    """Return whether each family of tests in an evaluation is significant."""
    return {
        "score": report.scores["fell"].any(),
        "subgroup": report.weak_subgroups["new"].any(),
        "base rate": report.classes["drifted"].any(),
        "column": len(report.drift) > 0,
    }


def iter_evaluation_results(model, design, rng):
    for month in range(1, UNCHANGED_MONTH_COUNT + 1):
        alarms = get_alarms(model.evaluate(*make_table(design, NEW_ROW_COUNT, rng, month)[:2]))
        yield "false alarm, any", any(alarms.values())
        yield from ((f"false alarm, {family}", is_raised) for family, is_raised in alarms.items())
    for change in ("column", "base rate", "subgroup", "cause"):
        report = model.evaluate(*make_table(design, NEW_ROW_COUNT, rng, 1, change)[:2])
        subgroups = report.weak_subgroups
        is_detected = {
            "column": "pulse" in set(report.drift["column"]),
            "base rate": get_alarms(report)["base rate"],
            "subgroup": ((subgroups["column"] == "site") & (subgroups["value"] == "B")).any(),
            "cause": report.holds is False,
        }
        yield f"found, changed {change}", is_detected[change]


def compute_exact_shapley_values(model, rows, background):
    """Return the Shapley values of the log-odds of "ill", by enumerating all column subsets."""
    width = rows.shape[1]
    subsets = np.array([*product([False, True], repeat=width)])
    mixed = np.where(subsets[:, None], rows.to_numpy()[:, None, None], background.to_numpy())
    mixed_rows = pd.DataFrame(mixed.reshape(-1, width), columns=rows.columns).infer_objects()
    ill, well = model.predict_proba(mixed_rows).T
    subset_values = np.log(ill / well).reshape(mixed.shape[:3]).mean(axis=2)
    weights = np.array([factorial(k) * factorial(width - k - 1) for k in range(width)] + [0])
    sizes = subsets.sum(axis=1, keepdims=True)
    return subset_values @ np.where(subsets, weights[sizes - 1], -weights[sizes]) / factorial(width)


def iter_explanation_results(model, X, y):
    importances, informative = model.importances_, INFORMATIVE_COLUMNS
    top_columns = importances.index[: len(informative)]
    yield "importances, informative columns rank first", set(top_columns) == set(informative)
    yield "importances, noise column above zero", (importances["low"].drop(informative) > 0).mean()

    reference = permutation_importance(model, X, y, scoring="roc_auc", n_repeats=2, random_state=0)
    reference = pd.Series(reference.importances_mean, X.columns)
    yield "importances, correlation with scikit-learn", importances["importance"].corr(reference)
    low, high = importances["low"][informative], importances["high"][informative]
    yield "importances, interval coverage", reference[informative].between(low, high).mean()

    start_time = time.process_time()
    first_columns = model.reasons(X[:1000], 1)["reason_1"].str.split(" = ").str[0]
    yield "reasons, CPU seconds for 1,000 rows", time.process_time() - start_time
    first_columns = first_columns[model.predict(X[:1000]) == "ill"]
    yield "reasons, the first is informative", first_columns.isin(informative).mean()
    exact_values = compute_exact_shapley_values(model, X.loc[first_columns.index[:8]], X[-60:])
    is_match = X.columns[exact_values.argmax(axis=1)] == first_columns[:8]
    yield "reasons, the first is exact Shapley's", is_match.mean()


def main():
    parser = public_tables.build_parser(__doc__)
    parser.add_argument("--runs", type=int, default=20, help="tables per design")
    warnings.simplefilter("ignore", ResampleKitWarning)
    records = []
    for design, seed in product(DESIGNS, range(parser.parse_args().runs)):
        rng = np.random.default_rng([DESIGNS.index(design), seed])
        model = fit_model(design, *make_table(design, TRAINING_ROW_COUNT, rng))
        results = [*iter_evaluation_results(model, design, rng)]
        if design == "independent":
            results += iter_explanation_results(model, *make_table(design, NEW_ROW_COUNT, rng)[:2])
        records += [(design, name, float(value)) for name, value in results]
    frame = pd.DataFrame(records, columns=["design", "figure", "value"])
    means = frame.pivot_table("value", "figure", "design", sort=False).reset_index()
    print(means.round(3).to_string(index=False))
    public_tables.save_results(means, "explanations")


if __name__ == "__main__":
    main()
