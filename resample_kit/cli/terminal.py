"""Terminal output: notes, tables and progress. Text from the user's data is always escaped."""

import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout

import click
lazy from rich import box
lazy from rich.console import Console
lazy from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
)
lazy from rich.table import Column, Table

from resample_kit.diagnostics import Diagnostic, ResampleKitWarning
from resample_kit.exceptions import InputError
from resample_kit.utils.text import escape_unprintable

REDIRECTED_WIDTH = 120  # in characters, for output that is not a terminal
REFRESH_INTERVAL = 0.1  # in seconds


def print_note(diagnostic: Diagnostic | str) -> None:
    click.echo(f"Note: {escape_unprintable(diagnostic)}", err=True)


@contextmanager
def print_warnings_as_notes() -> Iterator[None]:
    """Record the warnings within the block, and print them if it succeeds."""
    with warnings.catch_warnings(record=True) as recorded_warnings:
        warnings.simplefilter("default", ResampleKitWarning)  # regardless of PYTHONWARNINGS
        yield
    for warning in recorded_warnings:
        print_note(str(warning.message))


def make_console(*, stderr: bool = False) -> Console:
    """Return a console that interprets no markup."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else REDIRECTED_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def make_table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    columns = [Column(escape_unprintable(heading), overflow="fold") for heading in headings]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(escape_unprintable, row))
    return table


@contextmanager
def show_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a callback `(step, completed, total)` that draws one progress bar per step.

    Within the block, stdout is redirected to stderr, so that plugins cannot corrupt the results.
    """
    # There is no refresh thread, since a worker could be forked while that thread holds a lock.
    progress = Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=make_console(stderr=True),
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    last_refresh_time = 0.0

    def update_progress(step: str, completed: int, total: int) -> None:
        nonlocal last_refresh_time
        if not progress.tasks or progress.tasks[-1].description != step:
            progress.start()
            progress.add_task(step)
        progress.update(progress.tasks[-1].id, completed=completed, total=total)
        if time.monotonic() > last_refresh_time + REFRESH_INTERVAL:
            progress.refresh()
            last_refresh_time = time.monotonic()

    try:
        with redirect_stdout(sys.stderr):
            yield update_progress
    except InputError:
        progress.live.transient = True  # erase the bars, so that the error is the only output
        raise
    finally:
        progress.live.stop()
        if progress.tasks and not (progress.console.is_terminal or progress.live.transient):
            progress.console.line()  # rich omits the final newline if stderr is redirected
