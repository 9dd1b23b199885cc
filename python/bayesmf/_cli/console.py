"""What the commands print."""

import errno
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from tqdm import tqdm

from .._estimators.warnings import CostWarning
from .model_flags import in_flags


def _print(text: str, stream: TextIO) -> None:
    """A closed pipe must not cost the result, nor fail the flush at the program's end."""
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # the second is Windows' word for it
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class Console:
    """Prints lines as they come, and keeps the notes and warnings for the report."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self.shows_progress = sys.stderr.isatty() and not quiet
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._printed: set[str] = set()

    def say(self, text: str) -> None:
        if not self.quiet:
            _print(text, sys.stdout)

    def note(self, text: str) -> None:
        self.notes.append(text)
        self.say(f"Note: {text}")

    def progress(self, text: str) -> None:
        """Show a line on a terminal until the next one replaces it. An empty one clears it."""
        if self.shows_progress:
            tqdm.status_printer(sys.stderr)(f"{text:<60}\r")

    def print_warnings(self) -> None:
        """Print the warnings that have not been printed yet."""
        for text in self.warnings:
            if text not in self._printed:
                _print(f"Warning: {text}", sys.stderr)
        self._printed.update(self.warnings)

    @contextmanager
    def listening_to_model(self) -> Iterator[None]:
        """Keep an estimator's warnings, and put them and its errors in the words of the flags."""
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = self._keep_warning
            try:
                yield
            except ValueError as error:
                raise ValueError(in_flags(str(error))) from error

    def _keep_warning(self, message: Warning | str, *_: Any, **__: Any) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, in_flags(str(message))]))
        if isinstance(message, CostWarning):
            self.print_warnings()
