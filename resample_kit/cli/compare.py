"""`resample-kit compare`"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from resample_kit.cli import options
from resample_kit.cli.options import COUNT, PATH, ColumnOptions, ReadOptions
from resample_kit.cli.terminal import make_console, make_table, print_warnings_as_notes
from resample_kit.utils.text import escape_unprintable
lazy from resample_kit.comparison import grid
lazy from resample_kit.comparison.result import OUTPUT_FILES, Comparison, check_output_directory

DISPLAYED_METRICS = ("g-mean", "f1", "roc-auc", "balanced-accuracy")


@click.command()
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.option(
    "--out",
    "output_directory",
    type=PATH,
    metavar="DIR",
    help="Write the result tables and a figure to this directory.",
)
@click.option(
    "--sampler",
    "samplers",
    metavar="NAME",
    multiple=True,
    help="A sampler to compare. Repeatable.  [default: none, smote, gi-smote, smotecu]",
)
@click.option(
    "--classifier",
    "classifiers",
    metavar="NAME",
    multiple=True,
    help="A classifier to score the samplers with. Repeatable.  [default: knn, logreg]",
)
@click.option("--tuned", is_flag=True, help="Tune each sampler inside every training split.")
@options.param_option
@click.option(
    "--metric",
    "scoring",
    metavar="NAME",
    default="g-mean",
    help="The metric to rank by.  [default: g-mean]",
)
@options.positive_option
@click.option(
    "--repeats",
    type=COUNT,
    metavar="N",
    default=3,
    help="Repetitions of the cross-validation.  [default: 3]",
)
@options.folds_option
@click.option(
    "--trials",
    "n_trials",
    type=COUNT,
    metavar="N",
    default=30,
    help="Trials per search, with --tuned.  [default: 30]",
)
@options.group_option
@options.time_option
@options.seed_option
@options.jobs_option
@click.option("--overwrite", is_flag=True, help="Replace an existing comparison in the directory.")
@click.option("--json", "as_json", is_flag=True, help="Print only comparison.json.")
@options.target_and_type_options
@options.file_format_options
def compare(
    data: tuple[Path, ...],
    output_directory: Path | None,
    samplers: tuple[str, ...],
    classifiers: tuple[str, ...],
    seed: int,
    overwrite: bool,
    as_json: bool,
    column_options: ColumnOptions,
    read_options: ReadOptions,
    **comparison_params: Any,
) -> None:
    """Score and rank samplers on one or more tables."""
    if output_directory:
        check_output_directory(output_directory, overwrite, data)
    role_columns = comparison_params["group"], comparison_params["time"]
    tables = {}
    for name, path in _assign_table_names(data).items():
        table = column_options.read_table(path, read_options)
        with grid.prefix_input_errors(name):
            tables[name] = column_options.split_target(table, *role_columns)

    with (
        print_warnings_as_notes(),
        click.progressbar(length=1, label="Comparing", file=sys.stderr) as progress_bar,
    ):

        def update_progress(_completed: int, total: int) -> None:
            progress_bar.length = total
            progress_bar.update(1)

        with redirect_stdout(sys.stderr):  # output from plugins must not corrupt the results
            comparison = grid.compare(
                tables,
                samplers or grid.DEFAULT_SAMPLERS,
                classifiers or grid.DEFAULT_CLASSIFIERS,
                kinds=column_options.column_types,
                random_state=seed,
                progress=update_progress,
                **comparison_params,
            )
    if as_json:
        click.echo(comparison.to_json())
    else:
        _print_scores(comparison)
        _print_rankings(comparison)
    if output_directory:
        comparison.save(output_directory, overwrite=overwrite)
        file_names = ", ".join(OUTPUT_FILES)
        click.echo(f"\nWrote {file_names} to {escape_unprintable(output_directory)}", err=as_json)


def _assign_table_names(paths: tuple[Path, ...]) -> dict[str, Path]:
    """Return the distinct files by stem, or by path if two of them have the same stem."""
    distinct_paths = list({path.resolve(): path for path in paths}.values())
    paths_by_stem = {path.stem: path for path in distinct_paths}
    if len(paths_by_stem) == len(distinct_paths):
        return paths_by_stem
    return {str(path): path for path in distinct_paths}


def _print_scores(comparison: Comparison) -> None:
    console = make_console()
    value_columns = [*dict.fromkeys([comparison.metric, *DISPLAYED_METRICS]), "seconds"]
    for table_name, scores in comparison.summary.groupby("table", sort=False):
        rows = [
            [record["classifier"], record["sampler"]]
            + ["-" if record["reason"] else f"{record[column]:.3f}" for column in value_columns]
            for record in scores.to_dict("records")
        ]
        console.print(escape_unprintable(table_name), style="bold")
        console.print(make_table(["classifier", "sampler", *value_columns], rows))
        for failure in scores[scores.reason != ""].itertuples():
            message = f"{failure.sampler} with {failure.classifier}: {failure.reason}"
            console.print(escape_unprintable(message))
        console.print()


def _print_rankings(comparison: Comparison) -> None:
    console, mode = make_console(), "tuned" if comparison.tuned else "untuned"
    console.print(f"Mean rank by {comparison.metric}, {mode}", style="bold")
    for classifier, ranking in comparison.rankings.items():
        ranks = ", ".join(f"{name} {rank:.2f}" for name, rank in ranking.mean_ranks.items())
        console.print(escape_unprintable(f"{classifier}, on {ranking.tables} table(s): {ranks}"))
        console.print(escape_unprintable(f"  {ranking.finding}"))
