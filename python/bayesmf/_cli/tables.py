"""CSV files that open in a spreadsheet."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from .._results.residuals import row_slices


def as_spreadsheet_text(label: str) -> str:
    """A label that a spreadsheet will not run as a formula."""
    return "'" + label if label.lstrip().startswith(("=", "+", "-", "@")) else label


def fields(labels: Iterable[object]) -> list[str]:
    """Labels as fields of a CSV file."""
    texts = (as_spreadsheet_text(str(label)) for label in labels)
    # A semicolon or tab parts the fields in some regions' spreadsheets, so is quoted too.
    return [
        '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',;"\t\r\n') else text
        for text in texts
    ]


class Table:
    """A CSV file that is written a block of rows at a time."""

    def __init__(self, path: Path, header: Iterable[object], texts: Iterable[object] = ()) -> None:
        """`texts` are the labels that will follow, which decide the need for a byte-order mark."""
        names = fields(header)
        # Excel takes a file without the mark to be in a legacy encoding.
        is_ascii = all(str(text).isascii() for text in chain(names, texts))
        self._path = path
        self._write([",".join(names) + "\n"], "w", "utf-8" if is_ascii else "utf-8-sig")

    def _write(self, lines: Iterable[str], mode: str, encoding: str) -> None:
        with self._path.open(mode, encoding=encoding, errors="replace", newline="") as file:
            file.writelines(lines)

    def append(self, texts: Sequence[Iterable[object]], values: np.ndarray) -> None:
        """Add rows of the columns `texts` and then `values`. NaN is left empty."""
        starts = [",".join(row) for row in zip(*map(fields, texts), strict=True)]
        pattern = (",%.7g" if values.dtype == np.float32 else ",%.10g") * values.shape[1] + "\n"
        for rows in row_slices(len(values), 8 * values.shape[1]):  # Python floats are large
            lines = (
                (start or '""') + (pattern % tuple(row)).replace("nan", "")
                for start, row in zip(starts[rows], values[rows].tolist(), strict=True)
            )
            self._write(lines, "a", "utf-8")


def write_table(
    path: Path,
    texts: Sequence[tuple[str, Iterable[object]]],
    names: Iterable[object],
    values: np.ndarray,
) -> None:
    """Write a whole table: the named columns `texts`, then `values` under `names`."""
    columns = [column for _, column in texts]
    Table(path, [*(name for name, _ in texts), *names], chain(*columns)).append(columns, values)
