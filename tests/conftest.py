from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification


@pytest.fixture(scope="session")
def imbalanced():
    """Return a function that generates overlapping classes in six numeric columns."""

    def make_dataset(rows=300, weights=(0.85, 0.15), seed=0, **options):
        options = {"n_informative": 4, "n_clusters_per_class": 1, "flip_y": 0} | options
        return make_classification(
            rows, 6, n_classes=len(weights), weights=list(weights), random_state=seed, **options
        )

    return make_dataset


@pytest.fixture(scope="session")
def patients():
    """A raw table with an id, categories, dates, missing values and string labels."""
    rng, row_count = np.random.default_rng(0), 240
    ill = rng.random(row_count) < 0.2
    return pd.DataFrame(
        {
            "patient_id": [f"P{number:04}" for number in range(row_count)],
            "age": rng.integers(20, 70, row_count) + 12 * ill,
            "marker": np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(2 * ill).round(2)),
            "ward": rng.choice(["east", "west", "north"], row_count),
            "smoker": np.where(rng.random(row_count) < 0.3 + 0.3 * ill, "yes", "no"),
            "seen": (
                np.datetime64("2024-01-01") + rng.integers(0, 300, row_count).astype("m8[D]")
            ).astype(str),
            "outcome": np.where(ill, "ill", "well"),
        }
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def make_mixed_table():
    """Return a factory of `(X, y)`, with every column type and dtype, and imbalanced labels."""

    def make_table(seed=0, row_count=120, classes=("no", "yes")):
        rng = np.random.default_rng(seed)
        codes = rng.permutation(np.maximum(np.arange(row_count) % 6 - (6 - len(classes)), 0))

        def add_missing_values(cells, dtype=None):
            return pd.Series(cells, dtype=dtype).mask(rng.random(row_count) < 0.1)

        days = pd.Timestamp("2023-01-01") + pd.to_timedelta(
            rng.integers(0, 500, row_count), unit="D"
        )
        X = pd.DataFrame(
            {
                "customer_id": [f"C{number:04}" for number in range(row_count)],
                "income": add_missing_values(rng.normal(5e4, 1e4, row_count) + 1e4 * codes),
                "ratio": rng.random(row_count).astype("float32"),
                "brightness": rng.choice([0, 3, 250, 255], row_count).astype("uint8"),
                "visits": add_missing_values(rng.poisson(4, row_count), "Int16"),
                "active": rng.random(row_count) < 0.5,
                "agreed": add_missing_values(rng.random(row_count) < 0.5, "boolean"),
                "sign": rng.choice([-1, 1], row_count),
                "city": add_missing_values(rng.choice(["Oslo", "Lima", "Pune"], row_count)),
                "plan": pd.Categorical(
                    rng.choice(list("abc"), row_count), list("cbaz"), ordered=True
                ),
                "shape": pd.Series(rng.choice(["round", "flat"], row_count), dtype=object),
                "joined": add_missing_values(days),
                "zoned": days.tz_localize("Asia/Kolkata"),
                "born": days.date,
                "paid": days.strftime("%d/%m/%Y"),
                "waited": pd.to_timedelta(rng.integers(0, 50, row_count), unit="m"),
                "price": [
                    Decimal(int(cents)).scaleb(-2) for cents in rng.integers(1, 999, row_count)
                ],
                "note": [f"rang about order {number} twice" for number in range(row_count)],
            }
        )
        X.index = rng.permutation(row_count) * 10
        return X, pd.Series(np.array(classes)[codes], X.index, name="churn")

    return make_table
