import re

import numpy as np
import pytest


def parse_scores(diagnostic):
    return [float(score) for score in re.findall(r"\d\.\d+", diagnostic.message)]


@pytest.mark.parametrize("unmarked_count", [0, 4])
@pytest.mark.parametrize(
    "make_leak",
    [
        lambda is_marked, noise: is_marked * (1 + noise),
        lambda is_marked, noise: np.where(
            is_marked, "closed", np.where(noise < 0.5, "new", "open")
        ),
        lambda is_marked, noise: np.where(is_marked, noise, np.nan),
        lambda is_marked, noise: np.where(is_marked, 0.5, noise),
    ],
)
def test_leak_is_reported_with_expected_score_without_it(
    make_noise, run_data_checks, make_leak, unmarked_count
):
    X, _ = make_noise(2000)
    y = np.arange(2000) < 100
    is_marked = y & (np.arange(2000) >= unmarked_count)
    X = X.assign(x0=X.x0 + 2 * y, leak=make_leak(is_marked, np.random.default_rng(1).random(2000)))
    X = X.assign(**{f"empty{index}": np.nan for index in range(8)})
    _, result = run_data_checks(X, y)
    [leak] = result.leaks
    assert (leak.code, leak.column) == ("target-leakage", "leak")
    assert leak.message.startswith("Column 'leak'")
    # Two normal distributions two standard deviations apart allow a G-mean of 0.84.
    assert parse_scores(leak) == pytest.approx([0.84], abs=0.08)


def test_multiclass_leaks_are_scored_in_the_requested_metric(make_noise, run_data_checks):
    X, _ = make_noise(900)
    y = np.random.default_rng(1).choice(3, 900, p=[0.7, 0.2, 0.1])
    _, result = run_data_checks(X.assign(a=10 * y, b=X.x0 / 99 - y), y, metric="balanced-accuracy")
    assert [leak.column for leak in result.leaks] == ["a", "b"]
    assert "balanced-accuracy" in result.leaks[0].message
    assert parse_scores(result.leaks[0]) == pytest.approx([1 / 3], abs=0.08)


@pytest.mark.parametrize("seed", range(3))
def test_duplicates_strong_features_and_separable_tables_are_not_leaks(
    make_noise, run_data_checks, seed
):
    X, y = make_noise(300, seed)
    indices = np.repeat(np.arange(300), 5)
    for features, labels in [
        (X.iloc[indices], y[indices]),
        (X.assign(x0=X.x0 + 2.5 * y), y),
        (X.add(8 * y, axis=0), y),
    ]:
        _, result = run_data_checks(features, labels)
        assert not result.leaks


@pytest.mark.parametrize("leaked_class", [0, 2])
def test_leak_of_one_class_is_reported(make_noise, run_data_checks, leaked_class):
    X, _ = make_noise(450)
    rng = np.random.default_rng(1)
    y = rng.choice(3, 450, p=[0.7, 0.2, 0.1])
    _, result = run_data_checks(X.assign(deaths=(y == leaked_class) * rng.integers(1, 3, 450)), y)
    [leak] = result.leaks
    assert f"'deaths' predicts class '{leaked_class}'" in leak.message


def test_class_that_many_columns_separate_is_not_a_leak(make_noise, run_data_checks):
    X, _ = make_noise(450)
    y = np.arange(450) % 3
    _, result = run_data_checks(X + np.outer(y == 0, [9, 3, 3, 3, 3]), y)
    assert not result.leaks
