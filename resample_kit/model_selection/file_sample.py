"""The training data in a file: all rows, or a weighted sample of a file that is too large."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd
import pyarrow as pa

from resample_kit.diagnostics import Diagnostic, format_option
from resample_kit.exceptions import InputError, format_values
from resample_kit.io.arrow import convert_arrow_table
from resample_kit.io.attrs import decode_diagnostics, encode_diagnostics
from resample_kit.io.memory import get_memory_limit
from resample_kit.io.reading import ReadOptions, read_selected_rows
from resample_kit.model_selection.reservoir import Rows, StratifiedReservoir
from resample_kit.model_selection.subsampling import compute_model_sample_sizes
from resample_kit.schema.categorical import normalize_integer
from resample_kit.schema.frames import find_column
from resample_kit.schema.labels import encode_labels
from resample_kit.schema.limits import BYTES_PER_VALUE, MAX_CLASSES, WORKING_COPY_COUNT
from resample_kit.schema.target import find_target

MAX_ROWS = 3_000_000
MEMORY_FRACTION = 0.5  # for the working copies of the table. The rest is for the search's jobs.
WEIGHTS_ATTRIBUTE = "sampling_weights"  # by normalized label, the file's rows per sampled row


def read_training_data(
    path: str | Path,
    target: str | None = None,
    *,
    group: Hashable = None,
    time: Hashable = None,
    other_columns: Collection[Hashable] = (),
    random_state: int = 0,
    **options: Unpack[ReadOptions],
) -> tuple[pd.DataFrame, pd.Series]:
    """Read `X` and `y` for `SamplerSearchCV.fit` as `tune` does, from a file of any size.

    A file of more than three million rows, or too large for memory, is read in batches. The result
    then has the minority rows and a random sample of the others, and `fit` corrects its scores and
    probabilities by the sampling weights in `attrs`. Other estimators do not.

    Parameters
    ----------
    path : str or Path
        A file or a directory, as for `read_table`.
    target : str, optional
        The column of class labels. The default is the last column that has no other role.
    group, time : str, optional
        The columns that the search will split by. With both, entire groups are sampled.
    other_columns : collection of str, default=()
        Further columns that are not the default target, such as the weights.
    random_state : int, default=0
        The seed of the sample.
    **options
        The keyword parameters of `read_table`.

    Returns
    -------
    X : pandas.DataFrame
    y : pandas.Series
    """
    excluded_columns = [*other_columns, *filter(None, (group, time))]
    sampler = _FileSampler(target, excluded_columns, group if time else None, random_state)
    frame = read_selected_rows(path, sampler.select_rows, **options)
    target_label = find_target(frame, target, excluded_columns)
    if sampler.row_weights is not None:
        labels = encode_labels(frame[target_label])
        frame.attrs[WEIGHTS_ATTRIBUTE] = {
            normalize_integer(label): float(sampler.row_weights[labels.codes == code].mean())
            for code, label in enumerate(labels.classes)
        }
        frame.attrs |= encode_diagnostics([*decode_diagnostics(frame), *sampler.diagnostics])
    return frame.drop(columns=[target_label]), frame[target_label]


def get_sampling_weights(X: object, y: object, classes: np.ndarray) -> np.ndarray | None:
    """Return the weight of each of `classes` if `read_training_data` sampled `X` or `y`."""
    attrs = getattr(X, "attrs", {}) | getattr(y, "attrs", {})
    if (weights := attrs.get(WEIGHTS_ATTRIBUTE)) is None:
        return None
    keys = list(map(normalize_integer, classes))
    if not weights.keys() >= set(keys):
        raise InputError(
            f"The rows were sampled by the labels {format_values(weights)}, but y has "
            f"{format_values(classes)}. Pass the labels that read_training_data returned."
        )
    return np.array([weights[key] for key in keys])


@dataclass
class _FileSampler:
    target: str | None
    excluded_columns: list[Hashable]
    # Folds by both group and time test a group only in its first period. A sample of rows would
    # make a group seem to start later, so the groups of this column are sampled whole.
    group: Hashable
    seed: int
    row_weights: np.ndarray | None = None  # set if rows are discarded
    diagnostics: list[Diagnostic] = field(default_factory=list)
    _stratum_by_label: dict[str, int] = field(default_factory=lambda: {"": 0})

    def select_rows(self, batches: Iterable[pa.Table]) -> pa.Table:
        batches, head = iter(batches), []
        row_count = byte_count = 0
        for batch in batches:
            head.append(batch)
            row_count += len(batch)
            byte_count += max(batch.nbytes, BYTES_PER_VALUE * len(batch) * batch.num_columns)
            max_bytes = get_memory_limit() * MEMORY_FRACTION / WORKING_COPY_COUNT
            if row_count > MAX_ROWS or byte_count > max_bytes:
                max_rows = min(MAX_ROWS, int(row_count * max_bytes / byte_count))
                popped_head = (head.pop(0) for _ in range(len(head)))
                return self._sample_rows(chain(popped_head, batches), batch.column_names, max_rows)
        return pa.concat_tables(head)

    def _sample_rows(
        self, batches: Iterable[pa.Table], names: list[str], max_rows: int
    ) -> pa.Table:
        header, rng = pd.DataFrame(columns=names), np.random.default_rng(self.seed)
        excluded_names = {find_column(header, name) for name in self.excluded_columns}
        default_target = max(reversed(names), key=lambda name: name not in excluded_names)
        target = str(find_column(header, default_target if self.target is None else self.target))
        group = str(find_column(header, self.group)) if self.group else None
        reservoir = StratifiedReservoir(max_rows, is_stratified=group is None)
        for batch in batches:
            keys = rng.random(len(batch))
            if group is not None:
                keys = self._hash_groups(_get_column(batch, group), keys)
            reservoir.add(Rows(batch, self._assign_strata(_get_column(batch, target)), keys))

        counts = reservoir.counts
        # Stratum 0 has the unlabeled rows, which are not used for training.
        class_sizes = compute_model_sample_sizes(counts[1:]) if len(counts) > 1 else counts[1:]
        table, strata = reservoir.collect(np.append(0, class_sizes))
        sizes = np.bincount(strata, minlength=len(counts))
        if not len(table) or not sizes[1:].all():
            raise InputError(
                f"A sample of {max_rows:,} rows, in whole groups of {group!r}, lacks a class. "
                f"Use {format_option('--group or --time', 'group or time')} alone."
                if group
                else f"The memory limit allows only {max_rows:,} rows. Use fewer columns."
            )
        is_labeled = strata > 0
        self.row_weights = (counts / np.maximum(sizes, 1))[strata[is_labeled]]
        self._add_diagnostics(counts, sizes, max_rows)
        return table.filter(is_labeled)

    def _assign_strata(self, column: pd.Series) -> np.ndarray:
        codes, labels = pd.factorize(column)
        known = self._stratum_by_label
        strata = [
            known.setdefault(normalize_integer(label), len(known))
            for label in labels[: 2 * MAX_CLASSES]
        ]
        if max(len(known), len(labels)) > 2 * MAX_CLASSES:
            raise InputError(
                f"The target {column.name!r} has too many distinct values: the limit is "
                f"{MAX_CLASSES} classes. Name the target with "
                f"{format_option('--target', 'target=')}."
            )
        return np.array([*strata, 0], np.int16)[codes]

    def _hash_groups(self, column: pd.Series, row_keys: np.ndarray) -> np.ndarray:
        """Return one uniform key per group. A row without a group keeps its own key."""
        names = column.astype("str").str.strip().str.lower().fillna("")
        hashes = pd.util.hash_array(names.to_numpy(), hash_key=f"{self.seed:016}")
        return np.where(names == "", row_keys, (hashes >> 11) / 2**53)

    def _add_diagnostics(self, counts: np.ndarray, sizes: np.ndarray, max_rows: int) -> None:
        if self.group:
            description = f"a random sample of whole groups of {self.group!r}"
        elif np.count_nonzero(sizes[1:] < counts[1:]) <= 1:
            description = "all minority rows and a random sample of the majority class"
        else:
            description = "a random sample of each large class"
        cause = "is large" if max_rows == MAX_ROWS else "is too large for the memory limit"
        message = (
            f"The file {cause}, so {sizes[1:].sum():,} of its {counts.sum():,} rows are loaded: "
            f"{description}. Scores and probabilities are corrected for the sampling."
        )
        self.diagnostics.append(Diagnostic("sampled-file", message))
        if counts[0]:
            message = f"{counts[0]:,} row(s) have no label and are excluded."
            self.diagnostics.append(Diagnostic("missing-labels", message))


def _get_column(batch: pa.Table, name: str) -> pd.Series:
    column = convert_arrow_table(batch.select([name]))[name]
    return column.map(str) if pa.types.is_nested(batch[name].type) else column
