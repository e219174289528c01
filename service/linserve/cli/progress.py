"""Progress on standard error: a bar on a terminal, and now and then a line elsewhere."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from linserve.training.progress import Progress, Reporter

# Work that ends sooner than this shows nothing.
QUIET_SECONDS = 1.0
SECONDS_BETWEEN_LINES = 5.0


@contextmanager
def shown_progress(with_details: bool) -> Iterator[Reporter]:
    """`with_details` also prints each line that is worth keeping, such as an epoch's cost."""
    with _bar(with_details) if sys.stderr.isatty() else _lines(with_details) as report:
        yield report


@contextmanager
def _lines(with_details: bool) -> Iterator[Reporter]:
    due = time.monotonic() + SECONDS_BETWEEN_LINES

    def report(progress: Progress) -> None:
        nonlocal due
        if progress.detail and with_details:
            click.echo(progress.detail, err=True)
        elif time.monotonic() >= due:
            due = time.monotonic() + SECONDS_BETWEEN_LINES
            share = "" if progress.fraction is None else f" {progress.fraction:.0%}"
            click.echo(f"{progress.stage}{share}", err=True)

    yield report


@contextmanager
def _bar(with_details: bool) -> Iterator[Reporter]:
    from rich import progress as bars
    from rich.console import Console

    columns = *bars.Progress.get_default_columns()[:3], bars.TimeElapsedColumn()
    bar = bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, stage = bar.add_task("", total=None), ""

    def report(progress: Progress) -> None:
        nonlocal task, stage
        if progress.stage != stage:
            bar.remove_task(task)
            task, stage = bar.add_task(progress.stage, total=None if progress.fraction is None else 1), progress.stage
        bar.update(task, completed=progress.fraction)
        if progress.detail and with_details:
            bar.console.print(progress.detail, markup=False, highlight=False)

    delay = threading.Timer(QUIET_SECONDS, bar.start)
    delay.start()
    try:
        yield report
    finally:
        delay.cancel()
        delay.join()
        bar.stop()
