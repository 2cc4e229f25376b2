import gzip
import pickle
from dataclasses import replace

import numpy as np
import pytest

from resample_kit.metrics.binary import get_report_metric
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.thresholds.validation_sample import build_threshold_curve, subsample_out_of_fold


@pytest.mark.parametrize(("row_count", "n_classes"), [(300_000, 2), (60_000, 7), (20_000, 100)])
def test_stored_sample_is_small_and_preserves_scores(row_count, n_classes):
    rng = np.random.default_rng(0)
    class_fractions = np.r_[1, [4] * (n_classes - 1)] / (4 * n_classes - 3)
    y = rng.choice(n_classes, row_count, p=class_fractions)
    scores = 3 * (np.arange(n_classes)[:, None] == y) + rng.normal(size=(n_classes, row_count))
    targets = OutOfFoldTargets.from_labels(y, rng.gamma(5, size=row_count))
    targets = replace(targets, row_index=rng.permutation(row_count))
    predictions = Predictions(scores.argmax(axis=0), scores)
    sample = subsample_out_of_fold(targets, predictions, positive_class=0)
    curve = build_threshold_curve(targets, predictions, positive=0)
    assert len(gzip.compress(pickle.dumps((sample, curve)), 3)) < 450_000
    for name in ("recall", "flag-rate", "roc-auc"):
        metric = get_report_metric(name, 0)
        expected = metric.score(targets, predictions)
        assert metric.score(sample.targets, sample.predictions) == pytest.approx(
            expected, abs=0.005
        )
