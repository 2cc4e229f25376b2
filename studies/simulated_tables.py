"""Families of simulated tables that the data checks may misread, each with fresh rows."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE, RandomOverSampler
from scipy.signal import lfilter
from scipy.special import expit

FRESH_ROW_COUNT = 10_000
COLUMN_COUNT = 5
TRAINING_DAYS, FRESH_DAYS = 360, 60
MAX_UNKNOWN_FRACTION = 0.6
FEATURE_RANGES = {
    "year": (1995, 2025),
    "time": (4, 290),
    "hour": (0, 24),
    "user": (0, 40),
    "tenure_month": (0, 72),
    "last_login": (0, 700),
}


@dataclass(frozen=True)
class Simulation:
    """A training table, whose last column is the target, and rows that it does not contain."""

    table: pd.DataFrame
    # By whether the rows have new groups or later times. The first entry is the intended future.
    fresh_rows: dict[bool, pd.DataFrame]
    declaration: dict[str, str] = field(default_factory=dict)  # such as {"group": "patient"}
    reference_table: pd.DataFrame | None = None  # with nothing to detect, if `table` differs


def draw_features(rng, row_count):
    """Return standard normal features, and the log-odds that they determine."""
    X = rng.normal(size=(row_count, COLUMN_COUNT))
    return X, compute_log_odds(X)


def compute_log_odds(X):
    return 1.2 * X[:, 0] - 0.6 * X[:, 1] - 2.6


def make_table(rng, X, log_odds, **columns):
    table = pd.DataFrame(X).add_prefix("x").assign(**columns)
    return table.assign(y=(rng.random(len(table)) < expit(log_odds)).astype(int))


def convert_to_dates(days):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(days, unit="D")


def simulate_suggestive_name(rng, row_count):
    """An ordinary feature with a monotonic or U-shaped effect, in a table that it may sort."""
    name = rng.choice(list(FEATURE_RANGES))
    low, high = FEATURE_RANGES[name]
    strength, exponent = rng.choice([-1, 1]) * rng.uniform(1, 3), rng.choice([1, 1, 2])

    def draw_rows(count):
        values = rng.integers(low, high, count)
        effect = (2 * (values - low) / (high - low) - 1) ** exponent
        X, log_odds = draw_features(rng, count)
        values = convert_to_dates(values) if name == "last_login" else values
        return make_table(rng, X, log_odds + strength * (effect - effect.mean()), **{name: values})

    table = draw_rows(row_count)
    table = table.sort_values(name) if rng.random() < 0.5 else table
    declaration = {"group" if name == "user" else "time": str(name)}
    return Simulation(table, {False: draw_rows(FRESH_ROW_COUNT)}, declaration)


def simulate_decisive_category(rng, row_count):
    """A category that nearly determines the label, and whose values recur."""
    name = str(rng.choice(["country", "service", "user", "store_id"]))
    category_count = rng.integers(30, 80)
    is_risky = np.arange(category_count + FRESH_ROW_COUNT) % 7 == 0

    def draw_rows(codes):
        X, log_odds = draw_features(rng, len(codes))
        log_odds += np.where(is_risky[codes], 5, -2.5)
        return make_table(rng, X, log_odds, **{name: [f"C{code}" for code in codes]})

    table = draw_rows(rng.integers(category_count, size=row_count))
    fresh_rows = {
        False: draw_rows(rng.integers(category_count, size=FRESH_ROW_COUNT)),
        True: draw_rows(category_count + np.arange(FRESH_ROW_COUNT)),
    }
    return Simulation(table, fresh_rows, {"group": name})


def simulate_subjects(rng, row_count, placeholder_fraction=0.0):
    """Subjects with a random effect or one label, whose rows may also resemble each other."""
    name = str(rng.choice(["patient", "customer_id", "who"]))
    subject_count = row_count // rng.integers(3, 12)
    similarity, label_scale = rng.choice([0, 0.5, 0.9]), rng.choice([1.5, 100])
    centers = rng.normal(size=(subject_count + FRESH_ROW_COUNT, COLUMN_COUNT))
    effects = rng.logistic(size=len(centers))

    def draw_rows(subjects):
        is_guest = rng.random(len(subjects)) < placeholder_fraction
        X = np.where(is_guest[:, None], rng.normal(size=centers[subjects].shape), centers[subjects])
        X = np.sqrt(similarity) * X + np.sqrt(1 - similarity) * rng.normal(size=X.shape)
        effect = np.where(is_guest, rng.logistic(size=len(X)), effects[subjects])
        ids = np.where(is_guest, "guest", [f"S{subject}" for subject in subjects])
        return make_table(rng, X, label_scale * (compute_log_odds(X) + effect), **{name: ids})

    subjects = rng.integers(subject_count, size=row_count)
    table = draw_rows(np.sort(subjects) if rng.random() < 0.5 else subjects)
    fresh_rows = {
        True: draw_rows(subject_count + np.arange(FRESH_ROW_COUNT)),
        False: draw_rows(rng.choice(np.unique(subjects), FRESH_ROW_COUNT)),
    }
    return Simulation(table, fresh_rows, {"group": name})


def simulate_placeholders(rng, row_count):
    return simulate_subjects(rng, row_count, rng.uniform(0, MAX_UNKNOWN_FRACTION))


def simulate_drift(rng, row_count, missing_fraction=0.0):
    """The effects follow a random walk, or the minority class comes in bursts, or both."""
    noise, memory = rng.normal(size=(COLUMN_COUNT + 1, 2 * TRAINING_DAYS + FRESH_DAYS)), 0.97
    walks = lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise)[:, TRAINING_DAYS:]
    effect_scale, burst_scale = rng.choice([(0.5, 0), (0, 1), (0.7, 0.7)])

    def draw_rows(days):
        X, log_odds = draw_features(rng, len(days))
        log_odds += effect_scale * (X * walks[1:, days].T).sum(axis=1)
        dates = convert_to_dates(days).where(rng.random(len(days)) >= missing_fraction)
        return make_table(rng, X, log_odds + burst_scale * walks[0, days], date=dates)

    days = rng.integers(TRAINING_DAYS, size=row_count)
    table = draw_rows(np.sort(days) if rng.random() < 0.7 else days)
    fresh_rows = {
        True: draw_rows(TRAINING_DAYS + rng.integers(FRESH_DAYS, size=FRESH_ROW_COUNT)),
        False: draw_rows(rng.integers(TRAINING_DAYS, size=FRESH_ROW_COUNT)),
    }
    return Simulation(table, fresh_rows, {"time": "date"})


def simulate_missing_dates(rng, row_count):
    return simulate_drift(rng, row_count, rng.uniform(0, MAX_UNKNOWN_FRACTION))


def simulate_collinear_rows(rng, row_count):
    """Real minority rows lie on one line, or on short ramps between random points."""
    has_ramps, direction = rng.random() < 0.5, rng.normal(size=COLUMN_COUNT)

    def draw_rows(count):
        X, minority_count = rng.normal(size=(count, COLUMN_COUNT)), count // 10
        if has_ramps:
            ramps, steps = np.divmod(np.arange(minority_count), 5)
            starts, ends = rng.normal(0.6, 1, size=(2, minority_count, COLUMN_COUNT))[:, ramps]
            X[:minority_count] = starts + steps[:, None] / 4 * (ends - starts)
        else:
            X[:minority_count] = rng.uniform(0, 2, (minority_count, 1)) * direction
        log_odds = np.where(np.arange(count) < minority_count, np.inf, -np.inf)
        return make_table(rng, X.round(4), log_odds).sample(frac=1, random_state=rng)

    table = draw_rows(row_count)
    fresh_rows = {False: draw_rows(FRESH_ROW_COUNT)}
    return Simulation(table, fresh_rows, reference_table=table.assign(is_new=False))


def simulate_oversampling(rng, row_count):
    """SMOTE or random oversampling to a ratio of 0.5 or 1, then perhaps rounding and shuffling."""
    decimals, sampler_class = rng.choice([1, 3, 8]), rng.choice([SMOTE, SMOTE, RandomOverSampler])
    original = make_table(rng, *draw_features(rng, row_count))
    sampler = sampler_class(sampling_strategy=float(rng.choice([0.5, 1])), random_state=0)
    table = pd.concat(sampler.fit_resample(original.drop(columns="y"), original.y), axis=1)
    table = table.sample(frac=1, random_state=rng) if rng.random() < 0.5 else table
    fresh_rows = make_table(rng, *draw_features(rng, FRESH_ROW_COUNT)).round(decimals)
    return Simulation(
        table.round(decimals), {False: fresh_rows}, reference_table=original.round(decimals)
    )


FAMILIES = {
    "suggestive_name": simulate_suggestive_name,
    "decisive_category": simulate_decisive_category,
    "subjects": simulate_subjects,
    "placeholders": simulate_placeholders,
    "drift": simulate_drift,
    "missing_dates": simulate_missing_dates,
    "collinear_rows": simulate_collinear_rows,
    "oversampling": simulate_oversampling,
}
