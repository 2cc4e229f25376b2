"""`resample-kit upgrade`"""

from pathlib import Path

import click

from resample_kit.cli.options import PATH
from resample_kit.cli.terminal import print_note
from resample_kit.utils.text import escape_unprintable
lazy from resample_kit.runs.loading import Export
lazy from resample_kit.runs.upgrading import upgrade_export


@click.command()
@click.argument("run_dir", type=PATH)
def upgrade(run_dir: Path) -> None:
    """Rewrite an older run, export or pickled search in the current format."""
    names = [path.name for path in upgrade_export(Export(run_dir, print_note))]
    if names:
        message = f"Upgraded {', '.join(names)}. Predictions are unchanged."
    else:
        message = f"{run_dir} is up to date."
    click.echo(escape_unprintable(message))
