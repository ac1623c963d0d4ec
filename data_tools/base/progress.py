"""How long jobs say what they are doing, without printing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Receives news of a job and ignores it. The command line's subclass draws it."""

    def say(self, message: str) -> None:
        """One line that the user should see."""

    @contextmanager
    def task(self, description: str, total: int) -> Iterator[Callable[[int], None]]:
        """A job of ``total`` units; call the yielded function with the units just finished."""
        yield lambda finished: None


SILENT = Progress()
