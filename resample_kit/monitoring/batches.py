"""Reading batches of new rows for evaluation: predictions, labels, weights, groups and bins."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from resample_kit.diagnostics import Diagnostic, format_option
from resample_kit.exceptions import InputError, format_values
from resample_kit.inspection.bins import Bins
from resample_kit.inspection.profile import TrainingProfile
from resample_kit.io.cells import clean_cell, normalize_cell
from resample_kit.metrics.predictions import Predictions
from resample_kit.monitoring.challenger import Comparator, Predictor
from resample_kit.monitoring.overlap import hash_parsed_rows
from resample_kit.monitoring.reservoir import EvaluationSample
from resample_kit.schema.columns import FactorizedColumn
from resample_kit.schema.frames import find_column, match_column_names, to_aligned_series, to_frame
from resample_kit.schema.labels import encode_labels, find_class
from resample_kit.schema.limits import MAX_CLASSES
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.schema.weights import parse_sample_weights

OTHER_MODEL_PREFIX = "For the other model: "


@dataclass(frozen=True)
class Batch:
    """The arguments of `Model.evaluate` for one batch of rows."""

    X: object
    y: ArrayLike | None = None
    sample_weight: ArrayLike | None = None
    groups: ArrayLike | None = None


@dataclass(kw_only=True)
class BatchReader:
    """Converts each `Batch` to an `EvaluationSample`, and collects the diagnostics."""

    model: Predictor
    comparator: Comparator | None
    profile: TrainingProfile | None
    breakdown_columns: Sequence[Hashable]
    bins: list[Bins] = field(default_factory=list, init=False)  # one per feature
    diagnostics: list[Diagnostic] = field(default_factory=list, init=False)
    # By label that the model lacks: the number of rows, and the number predicted positive.
    new_class_counts: Counter[str] = field(default_factory=Counter, init=False)
    new_class_positives: Counter[str] = field(default_factory=Counter, init=False)

    def iter_samples(self, batches: Iterable[Batch]) -> Iterator[EvaluationSample]:
        schema, other = self.model.schema, self.comparator and self.comparator.other
        row_offset, checker = 0, schema.make_checker()
        other_checker = other.schema.make_checker() if other else None
        for batch in batches:
            tables = [schema.parse_batch(batch.X)]
            checker.add_batch(tables[0])
            if other and other_checker:
                with _prefix_errors(OTHER_MODEL_PREFIX):
                    tables.append(other.schema.parse_batch(batch.X))
                other_checker.add_batch(tables[1])
            sample = self._read_batch(batch, tables, row_offset)
            row_offset += len(sample.y)
            yield sample
        self.diagnostics[:0] = checker.check_rows()
        with _prefix_errors(OTHER_MODEL_PREFIX):
            self.diagnostics += [
                Diagnostic(f"other-{item.code}", OTHER_MODEL_PREFIX + item.message, item.column)
                for item in (other_checker.check_rows() if other_checker else [])
                if item not in self.diagnostics
            ]

    def _read_batch(
        self, batch: Batch, tables: list[ParsedTable], row_offset: int
    ) -> EvaluationSample:
        """`tables` has the rows as parsed by the model, and by any model to compare with."""
        table = tables[0]
        if not (row_count := len(table)):
            raise InputError("There are no rows to evaluate.")
        frame = pd.DataFrame(index=range(row_count)) if issparse(batch.X) else to_frame(batch.X)
        rule, predictions = self.model.rule, self.model.predict_parsed(table)
        self.diagnostics += rule.diagnose_costs(table, self.model.schema)
        y = self._read_labels(batch.y, rule.positive_mask[predictions.y_pred])
        error_costs = rule.compute_error_costs(y, table) if rule.minimizes_cost else 0.0
        other = Predictions(np.zeros(row_count, np.int8), np.zeros((1, row_count)))
        if self.comparator:
            other = self.comparator.predict_parsed(tables[-1])
        breakdown_values = [
            frame[find_column(frame, name)].to_numpy(object) for name in self.breakdown_columns
        ]
        sample_weight = self._read_weights(batch.sample_weight, frame, y)
        group_hashes, has_explicit_groups = self._read_groups(batch.groups, frame, row_offset)
        return EvaluationSample(
            y=y,
            sample_weight=sample_weight,
            sampling_weight=np.ones(row_count),
            y_pred=predictions.y_pred,
            log_probabilities=predictions.log_probabilities.T,
            bin_indices=self._assign_bins(table),
            breakdown_values=np.column_stack([np.empty((row_count, 0), object), *breakdown_values]),
            group_hashes=group_hashes,
            error_costs=np.full(row_count, error_costs),
            row_hashes=np.column_stack([hash_parsed_rows(parsed) for parsed in tables]),
            other_y_pred=other.y_pred,
            other_log_probabilities=other.log_probabilities.T,
            has_explicit_groups=has_explicit_groups,
        )

    def _assign_bins(self, table: ParsedTable) -> np.ndarray:
        """Return each value's bin index. Without a profile, the first batch defines the bins."""
        columns = table.values.T
        if self.profile:
            self.bins = self.profile.bins
        elif not self.bins:
            self.bins = list(map(Bins.from_values, self.model.schema.parsers, columns, strict=True))
        return np.column_stack(list(map(Bins.assign_bins, self.bins, columns, strict=True)))

    def _read_labels(self, y: ArrayLike | None, is_predicted_positive: np.ndarray) -> np.ndarray:
        """Return the class codes, with -1 for a missing label and for a class the model lacks."""
        row_count, classes = len(is_predicted_positive), self.model.classes.tolist()
        if y is None:
            return np.full(row_count, -1)
        labels = encode_labels(to_aligned_series(y, "y", row_count), for_training=False)
        self.diagnostics += labels.diagnostics
        codes = np.full(len(labels.classes) + 1, -1)
        for index, label in enumerate(labels.classes.tolist()):
            if (code := find_class(label, classes)) is not None:
                codes[index] = code
                continue
            flags = is_predicted_positive[labels.codes == index]
            self.new_class_counts[clean_cell(label)] += len(flags)
            self.new_class_positives[clean_cell(label)] += int(flags.sum())
        if len(self.new_class_counts) > MAX_CLASSES:
            raise self.make_unknown_labels_error()
        return codes[labels.codes]

    def make_unknown_labels_error(self) -> InputError:
        return InputError(
            f"The labels include {format_values(self.new_class_counts)}, but the classes are "
            f"{format_values(self.model.classes)}. Check the target column."
        )

    def diagnose_new_classes(self) -> list[Diagnostic]:
        return [
            Diagnostic(
                "new-class",
                f"The class {label!r} did not occur in training. Its {row_count:,} row(s), of "
                f"which {self.new_class_positives[label]:,} are predicted positive, are excluded "
                "from the scores. Tune again to predict it.",
                values={"label": label, "row_count": row_count},
            )
            for label, row_count in self.new_class_counts.most_common()
        ]

    def _read_weights(
        self, sample_weight: ArrayLike | None, frame: pd.DataFrame, y: np.ndarray
    ) -> np.ndarray:
        if sample_weight is None and self.profile:
            sample_weight = _find_first_column(frame, [self.profile.weight_column])
        if (y < 0).all():
            return np.ones(len(y))
        if self.profile and self.profile.is_weighted != (sample_weight is not None):
            self.diagnostics.append(_make_weight_mismatch_diagnostic(self.profile.is_weighted))
        if sample_weight is None:
            return np.ones(len(y))
        weight_column = to_aligned_series(sample_weight, "sample_weight", len(y))
        return parse_sample_weights(weight_column, y >= 0)

    def _read_groups(
        self, groups: ArrayLike | None, frame: pd.DataFrame, row_offset: int
    ) -> tuple[np.ndarray, bool]:
        """Return each row's group hash, and whether the groups are explicit.

        Without explicit groups, rows with the same id form a group. A row with neither is its own
        group.
        """
        row_numbers = np.arange(row_offset, row_offset + len(frame), dtype=np.uint64)
        if groups is None and self.profile:
            groups = _find_first_column(frame, [self.profile.group_column])
        has_explicit_groups = groups is not None
        if groups is None:
            column_types = self.model.schema.column_types
            id_columns = [name for name in column_types if column_types[name] == "id"]
            groups = _find_first_column(frame, id_columns)
        if groups is None:
            return row_numbers, False
        factorized = FactorizedColumn.from_column(to_aligned_series(groups, "groups", len(frame)))
        keys = np.array([normalize_cell(value) for value in factorized.uniques], dtype=object)
        unique_hashes = np.where(keys != "", pd.util.hash_array(keys, categorize=False), 0)
        hashes = np.append(unique_hashes, np.uint64(0))[factorized.codes]  # 0 for a missing value
        return np.where(hashes == 0, row_numbers, hashes), has_explicit_groups


@contextmanager
def _prefix_errors(prefix: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}{error}") from error


def _make_weight_mismatch_diagnostic(was_weighted: bool) -> Diagnostic:
    if was_weighted:
        return Diagnostic(
            "missing-weights",
            "The model was scored with weights and these rows have none, which alone can change "
            f"the scores. Give {format_option('--weight', 'sample_weight')}.",
        )
    return Diagnostic(
        "unexpected-weights",
        "These rows have weights and the model was scored without, which alone can change the "
        "scores.",
    )


def _find_first_column(frame: pd.DataFrame, names: Sequence[str | None]) -> pd.Series | None:
    """Return the first of the columns `names` that `frame` has, or None."""
    column_labels = match_column_names(frame.columns, [name for name in names if name])
    return next((frame[column_labels[name]] for name in names if name in column_labels), None)
