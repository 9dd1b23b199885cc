"""What the commands print."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .arguments import in_flags


class Console:
    """Prints lines as they come, and keeps the notes and warnings for the report."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self.shows_progress = sys.stderr.isatty() and not quiet
        self.notes: list[str] = []
        self.warnings: list[str] = []

    def say(self, text: str) -> None:
        if not self.quiet:
            with suppress(BrokenPipeError):  # a closed pipe must not cost the result
                print(text, flush=True)

    def note(self, text: str) -> None:
        self.notes.append(text)
        self.say(f"Note: {text}")

    def progress(self, text: str) -> None:
        """Show a passing line on a terminal. An empty one clears it."""
        if self.shows_progress:
            print(f"\r{text:<60}\r", end="", file=sys.stderr, flush=True)

    def print_warnings(self) -> None:
        for text in self.warnings:
            print(f"Warning: {text}", file=sys.stderr)

    @contextmanager
    def listening_to_model(self) -> Iterator[None]:
        """Keep an estimator's warnings, and put them and its errors in the words of the flags."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                yield
            except ValueError as error:
                raise ValueError(in_flags(str(error))) from error
        texts = (in_flags(str(warning.message)) for warning in caught)
        self.warnings = list(dict.fromkeys([*self.warnings, *texts]))
