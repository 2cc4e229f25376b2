"""`resample-kit decide`"""

from pathlib import Path

import click

from resample_kit.cli import options
from resample_kit.cli.options import PATH
from resample_kit.cli.screen import print_operating_points, print_rule_update
from resample_kit.cli.terminal import print_note
from resample_kit.thresholds.objective import ThresholdObjective
lazy from resample_kit.runs.rule_update import open_finished_run, read_result, update_run_rule
lazy from resample_kit.thresholds.tuner import make_missing_out_of_fold_error
lazy from resample_kit.utils.json_text import format_json


@click.command()
@click.argument("run_dir", type=PATH)
@options.rule_options
@click.option("--metric", metavar="NAME", help="Set the threshold to maximize this, such as f1.")
@click.option(
    "--positive",
    metavar="LABEL|any",
    help="Make this the positive class, or every class but the majority.",
)
@click.option("--json", "as_json", is_flag=True, help="Print only result.json.")
def decide(
    run_dir: Path,
    rule: dict[str, float | str],
    metric: str | None,
    positive: str | None,
    as_json: bool,
) -> None:
    """Set the model's decision threshold, without a new search.

    With no option, list some operating points and change nothing.
    """
    if metric is not None:
        rule["metric"] = metric
    export = open_finished_run(run_dir, print_note)
    if is_update := bool(rule) or positive is not None:
        objective = ThresholdObjective.from_rule(rule) if rule else None
        result = update_run_rule(export.directory, objective, print_note, positive)
    else:
        result = read_result(export)
        if not result.operating_points:
            raise make_missing_out_of_fold_error()
    if as_json:
        for notice in result.rule_notices:
            print_note(notice)
        click.echo(format_json(result.to_json()))
    elif is_update:
        print_rule_update(result, export.directory)
    else:
        print_operating_points(result, export.directory)
