"""`resample-kit export`"""

from pathlib import Path

import click

from resample_kit.cli import options
from resample_kit.cli.options import PATH, ReadOptions
from resample_kit.cli.terminal import print_note, print_warnings_as_notes
from resample_kit.utils.files import check_not_input
from resample_kit.utils.text import escape_unprintable
lazy from resample_kit.runs.loading import Export


@click.command()
@click.argument("run_dir", type=PATH)
@click.option(
    "-o", "--output", type=PATH, required=True, help="model.zip, model.onnx or model.sql."
)
@click.option(
    "--data",
    type=PATH,
    metavar="TABLE",
    help="The training table, for the category names that the model stores only as hashes.",
)
@options.file_format_options
def export(run_dir: Path, output: Path, data: Path | None, read_options: ReadOptions) -> None:
    """Write a run's model as ONNX, SQL, or an archive without pickle.

    The export includes the preprocessing and the decision rule.
    """
    source = Export(run_dir, print_note)
    check_not_input(output, [*source.protected_paths, *filter(None, [data])])
    model = source.load_model()
    table = None if data is None else read_options.read_table(data, as_typed=True)
    with print_warnings_as_notes():
        model.export(output, data=table)
    click.echo(escape_unprintable(f"Wrote the model to {output}."))
