"""CSV, TSV and other delimited text."""

import csv
import gzip
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice, repeat
from operator import contains
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ._header import Row, is_remark
from ._layout import Layout, find_layout
from ._matrix import Matrix
from ._numbers import MISSING_WORDS, is_number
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


def _is_regular(texts: Sequence[str], sep: str, width: int) -> bool:
    """Whether it is plain, without parsing them, that the lines are rows of `width` fields."""
    if any(first in f"{sep}#!`" or first.isspace() for first in {text[0] for text in texts}):
        return False
    if any(map(contains, texts, repeat('"'))):
        if any(text.count('"') % 2 or text.startswith('""') for text in texts):
            return False
        texts = ["".join(text.split('"')[::2]) for text in texts]
    return set(map(str.count, texts, repeat(sep))) == {width - 1}


def _regular_blocks(lines: Iterator[Line], sep: str, width: int) -> Iterator[_Records]:
    """Blocks of records that each have exactly `width` fields. pandas would pad the others."""
    n_lines = max(1, _BLOCK_CELLS // width)
    while block := dict(islice(lines, n_lines)):
        if sep == " ":
            block = {number: " ".join(text.split()) + "\n" for number, text in block.items()}
        if not _is_regular(list(block.values()), sep, width):
            unchecked, block = iter(block.items()), {}
            for line in unchecked:
                if _is_regular([line[1]], sep, width):
                    block[line[0]] = line[1]
                    continue
                row = _split_row(line, chain(unchecked, lines), sep)
                if row and (len(row.cells) >= width or not is_remark(row.cells)):
                    block[row.line] = _joined(fit_to_width(row, width), sep)
        if block:
            yield block


def _split_off_text(
    block: _Records, sep: str, columns: list[int]
) -> tuple[str, dict[int, list[str]]]:
    """The block's numeric cells, one a line, and its text columns."""
    texts: dict[int, list[str]] = {column: [] for column in sorted(columns, reverse=True)}
    from_the_right = list(texts.items())
    n_splits = max(columns, default=-1) + 1  # what lies further right stays in one piece
    pieces = []
    for text in block.values():
        text = text.removesuffix("\n")
        if '"' not in text:
            cells = text.split(sep, n_splits)
        else:
            _, more, after = text.rpartition('"')[2].partition(sep)
            quoted = text[: len(text) - len(more) - len(after)]
            cells = next(csv.reader([quoted], delimiter=sep, skipinitialspace=True))
            if more:
                cells += after.split(sep, max(n_splits - len(cells), 0))
        for column, kept in from_the_right:
            kept.append(cells.pop(column).strip())
        pieces += cells
    return sep.join([*pieces, ""]).replace(sep, "\n"), texts


def _parse_plain(block: _Records, sep: str, layout: Layout, options: ReadOptions) -> Block | None:
    """Read a block with pandas, or return None if it holds anything but plain numbers.

    pandas gets the numbers as one long column, which spares its cost for each column of a wide
    table and leaves them in row order.
    """
    try:
        numbers, texts = _split_off_text(block, sep, text_columns(layout))
        if "\0" in numbers:  # pandas would end the cell there
            return None
        frame = pd.read_csv(
            io.BytesIO(numbers.encode()),
            sep="\x1f",
            header=None,
            names=["value"],
            decimal=layout.style.decimal,
            na_values=[*MISSING_WORDS, *options.na_values],
            keep_default_na=False,
            quoting=csv.QUOTE_NONE,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except (csv.Error, IndexError, pd.errors.ParserError):
        return None
    values = frame["value"].to_numpy()
    if values.dtype.kind not in "iuf" or values.size != len(block) * len(layout.numeric):
        return None
    return Block(values.astype(np.float64, copy=False).reshape(len(block), -1), texts)


def read_body(
    path: Path, lines: Iterator[Line], sep: str, layout: Layout, options: ReadOptions
) -> Block:
    """Parse the rows of data, stopping as soon as it is clear that they will not fit."""
    numbers = bytearray()  # grows in place, where joining arrays would need the memory twice
    texts: dict[int, list[str]] = {column: [] for column in text_columns(layout)}
    n_cells = n_characters = 0
    file_size = path.stat().st_size
    for records in _regular_blocks(lines, sep, layout.width):
        n_cells += len(records) * layout.width
        n_characters += sum(map(len, records.values()))
        expected = n_cells * max(1.0, file_size / n_characters)
        require_memory(8 * expected, f"A table of {expected:,.0f} cells or so")
        block = _parse_plain(records, sep, layout, options)
        block = block or parse_rows(split_rows(records.items(), sep), layout)
        numbers += block.values.tobytes()
        for column, kept in texts.items():
            kept += block.texts[column]
    if not numbers:
        raise ValueError("There are no rows of data. Save or export the file again.")
    return Block(np.frombuffer(numbers).reshape(-1, len(layout.numeric)), texts)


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
