"""CSV, TSV and other delimited text."""

import csv
import gzip
import io
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from ._grid import Grid, find_grid, parse_grid
from ._header import Row, is_remark
from ._layout import Layout, find_layout
from ._matrix import Matrix
from ._numbers import is_number
from ._options import ReadOptions
from ._resources import require_memory
from ._table import Block, assemble, fit_to_width, parse_rows, text_columns

Line = tuple[int, str]  # its number from 1, and its text
_Records = dict[int, str]  # the text of rows, by the line on which each starts

_BLOCK_CELLS = 2**18
_HEAD_CHARACTERS = 100_000


@contextmanager
def open_lines(path: Path, options: ReadOptions) -> Iterator[Iterator[Line]]:
    """The numbered lines of a text file, plain or gzip."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    encoding = options.encoding or "utf-8-sig"
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is unknown. Try cp1252 or utf-16.") from None
    try:
        with opener(path, "rt", encoding=encoding) as file:
            yield enumerate(file, 1)
    except UnicodeError as error:
        raise ValueError(
            f"The file is not {options.encoding or 'UTF-8'} text. Save it as 'CSV UTF-8', or name "
            "its encoding: Excel on Windows writes --encoding cp1252, and --encoding utf-16 for "
            "'Unicode Text'."
        ) from error


def _split_row(line: Line, following: Iterator[Line], sep: str) -> Row | None:
    """The row that starts on `line`, or None if it is blank. Quotes may run over more lines."""
    number, text = line
    if sep == " ":
        text = " ".join(text.split())
    if '"' not in text:
        cells = text.rstrip("\n").split(sep)
    else:
        texts = chain([text], (more for _, more in following))
        try:
            cells = next(csv.reader(texts, delimiter=sep, skipinitialspace=True))
        except csv.Error as error:
            raise ValueError(f"Line {number} opens a quote that is never closed.") from error
    return Row(number, cells) if any(map(str.strip, cells)) else None


def split_rows(lines: Iterable[Line], sep: str) -> Iterator[Row]:
    """The rows that are not blank."""
    lines = iter(lines)
    return filter(None, (_split_row(line, lines, sep) for line in lines))


def _read_head(lines: Iterator[Line]) -> list[Line]:
    """Enough lines to get past any titles and see some data."""
    head, count, size = [], 0, 0
    for line in lines:
        head.append(line)
        if line[1][0] not in "#!" and line[1].strip(",;\t \n"):
            count, size = count + 1, size + len(line[1])
        if count >= 200 or (count >= 12 and size > _HEAD_CHARACTERS):
            break
    return head


def _find_separator(head: list[Line]) -> str:
    """The separator that leaves the most characters in cells that are numbers."""
    texts = [text[:2000] for _, text in head if text.strip(",;\t \n")][-30:]

    def merit(sep: str) -> float:
        rows = csv.reader((text.strip("\n") for text in texts), delimiter=sep)
        size = sum(len(cell) + 1 for cells in rows for cell in cells if is_number(cell))
        # Spaces also part the words of a label, so they must win clearly.
        return size * (0.6 if sep == " " else 1.0)

    present = [sep for sep in "\t;,| " if 2 * sum(sep in text for text in texts) >= len(texts)]
    return max(present or [","], key=merit)


def _joined(cells: Iterable[object], sep: str) -> str:
    text = io.StringIO()
    quoting: Any = csv.QUOTE_ALL if sep == " " else csv.QUOTE_MINIMAL  # an empty cell must show
    csv.writer(text, delimiter=sep, quoting=quoting, lineterminator="\n").writerow(cells)
    return text.getvalue()


def _start_like_data(texts: Collection[str], sep: str) -> bool:
    """Whether their first characters show that none of the lines is blank or a remark."""
    firsts = set(map(itemgetter(0), texts))
    if any(first in f"{sep}#!`" or first.isspace() for first in firsts):
        return False
    return '"' not in firsts or not any(map(str.startswith, texts, repeat('""')))


def _mended(block: _Records, following: Iterator[Line], sep: str, width: int) -> _Records:
    """The block without blank rows and remarks, as whole records of exactly `width` fields."""
    lines, records = iter(block.items()), {}
    for number, text in lines:
        if '"' not in text and text.count(sep) == width - 1 and _start_like_data([text], sep):
            records[number] = text
            continue
        row = _split_row((number, text), chain(lines, following), sep)
        if row and (len(row.cells) >= width or not is_remark(row.cells)):
            records[number] = _joined(fit_to_width(row, width), sep)
    return records


def _blocks(lines: Iterator[Line], sep: str, width: int) -> Iterator[tuple[_Records, Grid | None]]:
    """Blocks of records that each have exactly `width` fields."""
    n_lines = max(1, _BLOCK_CELLS // width)
    while block := dict(islice(lines, n_lines)):
        if sep == " ":
            block = {number: " ".join(text.split()) + "\n" for number, text in block.items()}
        texts = block.values()
        grid = find_grid(texts, sep, width) if _start_like_data(texts, sep) else None
        if grid is None:
            block = _mended(block, lines, sep, width)
            grid = find_grid(block.values(), sep, width)
        if block:
            yield block, grid


def _with_room(numbers: np.ndarray, n_rows: int) -> np.ndarray:
    """The array with more rows. It grows in place, where a copy would need the memory twice."""
    if not len(numbers):  # a new array gets huge pages, and costs nothing until it is written
        return np.empty((n_rows, numbers.shape[1]))
    numbers.resize((n_rows, numbers.shape[1]), refcheck=False)
    return numbers


def read_body(
    path: Path, lines: Iterator[Line], sep: str, layout: Layout, options: ReadOptions
) -> Block:
    """Parse the rows of data, stopping as soon as it is clear that they will not fit."""
    numbers = np.empty((0, len(layout.numeric)))
    texts: dict[int, list[str]] = {column: [] for column in text_columns(layout)}
    n_rows = n_characters = 0
    file_size = path.stat().st_size
    # Once it has freed this much in one piece, glibc keeps a block's scratch memory for the next,
    # which spares a third of the time.
    np.empty(2**24, np.uint8)
    for records, grid in _blocks(lines, sep, layout.width):
        n_rows += len(records)
        n_characters += sum(map(len, records.values()))
        expected_rows = n_rows * max(1.0, file_size / n_characters)
        n_cells = expected_rows * layout.width
        require_memory(8 * n_cells, f"A table of {n_cells:,.0f} cells or so")
        block = parse_grid(grid, layout, options.na_values) if grid else None
        block = block or parse_rows(split_rows(records.items(), sep), layout)
        if n_rows > len(numbers):
            numbers = _with_room(numbers, int(1.05 * expected_rows))
        numbers[n_rows - len(records) : n_rows] = block.values
        for column, kept in texts.items():
            kept += block.texts[column]
    if not n_rows:
        raise ValueError("There are no rows of data. Save or export the file again.")
    return Block(numbers[:n_rows], texts)


def read_delimited(path: Path, options: ReadOptions) -> Matrix:
    """Read a table with samples in rows."""
    with open_lines(path, options) as everything:
        lines = islice(everything, options.skip_rows, None) if options.skip_rows else everything
        head = _read_head(lines)
        sep = options.sep
        if head and (declared := re.fullmatch(r'"?sep=(.)"?\n', head[0][1])):  # Excel's hint
            sep, head = sep or declared[1], head[1:]
        sep = sep or _find_separator(head)
        layout = find_layout(list(split_rows(head, sep)), options, sep)
        body = chain((line for line in head if line[0] >= layout.first_line), lines)
        return assemble(read_body(path, body, sep, layout, options), layout)
