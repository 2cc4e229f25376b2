"""The command line. Each command imports its numeric libraries only when it runs."""

import gc
import sys

import click

from resample_kit.cli.compare import compare
from resample_kit.cli.decide import decide
from resample_kit.cli.demo import demo
from resample_kit.cli.evaluate import evaluate
from resample_kit.cli.export import export
from resample_kit.cli.plot import plot
from resample_kit.cli.predict import predict
from resample_kit.cli.resample import resample
from resample_kit.cli.samplers import samplers
from resample_kit.cli.tune import tune
from resample_kit.cli.upgrade import upgrade
from resample_kit.diagnostics import use_command_line_options
from resample_kit.exceptions import InputError
from resample_kit.utils.text import escape_unprintable


class _ErrorReportingGroup(click.Group):
    """A command group that reports input and I/O errors as a message, without a traceback."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            with use_command_line_options():
                return super().invoke(ctx)
        except InputError as error:
            for line in f"Error: {error}".split("\n"):
                click.echo(escape_unprintable(line), err=True)
            ctx.exit(2)
        except BrokenPipeError:
            raise  # click exits without a message
        except OSError as error:
            raise click.ClickException(
                f"{escape_unprintable(error)}. Fix that, then run the same command again."
            ) from error


@click.group(
    cls=_ErrorReportingGroup,
    commands=[
        compare,
        decide,
        demo,
        evaluate,
        export,
        plot,
        predict,
        resample,
        samplers,
        tune,
        upgrade,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="resample-kit")
def cli() -> None:
    """Tune samplers for imbalanced classification, and estimate their gain on new data."""


def main() -> None:
    # Imports allocate many objects and no garbage. Collection would take a fifth of startup time.
    gc.set_threshold(200_000)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        cli(prog_name="resample-kit")
    finally:
        gc.freeze()
