"""`resample-kit predict`"""

from dataclasses import asdict
from pathlib import Path

import click

from resample_kit.cli import options
from resample_kit.cli.options import COUNT, PATH, ReadOptions
from resample_kit.cli.terminal import print_note
from resample_kit.utils.text import escape_unprintable
lazy from resample_kit.io.reading import read_batches
lazy from resample_kit.io.writing import check_output_path, write_batches
lazy from resample_kit.prediction_table import PredictionTableBuilder
lazy from resample_kit.runs.loading import Export


@click.command()
@click.argument("run_dir", type=PATH)
@click.argument("data", type=PATH)
@options.output_option
@click.option(
    "--keep",
    "keep_columns",
    metavar="COL",
    multiple=True,
    help="Copy this column to the output, in addition to the ID columns.",
)
@click.option(
    "--top",
    "top_count",
    type=COUNT,
    metavar="N",
    help="Write only the N rows most likely to be positive, in descending order.",
)
@click.option(
    "--reasons",
    "reason_count",
    type=COUNT,
    metavar="K",
    help="Add the K largest feature contributions of each row.",
)
@options.file_format_options
def predict(
    run_dir: Path,
    data: Path,
    output: Path,
    keep_columns: tuple[str, ...],
    top_count: int | None,
    reason_count: int | None,
    read_options: ReadOptions,
) -> None:
    """Predict a class and the class probabilities for each row."""
    export = Export(run_dir, print_note)
    check_output_path(output, [data, *export.protected_paths])
    builder = PredictionTableBuilder(export.load_model(), keep_columns, reason_count)
    batches = read_batches(data, **asdict(read_options), in_place=True)
    if top_count:
        write_batches([builder.predict_top_rows(batches, top_count)], output)
        description = f"the top {min(top_count, builder.row_count):,} of {builder.row_count:,} rows"
    else:
        write_batches(builder.predict_batches(batches), output)
        description = f"{builder.row_count:,} predictions"
    for diagnostic in builder.diagnostics:
        print_note(diagnostic)
    click.echo(escape_unprintable(f"Wrote {description} to {output}"))
