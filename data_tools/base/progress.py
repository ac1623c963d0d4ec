"""How long jobs say what they are doing, without printing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Receives news of a job and ignores it. The command line's subclass draws it."""

    def say(self, message: str) -> None:
        """Show the user one line."""

    @contextmanager
    def task(self, description: str, total: int) -> Iterator[Callable[[int], None]]:
        """Start a job of ``total`` units, and yield a function that counts units as done."""
        yield lambda finished: None


SILENT = Progress()
