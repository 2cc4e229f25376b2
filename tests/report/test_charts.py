from copy import copy

import numpy as np
import pytest
from scipy.integrate import trapezoid

from resample_kit.metrics.out_of_fold import OutOfFoldPredictions, OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import get_metric
from resample_kit.report.chart import Axis, Chart, Series
from resample_kit.report.curves import make_curve_charts, make_net_benefit_chart
from resample_kit.report.history import compute_parameter_effects
from resample_kit.search.candidate import Candidate
from resample_kit.search.evaluation_job import EvaluationJob
from resample_kit.search.evaluation_result import EvaluationResult
from resample_kit.search.study import Trial


@pytest.mark.parametrize(
    "values", [[0.71, 0.93], [-4e25, 3], [0.5, 0.5], [0.1 + 0.2, 0.3], [np.nan], [0, 1, np.inf]]
)
def test_axis_has_two_to_seven_ticks_within_its_limits(values):
    axis = Axis.from_values("score", values)
    assert 2 <= len(axis.ticks) <= 7
    assert all(0 <= offset <= 1 for offset in axis.normalize_values(axis.ticks))


def test_log_axis_spaces_ratios_evenly():
    axis = Axis("sigma", 0.1, 10, is_log=True)
    assert axis.normalize_values([0.1, 1, 10]) == pytest.approx([0, 0.5, 1])
    assert axis.ticks == pytest.approx([0.1, 0.2, 0.5, 1, 2, 5, 10])


def test_path_inverts_y_and_has_each_pixel_once():
    x = np.linspace(-1, 2, 100_000)
    path = Chart("", Axis("x"), Axis("y"), [], width=2, height=2).format_path(
        Series("", x, x, "black")
    )
    assert path == "M0 2L1 1L2 0"


def test_curves_use_sample_weights(typical_run):
    rng = np.random.default_rng(0)
    probabilities = rng.beta(0.5, 4, 200_000)
    y = (rng.random(len(probabilities)) < probabilities).astype(int)
    is_sampled = (y == 1) | (rng.random(len(y)) < 0.25)
    targets = OutOfFoldTargets.from_labels(y[is_sampled], np.where(y[is_sampled], 1.0, 4.0))
    predictions = Predictions.from_margins(
        np.log(probabilities / (1 - probabilities))[None, is_sampled]
    )

    search, _ = typical_run
    model = copy(search.model_)
    model.out_of_fold = OutOfFoldPredictions(targets, predictions)

    roc, precision_recall, calibration = (
        next(series for series in chart.series if series.label == "fault")
        for chart in make_curve_charts(model)
    )
    for curve, metric in ((roc, "roc-auc"), (precision_recall, "average-precision")):
        area = abs(trapezoid(curve.y, curve.x))
        assert area == pytest.approx(get_metric(metric, 1).score(targets, predictions), abs=0.01)
    assert calibration.y[:5] == pytest.approx(calibration.x[:5], abs=0.03)

    _, all_positive, model_curve, *_ = make_net_benefit_chart(model).series
    for index in (0, 80, 160):
        threshold = model_curve.x[index]
        benefit = 1000 * (y - (1 - y) * threshold / (1 - threshold))
        assert all_positive.y[index] == pytest.approx(benefit.mean(), abs=2)
        assert model_curve.y[index] == pytest.approx(
            (benefit * (probabilities > threshold)).mean(), abs=2
        )


def test_only_the_relevant_parameter_is_significant():
    rng = np.random.default_rng(0)
    trials = []
    for number, (relevant, irrelevant) in enumerate(rng.random((40, 2)).tolist()):
        params = {"relevant": relevant, "irrelevant": irrelevant}
        job = EvaluationJob("samplers", Candidate("custom", params, "knn", {}), (0,))
        trials.append(
            Trial(number, job, False, EvaluationResult("pruned", interim_scores=(relevant,)))
        )
    first, second = compute_parameter_effects(trials)
    assert (first.parameter, first.is_significant, second.is_significant) == (
        "custom.relevant",
        True,
        False,
    )
    assert float(first.best_values.split()[0]) > float(first.worst_values.split()[-1])
