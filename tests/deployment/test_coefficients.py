"""`coefficients_`, read by the rules in docs/interpretable-models.md."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from resample_kit import SamplerSearchCV

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")


def compute_contribution(rows, cell):
    """Return the log-odds that `cell` adds, given its column's `rows` of the table."""
    coefficients = dict(zip(rows["term"], rows["coefficient"], strict=True))
    if pd.isna(cell):
        return coefficients["missing"]
    if "other" in coefficients:
        name = cell if isinstance(cell, str) else f"{cell:g}"
        return next(iter(rows["coefficient"][rows["value"] == name]), coefficients["other"])
    parts = {"": cell}
    if isinstance(cell, str):
        date = pd.Timestamp(cell)
        parts = {"": (date - pd.Timestamp(0)).days, "month": date.month - 1, "day": date.day - 1}
        parts |= {"weekday": date.weekday(), "hour": date.hour}
    total = 0.0
    for part, part_rows in rows.groupby(rows["part"].fillna("")):
        x, knots = parts[part], part_rows[part_rows["term"] == "knot"]
        if len(knots):
            total += np.interp(x, knots["value"].astype(float), knots["coefficient"])
        for row in part_rows.itertuples():
            if row.term == "slope":
                excess = (x - np.clip(x, row.low, row.high)) / row.scale
                compressed = np.sign(excess) * np.log1p(np.log1p(abs(excess)))
                total += row.coefficient * (np.clip(x, row.low, row.high) + row.scale * compressed)
            elif row.term in ("sin", "cos"):
                total += row.coefficient * getattr(np, row.term)(2 * np.pi * x / row.value)
    return total


@pytest.mark.parametrize(
    ("classifier", "n_classes"), [("additive", 2), ("additive", 3), ("logreg", 2)]
)
def test_probability_can_be_recomputed_by_hand(
    fit_model, training_rows, new_rows, classifier, n_classes
):
    model, X = fit_model(classifier, n_classes), new_rows.iloc[[*range(8), 20, 25, 26, 30, 50]]
    table, probabilities = model.get_coefficients(training_rows), {}
    np.testing.assert_allclose(table["odds_ratio"], np.exp(table["coefficient"]))
    for label, rows in table.groupby("class"):
        log_odds = rows["coefficient"][rows["term"] == "intercept"].item()
        for name, column_rows in rows.groupby("column"):
            log_odds += np.array([compute_contribution(column_rows, cell) for cell in X[name]])
        probabilities[label] = expit(log_odds)
    actual = pd.DataFrame(probabilities)
    if n_classes > 2:
        actual = actual.div(actual.sum(axis=1), axis=0)
    expected = pd.DataFrame(model.predict_proba(X), columns=model.classes_)
    np.testing.assert_allclose(actual, expected[list(actual)], rtol=0, atol=1e-6)


def test_slopes_are_in_the_units_of_the_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(50, 10, 6000), "dose": rng.normal(0, 0.01, 6000)})
    y = rng.random(len(X)) < expit(-7 + 0.1 * X["age"] - 80 * X["dose"])
    search = SamplerSearchCV("logreg", ["none"], n_trials=1, cv=2, n_jobs=1).fit(X, y)
    table = search.model_.coefficients_.query("term != 'missing'")
    assert table["term"].tolist() == ["intercept", "slope", "slope"]
    np.testing.assert_allclose(table["coefficient"], [-7, 0.1, -80], rtol=0.15)


def test_hashed_categories_are_numbered_without_the_training_table(fit_model):
    categories = fit_model("additive", 2).coefficients_.query("term == 'category'")
    names = categories.groupby("column")["value"].agg(set)
    assert names["owner"] == {"no", "yes"}
    assert names["branch"] == {f"(category {number})" for number in range(1, 41)}


@pytest.mark.parametrize(("classifier", "n_classes"), [("auto", 2), ("logreg", 3)])
def test_other_models_have_no_coefficients(fit_model, classifier, n_classes):
    assert fit_model(classifier, n_classes).coefficients_ is None
