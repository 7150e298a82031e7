"""A progress bar on a terminal, and plain lines anywhere else."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 30

Show = Callable[[int, str], None]


@contextmanager
def showing_progress(title: str, start: int, total: int | None, unit: str = "row") -> Iterator[Show]:
    """Yields `show(step, status)`. With no `total`, only a long wait leaves a trace."""
    if not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO)):
        yield _plain_lines(title, total, unit)
        return
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=None),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        progress.TextColumn("{task.fields[status]}", markup=False),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), refresh_per_second=2, redirect_stdout=False, transient=total is None
    ) as bar:
        task = bar.add_task(title, total=total, completed=start, status="")
        yield lambda step, status: bar.update(task, completed=step, status=status)


def _plain_lines(title: str, total: int | None, unit: str) -> Show:
    last_time = time.monotonic()

    def show(step: int, status: str) -> None:
        nonlocal last_time
        is_milestone = total and (step == total or step % -(-total // 5) == 0)
        if is_milestone or time.monotonic() - last_time > _SECONDS_BETWEEN_LINES:
            count = f"{unit} {step}/{total}" if total else f"{step:,} so far"
            log.info("%s", f"{title}: {count}  {status}".rstrip())
            last_time = time.monotonic()

    return show
