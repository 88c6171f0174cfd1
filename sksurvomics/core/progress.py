"""Progress of a long run, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress_meter(
    label: str, total: int, unit: str, show: bool, done: int = 0
) -> Iterator[Callable[..., None]]:
    """Yield ``advance(count=1)``, which moves a bar in a terminal, or else prints now and then."""
    if show and done < total and sys.stderr.isatty():
        columns = (label, BarColumn(), MofNCompleteColumn(), unit, TimeElapsedColumn())
        console, redirect = Console(stderr=True), sys.stdout.isatty()
        with Progress(*columns, console=console, transient=True, redirect_stdout=redirect) as bar:
            work = bar.add_task(label, total=total, completed=done)
            yield lambda count=1: bar.advance(work, count)
        return
    start = last = monotonic()

    def advance(count: int = 1) -> None:
        nonlocal done, last
        done += count
        now = monotonic()
        if show and (now - last > _SECONDS_BETWEEN_LINES or (done == total and last > start)):
            last, elapsed = now, timedelta(seconds=round(now - start))
            print(f"{label}: {done} of {total} {unit}, {elapsed}", file=sys.stderr, flush=True)

    yield advance
