"""CSV files that open in a spreadsheet."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from .._results.residuals import row_slices
from ..io._numbers import is_number

# A semicolon or tab separates fields in some regions' spreadsheets, so a label that has one needs
# quotes too. The writer quotes any character of its line ending, so it is given this one, which no
# text holds, and the lines get their real ending afterwards.
_QUOTING_LINE_END = ";\t\r\n\ud800"


# Enough to tell 1700000000188.3 from its neighbours. Python formats a 15th digit far more slowly.
_DIGITS = 14
BYTES_FOR_NUMBER = _DIGITS + 2


def as_spreadsheet_text(label: str) -> str:
    """A label that a spreadsheet will not run as a formula."""
    if not label.lstrip().startswith(("=", "+", "-", "@")):
        return label
    is_only_signs = not label.strip("+-/ ")  # such as the grades +, ++ and +/-
    is_negative_number = label.startswith("-") and is_number(label)
    return label if is_only_signs or is_negative_number else "'" + label


class CsvFile:
    """A table that is written a block of rows at a time."""

    def __init__(self, path: Path, header: Iterable[object], texts: Iterable[object] = ()) -> None:
        """`texts` are the labels that will follow, which decide the need for a byte-order mark."""
        self._path, names = path, _texts(header)
        # Excel takes a file without the mark to be in a legacy encoding.
        is_ascii = all(str(text).isascii() for text in chain(names, texts))
        path.write_text("", "utf-8" if is_ascii else "utf-8-sig")
        self._write(names[None])

    def append(self, texts: Sequence[Iterable[object]], values: np.ndarray) -> None:
        """Add rows of the columns `texts` and then `values`. NaN is left empty."""
        labels = np.column_stack([_texts(column) for column in texts])
        for rows in row_slices(len(values), 8 * values.shape[1]):  # Python's strings are large
            self._write(np.hstack([labels[rows], _numbers(values[rows])]))

    def _write(self, fields: np.ndarray) -> None:
        text = pd.DataFrame(fields, dtype=object).to_csv(
            header=False, index=False, chunksize=len(fields), lineterminator=_QUOTING_LINE_END
        )
        with self._path.open("a", encoding="utf-8", errors="replace", newline="") as file:
            file.write(text.replace(_QUOTING_LINE_END, "\n"))


def _texts(labels: Iterable[object]) -> np.ndarray:
    return np.array([as_spreadsheet_text(str(label)) for label in labels], dtype=object)


def _numbers(values: np.ndarray) -> np.ndarray:
    """Format all at once, which is several times quicker than pandas' `float_format`."""
    pattern = "%.7g," if values.dtype == np.float32 else f"%.{_DIGITS}g,"
    text = (pattern * values.size % tuple(values.ravel().tolist())).replace("nan", "")
    return np.array(text.split(",")[:-1], dtype=object).reshape(values.shape)


def write_table(
    path: Path,
    texts: Sequence[tuple[str, Iterable[object]]],
    names: Iterable[object],
    values: np.ndarray,
) -> None:
    """Write a whole table: the named columns `texts`, then `values` under `names`."""
    columns = [column for _, column in texts]
    CsvFile(path, [*(name for name, _ in texts), *names], chain(*columns)).append(columns, values)
