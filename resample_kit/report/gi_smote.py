"""The report's section on GI-SMOTE: the score by `sigma1` and `sigma2`, and its row labels."""

import warnings
from collections.abc import Sequence
from math import isqrt

import numpy as np

from resample_kit.report.chart import Axis, Chart, Series
from resample_kit.report.details import BorderCounts
from resample_kit.report.history import get_first_fold_score, select_scored_trials
from resample_kit.report.scatter import EncodedSample
from resample_kit.report.style import SEQUENTIAL_PALETTE, TEXT_COLOR, VERMILION
from resample_kit.samplers.gi_smote import GISMOTE
from resample_kit.search.sampler_search import SamplerSearch
from resample_kit.search.study import Trial

SAMPLER_NAME = "gi-smote"
MAX_CLASSES = 6
MAX_OPERATIONS = 100_000_000  # rows x rows x columns: the worst-case cost of the neighbor search


def make_sigma_chart(trials: Sequence[Trial], best_trial: Trial | None) -> Chart | None:
    """Return a scatter plot of GI-SMOTE's trials, darker and larger where the score is higher."""
    trials = _select_gi_smote_trials(trials)
    if len(trials) < 2:
        return None
    sigma1, sigma2 = _get_sigmas(trials)
    scores = np.array([get_first_fold_score(trial) for trial in trials])
    quantiles = np.linspace(0, 1, len(SEQUENTIAL_PALETTE) + 1)[1:-1]
    bin_indices = np.searchsorted(np.quantile(scores, quantiles), scores)
    series = []
    for bin_index in np.unique(bin_indices):
        in_bin = bin_indices == bin_index
        series.append(
            Series(
                f"up to {scores[in_bin].max():.3f}",
                sigma1[in_bin],
                sigma2[in_bin],
                SEQUENTIAL_PALETTE[bin_index],
                marker="dot",
                stroke_width=7 + 1.5 * bin_index,
            )
        )
    if default_trials := [trial for trial in trials if trial.is_default]:
        x, y = _get_sigmas(default_trials[:1])
        series.append(Series("default", x, y, TEXT_COLOR, marker="box", stroke_width=1.2))
    if best_trial:
        x, y = _get_sigmas([best_trial])
        series.append(Series("best on all folds", x, y, VERMILION, marker="ring"))
    x_axis = Axis.from_values("sigma1", sigma1, is_log=True)
    y_axis = Axis.from_values("sigma2", sigma2, is_log=True)
    return Chart("First-fold score by sigma1 and sigma2", x_axis, y_axis, series)


def count_border_rows(search: SamplerSearch) -> BorderCounts | None:
    """Count GI-SMOTE's labels for the rows of `search`, with the `k1` of its best trial."""
    if not (trials := _select_gi_smote_trials(search.trials)):
        return None
    k1 = search.best_trials.get("gi-smote", trials[0]).candidate.sampler_params["k1"]
    dataset = search.folds.dataset
    max_rows = isqrt(MAX_OPERATIONS // (search.shape.n_features + 10))
    sample = EncodedSample.from_dataset(dataset, max_rows)
    class_counts = np.bincount(sample.y)
    minority_classes = np.argsort(dataset.class_counts, kind="stable")[:-1][:MAX_CLASSES]
    # GI-SMOTE labels only the classes that it oversamples, so request one synthetic row of each.
    strategy = {int(code): class_counts[code] + 1 for code in minority_classes}
    sampler = GISMOTE(k1=k1, sampling_strategy=strategy, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        sampler.fit_resample(sample.X, sample.y)
    counts = {
        str(dataset.classes[code]): [
            int(np.count_nonzero(sampler.labels_[sample.y == code] == label))
            for label in ("noise", "danger", "safe")
        ]
        for code in strategy
    }
    return BorderCounts(sampler.k1_, len(sample.y), counts)


def _select_gi_smote_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Select by parameter names, since a user's spec may be named "gi-smote" and lack them."""
    required_names = {f"{SAMPLER_NAME}.{name}" for name in ("k1", "sigma1", "sigma2")}
    return [
        trial
        for trial in select_scored_trials(trials)
        if required_names <= trial.candidate.params.keys()
    ]


def _get_sigmas(trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
    sigma1 = np.array([trial.candidate.sampler_params["sigma1"] for trial in trials])
    sigma2 = np.array([trial.candidate.sampler_params["sigma2"] for trial in trials])
    return sigma1, sigma2
