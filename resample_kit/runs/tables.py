"""The content of trials.csv and held_out.csv."""

import pandas as pd

from resample_kit.search.tuning_result import TuningResult


def build_trial_table(tuning: TuningResult) -> pd.DataFrame:
    """Return one row per trial. A classifier trial has an `auc` in place of a `score`."""
    rows = [
        {
            "number": trial.number,
            "sampler": trial.candidate.sampler,
            "classifier": trial.candidate.classifier,
            "state": trial.result.state,
            "auc" if trial.job.objective == "auc" else "score": trial.result.score,
            "folds": len(trial.result.interim_scores),
            "reason": trial.result.reason,
        }
        | trial.candidate.params
        for trial in tuning.trials
    ]
    return pd.DataFrame(rows).convert_dtypes()


def build_held_out_table(tuning: TuningResult) -> pd.DataFrame:
    """Return the out-of-fold probabilities in input order, with `weight` unless all are 1."""
    targets, classes = tuning.targets, tuning.final_fit.model.classes
    columns = {"row": targets.row_index, "fold": targets.fold_index, "label": classes[targets.y]}
    for label, probabilities in zip(classes, tuning.predictions.probabilities, strict=True):
        columns[f"probability_{label}"] = probabilities
    if (targets.sample_weight != 1).any():
        columns["weight"] = targets.sample_weight
    return pd.DataFrame(columns).sort_values("row", kind="stable", ignore_index=True)
