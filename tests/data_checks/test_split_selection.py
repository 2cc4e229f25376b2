import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.model_selection import KFold

from resample_kit import InputError
from resample_kit.data_checks import group_dependence
from resample_kit.diagnostics import use_command_line_options

START_DATE = pd.Timestamp("2023-01-01")


class TimeSeries(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    days: np.ndarray


@pytest.fixture
def bursty_series(make_noise):
    """Noise in which the positive rate is high in one of every four periods of 20 days."""
    X, _ = make_noise(1200, column_count=3)
    days = np.arange(1200) // 4
    positive_rates = np.where(days // 20 % 4 == 1, 0.6, 0.01)
    return TimeSeries(X, np.random.default_rng(1).random(1200) < positive_rates, days)


def get_feature_names(folds):
    return [parser.name for parser in folds.dataset.schema.parsers]


@pytest.mark.parametrize(
    ("name", "format_id"),
    [
        ("patient_id", int),
        ("who", "P{:03}".format),
        ("mrn", lambda group: 7 * group + 1000),
        ("subject", int),
    ],
)
@pytest.mark.parametrize(
    ("group_count", "group_size", "jitter"), [(150, 6, 0.1), (300, 2, 0.4), (60, 20, 0.5)]
)
def test_groups_with_one_label_are_detected(
    make_grouped_noise,
    run_data_checks,
    measure_overlap,
    name,
    format_id,
    group_count,
    group_size,
    jitter,
):
    X, y, groups = make_grouped_noise(group_count, group_size, jitter)
    folds, result = run_data_checks(X.assign(**{name: [*map(format_id, groups.tolist())]}), y)
    baseline_auc, grouped_auc = map(float, re.findall(r"\d\.\d+", result.split_reason.message))
    assert (result.group_column, result.time_column, result.leaks) == (name, None, [])
    assert baseline_auc > grouped_auc + 0.1
    assert result.split_reason.values["group"]["column"] == name
    assert "group=False" in result.split_reason.message
    assert measure_overlap(folds, groups) == 0


@pytest.mark.parametrize(
    ("name", "format_id", "expects_new_values"),
    [
        ("patient_id", int, True),
        ("subject", int, True),
        ("country", "C{}".format, False),
        ("store", lambda group: 7 * group + 1000, False),
    ],
)
def test_large_groups_are_subjects_only_by_name_and_both_scenarios_get_folds(
    make_grouped_noise, run_data_checks, measure_overlap, name, format_id, expects_new_values
):
    X, y, groups = make_grouped_noise(80, 20, jitter=9)
    X = X.assign(**{name: [*map(format_id, groups.tolist())]})
    folds, result = run_data_checks(X, y, can_route=True)
    overlaps = [measure_overlap(item, groups) for item in (folds, result.alternative.folds)]
    assert overlaps == ([0, 1] if expects_new_values else [1, 0])
    assert name in get_feature_names(folds)


def test_declared_column_type_keeps_the_column_a_feature(
    make_grouped_noise, bursty_series, run_data_checks
):
    X, y, groups = make_grouped_noise()
    X_series, y_series, days = bursty_series
    for table, labels, kinds in (
        (X.assign(patient_id=groups), y, {"patient_id": "category"}),
        (X_series.assign(day=days), y_series, {"day": "whole"}),
    ):
        folds, result = run_data_checks(table, labels, kinds=kinds)
        assert (result.group_column, result.time_column) == (None, None)
        assert get_feature_names(folds) == list(table)


@pytest.mark.parametrize("fraction", [0.05, 0.35, 0.6])
@pytest.mark.parametrize("placeholders", [["guest"], ["0", "anonymous"], [None]])
def test_groups_are_detected_at_any_fraction_of_placeholders(
    make_grouped_noise, run_data_checks, measure_overlap, fraction, placeholders
):
    X, y, groups = make_grouped_noise(200, 6, jitter=9)
    rng = np.random.default_rng(1)
    is_guest = rng.random(len(y)) < fraction
    ids = np.where(is_guest, rng.choice(placeholders, len(y)), [f"C{group}" for group in groups])
    folds, result = run_data_checks(X.assign(customer_id=ids), y)
    assert result.group_column == "customer_id"
    assert measure_overlap(folds, np.where(is_guest, -1 - np.arange(len(y)), groups)) == 0
    assert max(len(test) for _, test in folds.splits) < 0.25 * len(y)


def test_dropped_id_is_detected_as_group_in_large_table(
    make_grouped_noise, run_data_checks, measure_overlap
):
    X, y, groups = make_grouped_noise(3000, 5, 0.3, column_count=8)
    folds, result = run_data_checks(X.assign(case_id=groups), y, kinds={"case_id": "ignored"})
    assert result.group_column == "case_id"
    assert measure_overlap(folds, groups) == 0


def test_repeated_text_is_both_group_and_feature(
    make_grouped_noise, run_data_checks, measure_overlap
):
    X, y, groups = make_grouped_noise(250, 3, jitter=9)
    notes = [f"a remark on case c{group} as it was made" for group in groups]
    folds, _ = run_data_checks(X.assign(note=notes), y)
    assert measure_overlap(folds, groups) == 0
    assert "note" in get_feature_names(folds)


def test_groups_with_group_specific_class_means_are_detected(run_data_checks):
    rng = np.random.default_rng(0)
    groups, y = np.arange(2400) // 80, rng.choice(3, 2400, p=[0.7, 0.2, 0.1])
    X = rng.normal(size=(30, 5))[groups] * 2 + rng.normal(size=(30, 3, 5))[groups, y]
    X = pd.DataFrame(X + rng.normal(0, 0.6, X.shape)).assign(user_id=groups)
    _, result = run_data_checks(X, y)
    assert result.group_column == "user_id"


@pytest.mark.parametrize("seed", range(4))
def test_recurring_category_with_effect_is_not_a_group(make_noise, run_data_checks, seed):
    X, _ = make_noise(3000, seed)
    rng = np.random.default_rng([seed, 1])
    merchants = rng.integers(100, size=3000)
    effects, latitudes = rng.normal(size=(2, 100))[:, merchants]
    y = rng.random(3000) < expit(X.x0 + 1.5 * effects - 2.5)
    folds, result = run_data_checks(X.assign(merchant_id=merchants, latitude=latitudes), y)
    assert (result.group_column, folds.description) == (None, "stratified")
    assert "merchant_id" in get_feature_names(folds)


def test_group_check_is_not_skipped_if_lightgbm_fails_to_load(
    make_grouped_noise, run_data_checks, monkeypatch
):
    def raise_load_error():
        raise InputError("Install libgomp1.")

    monkeypatch.setattr(group_dependence, "import_lightgbm", raise_load_error)
    X, y, groups = make_grouped_noise()
    with pytest.raises(InputError, match="libgomp1"):
        run_data_checks(X.assign(patient_id=groups), y)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("name", "encode_days"),
    [
        ("opened", lambda days: START_DATE + pd.to_timedelta(days, "D")),
        ("when", lambda days: (START_DATE + pd.to_timedelta(days, "D")).strftime("%d/%m/%Y")),
        ("day", lambda days: days),
        ("created_at", lambda days: 1_700_000_000 + 86_400 * days),
    ],
)
def test_class_rate_drift_selects_time_split(
    bursty_series, run_data_checks, name, encode_days, shuffle
):
    X, y, days = bursty_series
    order = np.random.default_rng(0).permutation(1200) if shuffle else np.arange(1200)
    folds, result = run_data_checks(X.assign(**{name: encode_days(days)}).iloc[order], y[order])
    assert (result.group_column, result.time_column) == (None, name)
    assert "time=False" in result.split_reason.message
    assert all(days[order][train].max() < days[order][test].min() for train, test in folds.splits)


def test_concept_drift_along_counter_selects_time_split(make_noise, run_data_checks):
    X, _ = make_noise(2000)
    angles = np.arange(2000) / 600
    y = X.x0 * np.cos(angles) + X.x1 * np.sin(angles) > 1
    _, result = run_data_checks(X.assign(step=np.arange(2000)), y)
    assert result.time_column == "step"


def test_independent_rows_with_ids_dates_and_durations_stay_stratified(make_noise, run_data_checks):
    false_positive_count = 0
    for seed in range(20):
        X, _ = make_noise(800, seed)
        rng = np.random.default_rng([seed, 1])
        hours, ages = np.sort(rng.integers(24 * 400, size=800)), rng.uniform(20, 80, 800)
        X = X.assign(
            at=START_DATE + pd.to_timedelta(hours, "h"),
            birth_date=START_DATE - pd.to_timedelta((ages * 365).round(), "D"),
            customer_id=rng.integers(200, size=800),
            lead_time=rng.integers(100, size=800),
            hour=hours % 24,
            model_year=rng.integers(1990, 2024, size=800),
        )
        log_odds = X.x0 + (ages - 50) / 20 + X.lead_time / 50 + (X.hour < 6) - 3.5
        log_odds += (X.model_year - 2007) / 10
        _, result = run_data_checks(X, rng.random(800) < expit(log_odds))
        false_positive_count += result.split_reason is not None
    assert false_positive_count <= 1


def test_declared_groups_and_splits_override_detection(
    make_grouped_noise, run_data_checks, measure_overlap
):
    X, y, groups = make_grouped_noise()
    X = X.assign(patient_id=groups, site=np.arange(900) % 10)
    for options in ({"group": False}, {"cv": KFold(5)}, {"group": "site"}, {"groups": X.site}):
        folds, result = run_data_checks(X, y, **options)
        codes = {diagnostic.code for diagnostic in folds.dataset.diagnostics}
        assert result.split_reason is None
        assert measure_overlap(folds, groups) > 0.9
        assert not codes & {"duplicate-rows", "near-duplicate-rows"}


def test_time_false_disables_detection(bursty_series, run_data_checks):
    X, y, days = bursty_series
    folds, result = run_data_checks(X.assign(day=days), y, time=False)
    assert (folds.description, result.split_reason) == ("stratified", None)


def test_split_reason_uses_command_line_option(bursty_series, run_data_checks):
    X, y, days = bursty_series
    with use_command_line_options():
        _, result = run_data_checks(X.assign(day=days), y)
    assert "--time none" in result.split_reason.message


def test_only_column_stays_a_feature(make_grouped_noise, bursty_series, run_data_checks):
    _, y, groups = make_grouped_noise()
    folds, _ = run_data_checks(pd.DataFrame({"patient_id": groups}), y)
    assert get_feature_names(folds) == ["patient_id"]
    folds, _ = run_data_checks(pd.DataFrame({"day": bursty_series.days}), bursty_series.y)
    assert get_feature_names(folds) == ["day"]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("fraction", [0.01, 0.07, 0.6])
def test_time_is_detected_at_any_fraction_of_missing_dates(
    bursty_series, run_data_checks, fraction, shuffle
):
    X, y, days = bursty_series
    rng = np.random.default_rng(0)
    dates = pd.Series(START_DATE + pd.to_timedelta(days, "D")).mask(rng.random(1200) < fraction)
    order = rng.permutation(1200) if shuffle else np.arange(1200)
    folds, result = run_data_checks(X.assign(date=dates).iloc[order], y[order])
    diagnostic = folds.dataset.diagnostics[-1]
    assert result.time_column == "date"
    assert (diagnostic.code, diagnostic.values["row_count"]) == (
        "missing-times",
        dates.isna().sum(),
    )
    # A sorted table dates a row by its predecessor, which is a few days earlier at most.
    tolerance = 0 if shuffle else 3
    for train, test in folds.splits:
        assert days[order][train].max() < days[order][test].min() + tolerance


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("slope", [-6, 6])
@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("year", 1995, 2025), ("time", 4, 286), ("tenure_month", 0, 72), ("hour", 0, 24)],
)
def test_ordinary_number_with_a_time_name_stays_a_feature(
    make_noise, run_data_checks, name, low, high, slope, is_sorted
):
    X, _ = make_noise(800, column_count=3)
    rng = np.random.default_rng(1)
    values = rng.integers(low, high, 800)
    values = np.sort(values) if is_sorted else values
    y = rng.random(800) < expit(slope * ((values - low) / (high - low) - 0.5) - 2.5)
    folds, _ = run_data_checks(X.assign(**{name: values}), y)
    assert folds.description == "stratified"
    assert np.array_equal(folds.dataset.get_column(name), values)


@pytest.mark.parametrize("seed", range(3))
def test_unsorted_number_with_a_weak_effect_is_not_the_time(make_noise, run_data_checks, seed):
    X, _ = make_noise(2000, seed)
    rng = np.random.default_rng([seed, 1])
    months = 6 * rng.integers(1, 12, 2000)
    y = rng.random(2000) < expit(2 * X.x0 + months / 50 - 2)
    folds, _ = run_data_checks(X.assign(time=months), y)
    assert (folds.description, get_feature_names(folds)[-1]) == ("stratified", "time")


def test_drift_is_not_reported_if_no_score_changes(bursty_series, run_data_checks):
    X, y, days = bursty_series
    X = X.add(10 * y, axis=0).assign(date=START_DATE + pd.to_timedelta(days, "D"))
    _, result = run_data_checks(X, y)
    assert result.split_reason is None
