"""Messages and progress go to standard error, and results to standard output."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

from data_tools.base.findings import Finding
from data_tools.base.progress import Progress
from data_tools.base.shell import command_line

LOG_INTERVAL_S = 30.0

# Without markup, so that a subject called [red] is shown as it is.
_messages = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def tell(message: str) -> None:
    """Print a message to standard error, as it is."""
    _messages.print(message)


def suggest(purpose: str, *arguments: object) -> None:
    """Print a command that can be pasted into this system's shell."""
    tell(f"{purpose}: {command_line(arguments)}")


def show_findings(findings: Iterable[Finding]) -> None:
    """Print each finding after its severity."""
    for finding in findings:
        tell(f"{finding.severity.capitalize()}: {finding}")


class Screen(Progress):
    """Shows progress as bars on a terminal, and as a line every half minute in a log."""

    def __init__(self) -> None:
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeRemainingColumn(),
            console=_messages,
            transient=True,
            refresh_per_second=2,
            speed_estimate_period=3600,
            disable=not sys.stderr.isatty(),
        )

    def say(self, message: str) -> None:
        tell(message)

    @contextmanager
    def task(self, description: str, total: int) -> Iterator[Callable[[int], None]]:
        self._bars.start()
        task = self._bars.add_task(description, total=total)
        started = logged = time.monotonic()
        done = 0

        def advance(finished: int) -> None:
            nonlocal done, logged
            done += finished
            self._bars.advance(task, finished)
            now = time.monotonic()
            line_is_due = now > logged + LOG_INTERVAL_S and 0 < done < total
            if self._bars.disable and line_is_due:
                logged = now
                left = timedelta(seconds=round((now - started) * (total - done) / done))
                tell(f"{description}: {done}/{total}, about {left} left")

        try:
            yield advance
        finally:
            self._bars.remove_task(task)
            if not self._bars.tasks and not self._bars.disable:
                self._bars.stop()
