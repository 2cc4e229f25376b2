import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def mixed_table():
    """A table with an id, integers, missing values and categories, and string labels."""
    rng, row_count = np.random.default_rng(0), 360
    X = pd.DataFrame(
        {
            "id": [f"P{number:04}" for number in range(row_count)],
            "age": rng.integers(20, 90, row_count),
            "dose": rng.normal(10, 3, row_count),
            "shop": rng.choice(["north", "south", "web"], row_count),
            "plan": pd.Categorical(rng.choice(["a", "b", "c", "d"], row_count)),
            "member": rng.random(row_count) < 0.4,
        }
    )
    log_odds = -4 + 3.5 * (X["age"] > 60) + 1.5 * (X["shop"] == "web")
    y = pd.Series(np.where(rng.logistic(size=row_count) < log_odds, "ill", "well"), name="status")
    X.loc[::9, "dose"] = np.nan
    return X, y
