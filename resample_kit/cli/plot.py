"""`resample-kit plot`"""

from pathlib import Path

import click

from resample_kit.cli import options
from resample_kit.cli.options import PATH, ColumnOptions, ReadOptions
from resample_kit.cli.terminal import print_warnings_as_notes
from resample_kit.exceptions import InputError
from resample_kit.utils.files import check_not_input
from resample_kit.utils.text import escape_unprintable
lazy from resample_kit.report.figures import save_figure
lazy from resample_kit.report.plot import plot_samplers

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


@click.command()
@click.argument("data", type=PATH)
@click.option(
    "--sampler",
    "samplers",
    metavar="NAME",
    multiple=True,
    help="A sampler to plot. Repeatable.  [default: none, smote, gi-smote, smotecu]",
)
@click.option(
    "--projection", type=click.Choice(["pca", "tsne", "umap"]), default="pca", show_default=True
)
@click.option("-o", "--output", type=PATH, required=True, help="A .png, .svg or .pdf file.")
@options.param_option
@options.seed_option
@options.target_and_type_options
@options.file_format_options
def plot(
    data: Path,
    samplers: tuple[str, ...],
    projection: str,
    output: Path,
    params: dict[str, object],
    seed: int,
    column_options: ColumnOptions,
    read_options: ReadOptions,
) -> None:
    """Plot the output of several samplers on a table, side by side."""
    check_not_input(output, [data])
    if output.is_dir() or output.suffix.lower() not in FIGURE_SUFFIXES:
        raise InputError(
            f"Cannot write a figure to {output}. Specify a file that ends in "
            f"{', '.join(FIGURE_SUFFIXES)}."
        )
    X, y = column_options.split_target(column_options.read_table(data, read_options))
    with print_warnings_as_notes():
        figure = plot_samplers(
            X,
            y,
            samplers or None,
            projection,
            params=params,
            kinds=column_options.column_types,
            random_state=seed,
        )
    save_figure(figure, output)
    click.echo(escape_unprintable(f"Wrote {output}"))
