"""The quick way through a block of delimited text: NumPy finds the cells, and pandas the numbers.

Whatever is irregular gets None here, and is left to the reader that goes cell by cell.
"""

import csv
import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ._layout import Layout
from ._numbers import MISSING_WORDS
from ._table import Block, text_columns

_NEWLINE, _QUOTE, _ZERO = b'\n"0'
_UNUSED = "\x1f"


@dataclass
class Grid:
    """Records that are known to have the same number of cells."""

    text: bytearray
    sep: str
    ends: np.ndarray  # for each record and cell, the position of the separator or newline after it


def _outside_quotes(codes: np.ndarray, ends: np.ndarray, sep: int) -> np.ndarray | None:
    """The `ends` that no quotes enclose, or None if a quote opens in mid-cell or never closes."""
    quotes = np.flatnonzero(codes == _QUOTE)
    # What comes before the first character wraps round to the last, which is a newline.
    if len(quotes) % 2 or not np.isin(codes[quotes[::2] - 1], (sep, _NEWLINE, _QUOTE)).all():
        return None
    firsts, stops = np.searchsorted(ends, quotes).reshape(-1, 2).T
    return ends if np.array_equal(firsts, stops) else np.delete(ends, _ranges(firsts, stops))


def _ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """All the ranges from a start to its stop, one after another."""
    sizes = stops - starts
    return np.repeat(stops - np.cumsum(sizes), sizes) + np.arange(sizes.sum())


def find_grid(records: Collection[str], sep: str, width: int) -> Grid | None:
    """Find the cells, if each record has exactly `width`. pandas would pad a short one."""
    text = bytearray("".join(records), "utf-8")
    # pandas would end a cell at either of these bytes.
    if not records or not sep.isascii() or 0 in text or ord(_UNUSED) in text:
        return None
    if text[-1] != _NEWLINE:
        text.append(_NEWLINE)
    codes = np.frombuffer(text, np.uint8)
    marks = np.flatnonzero((codes == ord(sep)) | (codes == _NEWLINE))
    found = _outside_quotes(codes, marks, ord(sep)) if _QUOTE in text else marks
    if found is None or len(found) != len(records) * width:
        return None
    ends = found.reshape(-1, width)
    # There is at most one newline outside quotes for each record, so none is in mid-row.
    return Grid(text, sep, ends) if np.all(codes[ends[:, -1]] == _NEWLINE) else None


def _take_text(grid: Grid, column: int) -> list[str]:
    """Return a column's cells, and leave zeros in their place."""
    codes = np.frombuffer(grid.text, np.uint8)
    stops = grid.ends[:, column]
    starts = 1 + (grid.ends[:, column - 1] if column else np.r_[-1, grid.ends[:-1, -1]])
    codes[stops] = 0
    where = _ranges(starts, stops + 1)
    joined = codes[where].tobytes().decode()
    codes[where], codes[stops] = _ZERO, ord(grid.sep)
    cells = joined.split("\0")[:-1]
    if '"' in joined:
        cells = list(map("".join, csv.reader(cells, delimiter=grid.sep)))
    return list(map(str.strip, cells))


def parse_grid(grid: Grid, layout: Layout, na_values: Sequence[str]) -> Block | None:
    """Read a grid, using it up, or return None if it holds anything but plain numbers.

    pandas gets the cells as one long column, which spares its cost for each column of a wide table
    and leaves them in row order.
    """
    np.frombuffer(grid.text, np.uint8)[grid.ends[:, -1]] = ord(grid.sep)
    try:
        texts = {column: _take_text(grid, column) for column in text_columns(layout)}
        frame = pd.read_csv(
            io.BytesIO(grid.text),
            sep=_UNUSED,
            lineterminator=grid.sep,
            header=None,
            names=["value"],
            decimal=layout.style.decimal,
            na_values=[*MISSING_WORDS, *na_values],
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=grid.sep != " " and b" " in grid.text,  # it costs an eighth
            low_memory=False,
        )
    except (csv.Error, pd.errors.ParserError):
        return None
    values = frame["value"].to_numpy()
    if values.dtype.kind not in "iuf" or values.size != grid.ends.size:
        return None
    values = values.astype(np.float64, copy=False).reshape(grid.ends.shape)
    return Block(np.delete(values, list(texts), axis=1), texts)
