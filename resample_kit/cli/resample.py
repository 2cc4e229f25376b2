"""`resample-kit resample`"""

from dataclasses import replace
from pathlib import Path

import click
lazy import pandas as pd

from resample_kit.cli import options
from resample_kit.cli.options import PATH, ColumnOptions, ReadOptions
from resample_kit.cli.terminal import print_note, print_warnings_as_notes
from resample_kit.exceptions import InputError, format_exception, format_values
from resample_kit.utils.text import escape_unprintable
lazy from resample_kit.distillation.sampler import DistillationSampler
lazy from resample_kit.io.writing import check_output_path, is_text_format, write_table
lazy from resample_kit.plugins.defaults import make_default_sampler
lazy from resample_kit.resampling.table_sampler import TableSampler
lazy from resample_kit.runs.loading import Export
lazy from resample_kit.schema.frames import find_column
lazy from resample_kit.schema.labels import encode_labels


@click.command()
@click.argument("data", type=PATH)
@click.option(
    "--with",
    "source",
    required=True,
    metavar="RUN_DIR|SAMPLER.joblib|NAME",
    help="A tuned sampler, or the name of a sampler to use with its default parameters.",
)
@options.output_option
@click.option(
    "--lineage",
    "add_lineage",
    is_flag=True,
    help="Add the columns is_new, source_row, parent_1 and parent_2. Distillation always does.",
)
@options.param_option
@options.seed_option
@options.target_and_type_options
@options.file_format_options
def resample(
    data: Path,
    source: str,
    output: Path,
    add_lineage: bool,
    params: dict[str, object],
    seed: int,
    column_options: ColumnOptions,
    read_options: ReadOptions,
) -> None:
    """Write a resampled copy of a table. Use it for training, never for testing."""
    export = Export(Path(source), print_note) if _is_path(source) else None
    if export and params:
        raise InputError(
            "--param applies only to a sampler given by name. A tuned sampler has its parameters."
        )
    check_output_path(output, [data, *(export.protected_paths if export else ())])
    if is_text_format(output):
        table = read_options.read_table(data, as_typed=True)
    else:
        table = column_options.read_table(data, read_options)
    if export and export.result and not column_options.target:
        column_options = replace(column_options, target=export.result["data"]["target"])
    X, y = column_options.split_target(table)

    sampler = export.load_sampler() if export else make_default_sampler(source, X, y, params, seed)
    declared_types = {
        str(find_column(X, name)): column_type
        for name, column_type in column_options.column_types.items()
    }
    sampler.kinds = {**(sampler.kinds or {}), **declared_types}
    with print_warnings_as_notes():
        resampled, y_resampled = _run_sampler(sampler, X, y)

    resampled.insert(table.columns.get_loc(y.name), y.name, y_resampled)
    lineage = sampler.lineage_.set_axis(resampled.index)
    # `tune` needs is_new to recognize rows whose labels are a model's decisions.
    if add_lineage or getattr(sampler.sampler, "factory", None) is DistillationSampler:
        if conflicts := [name for name in lineage if name in resampled]:
            raise InputError(
                f"The table already has {format_values(conflicts)}. Rename or remove them."
            )
        resampled = resampled.join(lineage)
    write_table(resampled, output)

    synthetic_count = int(lineage["is_new"].sum())
    class_counts = ", ".join(
        f"{label} {count:,}" for label, count in y_resampled.value_counts().items()
    )
    message = (
        f"Wrote {output}: {len(resampled) - synthetic_count:,} of {len(table):,} rows kept, "
        f"{synthetic_count:,} synthetic. Classes: {class_counts}"
    )
    click.echo(escape_unprintable(message))


def _is_path(source: str) -> bool:
    """Return whether `source` refers to a file or directory, rather than to a sampler's name."""
    path = Path(source)
    is_file_name = path.suffix == ".joblib" or (bool(path.suffix) and path.is_file())
    return path.is_dir() or is_file_name or path.name != source


def _run_sampler(
    sampler: TableSampler, X: pd.DataFrame, y: pd.Series
) -> tuple[pd.DataFrame, pd.Series]:
    """Return `sampler.fit_resample(X, y)`. Any failure is raised as an InputError."""
    try:
        return sampler.fit_resample(X, y)
    except InputError:
        raise
    except Exception as error:
        labels = encode_labels(y)
        row_count, label = min(
            ((labels.codes == code).sum(), str(label)) for code, label in enumerate(labels.classes)
        )
        raise InputError(
            f"The sampler cannot process this table: {format_exception(error)}. The smallest "
            f"class, {label!r}, has {row_count:,} row(s). Correct that label if it is a typo, or "
            "try another sampler."
        ) from error
