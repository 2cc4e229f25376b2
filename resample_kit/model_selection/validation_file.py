"""A fixed validation table, appended to the training table as the test rows of a single split."""

import numpy as np
import pandas as pd

from resample_kit.diagnostics import Diagnostic
from resample_kit.exceptions import InputError, format_values
from resample_kit.io.attrs import decode_diagnostics, encode_diagnostics
from resample_kit.model_selection.file_sample import WEIGHTS_ATTRIBUTE
from resample_kit.model_selection.splits import Split
from resample_kit.monitoring.overlap import get_chance_overlap
from resample_kit.schema.categorical import normalize_integer
from resample_kit.schema.frames import match_column_names

MAX_SHARED_FRACTION = 0.5  # of the validation rows. With fewer, the run has a diagnostic.


def append_validation_rows(
    X: pd.DataFrame, y: pd.Series, validation: pd.DataFrame, seed: int
) -> tuple[pd.DataFrame, pd.Series, Split]:
    """Return `X` and `y` followed by the rows of `validation`, and the split between the two."""
    names = [*map(str, X.columns), str(y.name)]
    labels = match_column_names(validation.columns, names)
    if missing_names := [name for name in names if name not in labels]:
        raise InputError(
            f"The validation file lacks the column(s) {format_values(missing_names)}. It needs "
            "every column of the training file."
        )
    diagnostics = [*decode_diagnostics(X), *decode_diagnostics(validation)]
    validation = validation[[labels[name] for name in names]].set_axis([*X.columns, y.name], axis=1)
    if weights := X.attrs.get(WEIGHTS_ATTRIBUTE):  # they apply to the rows of both files
        row_weights = [weights.get(normalize_integer(label), 1.0) for label in validation[y.name]]
        validation = validation[
            np.random.default_rng(seed).random(len(validation)) * row_weights < 1
        ]
    if validation[y.name].isna().all():
        raise InputError(f"The validation file has no labels in {str(y.name)!r}.")

    combined_X = pd.concat([X, validation[X.columns]], ignore_index=True)
    combined_y = pd.concat([y, validation[y.name]], ignore_index=True)
    message = (
        f"Every score is measured on the {len(validation):,} rows of the validation file. The "
        "final model is then fitted on both files, so test it on a third."
    )
    diagnostics += [Diagnostic("validation-file", message), *_check_shared_rows(combined_X, len(X))]
    combined_X.attrs = combined_y.attrs = X.attrs | encode_diagnostics(diagnostics)
    train_indices, test_indices = np.split(np.arange(len(combined_X)), [len(X)])
    return combined_X, combined_y, (train_indices, test_indices)


def _check_shared_rows(X: pd.DataFrame, training_count: int) -> list[Diagnostic]:
    """Report more validation rows among the training rows than chance explains."""
    hashes = pd.util.hash_pandas_object(X, index=False, categorize=False)
    training_hashes, validation_hashes = hashes.iloc[:training_count], hashes.iloc[training_count:]
    shared_fraction = validation_hashes.isin(training_hashes).mean()
    if shared_fraction <= get_chance_overlap(training_hashes.duplicated(keep=False).mean()):
        return []
    message = (
        f"{shared_fraction:.0%} of the validation rows are also in the training file, which makes "
        "the scores too high. Remove them from one of the files."
    )
    if shared_fraction > MAX_SHARED_FRACTION:
        raise InputError(message)
    return [Diagnostic("shared-validation-rows", message)]
