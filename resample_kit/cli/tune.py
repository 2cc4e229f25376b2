"""`resample-kit tune`"""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from resample_kit.cli import options
from resample_kit.cli.options import COUNT, PATH, ColumnOptions, ReadOptions
from resample_kit.cli.screen import print_run_summary
from resample_kit.cli.terminal import print_note, show_progress
from resample_kit.diagnostics import ResampleKitWarning
from resample_kit.exceptions import InputError
from resample_kit.report.summary import list_notices
from resample_kit.results.run_result import RunResult
lazy from resample_kit.model_selection.file_sample import read_training_data
lazy from resample_kit.model_selection.validation_file import append_validation_rows
lazy from resample_kit.runs.layout import EXPORT_FILES
lazy from resample_kit.schema.target import explain_default_target
lazy from resample_kit.search_cv.estimator import SamplerSearchCV
lazy from resample_kit.utils.json_text import format_json


@click.command()
@click.argument("data", type=PATH)
@click.option(
    "--out",
    "output_directory",
    type=PATH,
    metavar="DIR",
    help="The run directory.  [default: runs/<data>-<fingerprint>]",
)
@click.option(
    "--sampler",
    "samplers",
    metavar="NAME",
    multiple=True,
    help="A name from `resample-kit samplers`, package.module:Name, or all. Repeatable.",
)
@click.option(
    "--classifier",
    "estimator",
    metavar="NAME",
    default="auto",
    show_default=True,
    help="additive, logreg, knn, svm, rf, hgb, rbf-net, extra-trees, a plugin's, "
    "or a classifier or pipeline as package.module:name or a .joblib file.",
)
@click.option("--tune-classifier", is_flag=True, help="Also tune the parameters of --classifier.")
@options.param_option
@options.monotone_option
@click.option(
    "--metric",
    "scoring",
    metavar="NAME",
    default="g-mean",
    show_default=True,
    help="One of g-mean, f1, roc-auc, average-precision, balanced-accuracy and mcc.",
)
@options.positive_option
@options.rule_options
@click.option(
    "--trials",
    "n_trials",
    type=COUNT,
    metavar="N",
    default=60,
    help="Trials in the sampler search.  [default: 60]",
)
@click.option("--timeout", type=float, metavar="SECONDS", help="The time limit of the search.")
@options.folds_option
@click.option(
    "--valid",
    "validation_path",
    type=PATH,
    metavar="FILE",
    help="Score every trial on this file, in place of cross-validation.",
)
@options.group_option
@options.time_option
@click.option("--weight", metavar="COL", help="The column of sample weights.")
@click.option(
    "--ensemble",
    type=COUNT,
    metavar="N",
    default=10,
    help="The maximum number of ensemble members.  [default: 10]",
)
@click.option("--nested", is_flag=True, help="Estimate by nested cross-validation (slower).")
@options.seed_option
@options.jobs_option
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option(
    "--in-flight",
    type=COUNT,
    metavar="N",
    default=8,
    help="The maximum number of concurrent trials.  [default: 8]",
)
@click.option("--overwrite", is_flag=True, help="Replace an existing run in the directory.")
@click.option("--no-report", is_flag=True, help="Do not write report.html.")
@click.option("--json", "as_json", is_flag=True, help="Print only result.json.")
@options.target_and_type_options
@options.file_format_options
def tune(
    data: Path,
    output_directory: Path | None,
    samplers: tuple[str, ...],
    seed: int,
    overwrite: bool,
    no_report: bool,
    as_json: bool,
    rule: dict[str, float | str],
    validation_path: Path | None,
    column_options: ColumnOptions,
    read_options: ReadOptions,
    **search_params: Any,
) -> None:
    """Search samplers on a table, and export the best with a model.

    Repeating the command resumes an interrupted run. Ctrl-C exports the best result so far.
    """
    for path in filter(None, (data, validation_path)):
        is_in_run = output_directory and output_directory.resolve() == path.resolve().parent
        if is_in_run and path.name in EXPORT_FILES:
            raise InputError(f"The run would overwrite {path}. Choose another --out.")
    has_folds = click.get_current_context().get_parameter_source("cv") != ParameterSource.DEFAULT
    if validation_path and (has_folds or search_params["nested"]):
        raise InputError("--valid replaces cross-validation, so omit --folds and --nested.")
    cost_columns = [value for value in rule.values() if isinstance(value, str)]
    search = SamplerSearchCV(
        samplers=list(samplers) or None,
        random_state=seed,
        kinds=column_options.column_types,
        rule=rule or None,
        **search_params,
    )
    data_name, _, _ = data.name.lstrip(".").partition(".")
    run_dir = output_directory or Path("runs", data_name + "-{fingerprint}")
    with show_progress() as update_progress, warnings.catch_warnings():
        warnings.simplefilter("ignore", ResampleKitWarning)  # they are printed from the result
        update_progress("Reading", 0, 1)
        X, y = read_training_data(
            data,
            column_options.target,
            group=search.group,
            time=search.time,
            other_columns=[*column_options.drop, *cost_columns, *filter(None, [search.weight])],
            random_state=seed,
            as_typed=column_options.text_columns,
            **asdict(read_options),
        )
        if validation_path:
            validation = column_options.read_table(validation_path, read_options)
            X, y, split = append_validation_rows(X, y, validation, seed)
            search.set_params(cv=[split])
        update_progress("Reading", 1, 1)
        with explain_default_target(X, y, column_options.target):
            search.fit(
                X,
                y,
                run_dir=run_dir,
                overwrite=overwrite,
                report=not no_report,
                progress=update_progress,
            )
    result = RunResult.from_json(search.result_)
    if as_json:
        for notice in list_notices(result):
            print_note(notice)
        click.echo(format_json(search.result_))
    else:
        assert search.run_dir_ is not None
        print_run_summary(result, data, search.run_dir_)
