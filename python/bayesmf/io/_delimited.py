"""CSV, TSV and other delimited text.

pandas parses blocks of lines. It would pad a short row, and let a stray quote swallow rows, so a
block that is at all irregular first goes through the csv module, row by row.
"""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from ._header import Row, is_blank, is_footnote, is_remark
from ._layout import Layout, find_layout
from ._matrix import Matrix
from ._numbers import MISSING_WORDS, is_number
from ._options import ReadOptions
from ._resources import require_memory
from ._table import Body, assemble, fit_to_width
from ._wording import FORMATS_READ

_BLOCK_CHARACTERS = 2**22
_BLOCK_CHARACTERS_PER_COLUMN = 2**11  # pandas has a cost for each column of each block
_HEAD_CHARACTERS = 100_000
# Before 3.1, pandas' quick conversion stops after 17 digits, and counts leading zeros among them.
_LOSES_DIGITS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)


@contextmanager
def open_text(path: Path, options: ReadOptions) -> Iterator[IO[str]]:
    """A text file, plain or gzip."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    encoding = options.encoding or "utf-8"
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is unknown. Try cp1252 or utf-16.") from None
    try:
        with opener(path, "rt", encoding=encoding) as file:
            if file.read(1) != "\ufeff":  # a byte-order mark
                file.seek(0)
            yield file
    except UnicodeError as error:
        raise ValueError(
            f"The file is not {options.encoding or 'UTF-8'} text. If it is a table, save it as "
            "'CSV UTF-8', or name its encoding: Excel on Windows writes --encoding cp1252, and "
            f"--encoding utf-16 for 'Unicode Text'. {FORMATS_READ}"
        ) from error


def _split_line(text: str, sep: str) -> tuple[list[str], bool]:
    """The cells of one line, and whether it leaves a quote open, which is then taken as text."""
    text = text.replace("\0", "\N{SYMBOL FOR NULL}")  # pandas would end the cell there
    text = " ".join(text.split()) if sep == " " else text.rstrip("\n")
    if '"' not in text:
        return text.split(sep), False
    with suppress(csv.Error):
        cells = next(csv.reader([text + "\n"], delimiter=sep, skipinitialspace=True))
        if not cells[-1].endswith("\n"):
            return cells, False
    return [re.sub(r'^"(.*)"$', r"\1", cell) for cell in text.split(sep)], True


def split_rows(lines: list[str], first: int, sep: str, more: Iterable[str] = ()) -> Iterator[Row]:
    """The rows in `lines`, numbered from `first`. A quoted cell may extend `lines` from `more`."""

    def onward(start: int) -> Iterator[str]:
        yield from (lines[i] for i in range(start, len(lines)))
        for line in more:
            lines.append(line)
            yield line

    start = 0
    while start < len(lines):
        cells, is_open = _split_line(lines[start], sep)
        stop = start + 1
        if is_open:
            reader = csv.reader(onward(start), delimiter=sep, skipinitialspace=True, strict=True)
            with suppress(csv.Error):
                merged, last = next(reader), start + reader.line_num - 1
                inside = sep.join(cell for cell in merged if "\n" in cell).replace("\n", sep)
                # If whole rows of numbers lie between the quotes, both quotes are stray text.
                are_rows = min(len(cells), lines[last].count(sep) + 1) >= len(merged)
                if not (are_rows and any(map(is_number, inside.split(sep)))):
                    cells, stop = merged, last + 1
        yield Row(first + start, cells, lines[stop - 1].endswith("\n"))
        start = stop


def _read_head(file: IO[str]) -> list[str]:
    """Enough lines to get past any titles and see some data."""
    head, n_rows, size = [], 0, 0
    for line in file:
        head.append(line)
        if line[0] not in "#!" and line.strip(",;\t \n"):
            n_rows, size = n_rows + 1, size + len(line)
        if n_rows >= 200 or (n_rows >= 12 and size > _HEAD_CHARACTERS):
            break
    return head


def _find_separator(head: list[str]) -> str:
    """The separator that leaves the most characters in cells that are numbers.

    Lists of identifiers such as ``4;17;23`` are numbers too, but they split the lines unevenly.
    """
    texts = [text for text in head if text.strip(",;\t \n")]
    texts = [text for text in texts if text[0] not in "#!"] or texts
    present = [s for s in "\t;,| " if 2 * sum(s in t for t in texts[-30:]) >= len(texts[-30:])]
    merit, evenness = {}, {}  # characters in numbers; share of lines of the commonest length
    for sep in present if texts else ():
        starts = csv.reader((text[:2000].strip("\n") for text in texts[-30:]), delimiter=sep)
        size = sum(len(cell) + 1 for cells in starts for cell in cells if is_number(cell))
        # Spaces also separate the words of a label, so they must win clearly.
        merit[sep] = size * (0.6 if sep == " " else 1.0)
        widths = Counter(len(_split_line(text, sep)[0]) for text in texts)
        widths[1] = 0
        evenness[sep] = max(widths.values()) / len(texts) if size else 0
    if all(share < evenness.get("\t", 0) for sep, share in evenness.items() if sep != "\t"):
        return "\t" if "\t" in merit else ","
    return max(merit, key=lambda sep: (evenness[sep] > 1 / 3, merit[sep]))


def _has_leading_zeros(text: bytes, sep: str) -> bool:
    """Whether some cell starts as 007 does."""
    codes = np.frombuffer(text, np.uint8)
    zeros = np.flatnonzero(codes[:-1] == ord("0"))
    before, after = codes[zeros - 1], codes[zeros + 1]
    starts_cell = (before <= ord('"')) | (before == ord(sep)) | (zeros == 0)
    return bool((starts_cell & (after >= ord("0")) & (after <= ord("9"))).any())


def _parse(text: str, sep: str, layout: Layout, options: ReadOptions) -> pd.DataFrame:
    """Parse lines with pandas. A column that it cannot read as numbers comes back as text."""
    data, decimal = text.encode(), layout.style.decimal
    missing = [*MISSING_WORDS, *map(str.strip, options.na_values)]
    is_tiny = f"0{decimal}0000000" in text and re.search(r"0[.,]0{7,}[1-9]", text)
    read_csv: Any = partial(
        pd.read_csv,
        sep=sep,
        header=None,
        decimal=decimal,
        na_values=dict.fromkeys(layout.numeric, missing) if layout.keys else missing,
        keep_default_na=False,
        # With a space in front, a label such as NA is not taken for a missing value.
        converters=dict.fromkeys({*layout.text_columns} - {*layout.keys}, " ".__add__),
        skip_blank_lines=False,
        skipinitialspace=sep != " " and " " in text,
        low_memory=False,
    )
    if is_tiny and _LOSES_DIGITS:
        read_csv = partial(read_csv, float_precision="round_trip")
    if not layout.keys:
        return read_csv(io.BytesIO(data))
    # A long table's labels are quickest as integers, or as categories if they repeat enough.
    start = read_csv(io.BytesIO(data), nrows=20_000)
    types = {
        j: "category" if start[j].nunique() < 0.95 * len(start) else object for j in layout.keys
    }
    whole = [j for j in layout.keys if start[j].dtype.kind == "i"]
    if whole and not _has_leading_zeros(data, sep):
        frame = read_csv(io.BytesIO(data), dtype={j: types[j] for j in types if j not in whole})
        if all(frame[j].dtype.kind == "i" for j in whole):
            return frame
    return read_csv(io.BytesIO(data), dtype=types)


def _parse_regular(text: str, sep: str, layout: Layout, options: ReadOptions) -> Any:
    """The parsed block if each of its lines is one whole row, and otherwise None."""
    ends_in_footnote = any(is_footnote([line.lstrip('"')]) for line in text[-5000:].split("\n"))
    if not sep.isascii() or "\0" in text or ends_in_footnote:
        return None
    try:
        frame = _parse(text, sep, layout, options)
    except (ValueError, LookupError):
        return None
    codes = np.frombuffer(text.encode(), np.uint8)
    if frame.shape != (np.count_nonzero(codes[:-1] == ord("\n")) + 1, layout.width):
        return None
    # pandas refuses a long row, but pads a short one, whose last cell is then empty.
    if '"' not in text:
        return frame if np.count_nonzero(codes == ord(sep)) == frame.size - len(frame) else None
    last, lines = frame[layout.width - 1], text.split("\n")
    doubts = (lines[i] for i in np.flatnonzero(last.isna() | last.isin(["", " "])))
    return frame if all(len(_split_line(t, sep)[0]) == layout.width for t in doubts) else None


def _rewritten(rows: Iterable[Row], layout: Layout, body: Body) -> tuple[str, list[int]]:
    """The rows as regular tab-separated text, and their lines. Remarks are handed to `body`."""
    text, lines = io.StringIO(), []
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    for row in rows:
        if is_footnote(row.cells) or (len(row.cells) < layout.width and is_remark(row.cells)):
            body.remarks.append(row.cells[0])
        elif len(row.cells) > 1 or layout.width == 1 or not is_blank(row.cells):
            writer.writerow(fit_to_width(row, layout.width))
            lines.append(row.line)
    return text.getvalue(), lines


def read_body(start: str, file: IO[str], sep: str, layout: Layout, options: ReadOptions) -> Body:
    """Parse `start` and the rest of the file, stopping early if memory will not suffice."""
    body, line, n_characters = Body(layout), layout.first_line, 0
    size = _BLOCK_CHARACTERS + _BLOCK_CHARACTERS_PER_COLUMN * min(layout.width, 2**14)
    size *= 6 if layout.keys else 1  # each block makes its own list of a long table's labels
    file_size = Path(file.name).stat().st_size
    for text in chain([start], iter(lambda: file.read(size) + file.readline(), "")):
        n_characters += len(text)
        if sep == " ":
            text = "\n".join(" ".join(row.split()) for row in text.split("\n"))
        # Blank lines at the end are common, and are no reason to go row by row.
        trimmed = text.rstrip("\n") + "\n" if layout.width > 1 and text.endswith("\n\n") else text
        frame, padding = _parse_regular(trimmed, sep, layout, options), f'{sep} "\n'
        if frame is not None:
            lines: Any = range(line, line + len(frame))
            line, text = lines.stop + len(text) - len(trimmed), trimmed
        else:
            block = io.StringIO(text).readlines()
            text, lines = _rewritten(split_rows(block, line, sep, file), layout, body)
            line, padding = line + len(block), '\t "\n'
            if not lines:
                continue
            frame = _parse(text, "\t", layout, options)
        n_cells = (len(body.values) + len(frame)) * layout.width * max(1, file_size / n_characters)
        require_memory(8 * n_cells, f"A table of {n_cells:,.0f} cells or so")
        filled = len(text.rstrip(padding))
        body.add(frame, lines, n_blank=text.count("\n", filled, -1) + (filled == 0))
    return body


def read_delimited(path: Path, options: ReadOptions) -> Matrix:
    """Read a table with samples in rows."""
    with open_text(path, options) as file:
        first = 1 + sum(1 for _ in islice(file, options.skip_rows))
        head, sep = _read_head(file), options.sep
        if head and "\0" in head[0]:
            raise UnicodeError  # binary, though it happens to decode
        if head and (declared := re.fullmatch(r'"?sep=(.)"?\n', head[0])):  # Excel's hint
            sep, head, first = sep or declared[1], head[1:], first + 1
        sep = sep or _find_separator(head)
        layout = find_layout(list(split_rows(head, first, sep, file)), options, sep)
        start = "".join(head[layout.first_line - first :])
        return assemble(read_body(start, file, sep, layout, options), sep=sep)
