"""`resample-kit evaluate`"""

from dataclasses import asdict
from itertools import compress
from pathlib import Path

import click
lazy import pandas as pd

from resample_kit.cli import options
from resample_kit.cli.evaluation_screen import print_evaluation
from resample_kit.cli.options import PATH, ReadOptions
from resample_kit.cli.terminal import print_note
from resample_kit.report.decision_summary import format_positive_classes
lazy from resample_kit.io.reading import read_batches
lazy from resample_kit.monitoring.batches import Batch
lazy from resample_kit.runs.loading import Export
lazy from resample_kit.schema.frames import find_column, match_column_names
lazy from resample_kit.utils.json_text import format_json


@click.command()
@click.argument("run_dir", type=PATH)
@click.argument("data", type=PATH)
@click.option(
    "--by", metavar="COL", multiple=True, help="Also score each category or range of this column."
)
@click.option(
    "--against",
    "other_run_dir",
    type=PATH,
    metavar="RUN_DIR",
    help="Also give the paired differences from this run's model, on the same rows.",
)
@click.option("--target", metavar="COL", help="The column of labels.  [default: as in training]")
@click.option("--weight", metavar="COL", help="The column of weights.  [default: as in training]")
@click.option("--json", "as_json", is_flag=True, help="Print the full evaluation as JSON.")
@options.file_format_options
def evaluate(
    run_dir: Path,
    data: Path,
    by: tuple[str, ...],
    other_run_dir: Path | None,
    target: str | None,
    weight: str | None,
    as_json: bool,
    read_options: ReadOptions,
) -> None:
    """Check a model's performance on new rows, and check for drift.

    Without labels, check only for drift.
    """
    export = Export(run_dir, print_note)
    model = export.load_model()
    other_model = Export(other_run_dir, print_note).load_model() if other_run_dir else None
    training_target = export.result.get("data", {}).get("target")
    batches = (
        _make_batch(frame, target=target, training_target=training_target, weight=weight)
        for frame in read_batches(data, **asdict(read_options), as_typed=True)
    )
    report = model.evaluate_batches(batches, list(dict.fromkeys(by)), against=other_model)
    for notice in report.notices:
        print_note(notice)
    if not report.labelled and not target:
        cause = "The name of the model's target column is not known"
        if training_target:
            cause = f"No labels were found in {training_target!r}"
        print_note(f"{cause}. If the rows have labels, specify their column with --target.")
    if as_json:
        click.echo(format_json(report.to_dict()))
    else:
        labels = [str(label) for label in model.classes]
        positive_labels = list(compress(labels, model.rule.positive_mask))
        print_evaluation(report, format_positive_classes(positive_labels, labels), other_run_dir)


def _make_batch(
    frame: pd.DataFrame, *, target: str | None, training_target: str | None, weight: str | None
) -> Batch:
    """Split `frame` into a batch. `target` must be a column, but `training_target` need not be."""
    target_label = None
    if target:
        target_label = find_column(frame, target)
    elif training_target is not None:
        target_label = match_column_names(frame, [training_target]).get(training_target)
    sample_weight = frame[find_column(frame, weight)] if weight else None
    if target_label is None:
        return Batch(frame, None, sample_weight)
    return Batch(frame.drop(columns=target_label), frame[target_label], sample_weight)
