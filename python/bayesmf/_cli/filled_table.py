"""Writing a table as it came, with other numbers in some of its cells."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..io._header import Row
from ..io._matrix import Origin
from ..io._numbers import Cell, is_number
from .tables import as_spreadsheet_text

_NEEDS_QUOTES = re.compile(r'[;\t"\r\n]')  # besides the file's own separator


class FilledTable:
    """The rows of a file, and where the matrix lies in them."""

    def __init__(self, rows: list[Row], origin: Origin) -> None:
        self._origin = origin
        self._places = {line: i for i, line in enumerate(origin.lines.tolist())}
        numeric = set(origin.columns.tolist())
        self._rows = [
            (row.line, self._fields(row.cells, numeric if row.line in self._places else set()))
            for row in rows
        ]
        # Excel takes a file without a byte-order mark to be in a legacy encoding.
        is_ascii = all("".join(fields).isascii() for _, fields in self._rows)
        self._encoding = "utf-8" if is_ascii else "utf-8-sig"

    @property
    def suffix(self) -> str:
        return ".tsv" if self._origin.sep == "\t" else ".csv"

    def write(self, path: Path, values: np.ndarray) -> None:
        """`values` has the matrix's shape, and NaN for each cell that stays as it is."""
        origin = self._origin
        values = values.T if origin.is_transposed else values
        width = int(origin.columns.max()) + 1
        with path.open("w", encoding=self._encoding, errors="replace", newline="") as file:
            for line, fields in self._rows:
                if line in self._places:
                    row = values[self._places[line]]
                    fields = fields + [""] * (width - len(fields))  # a row of holes may be blank
                    for k in np.flatnonzero(~np.isnan(row)):
                        number = f"{row[k]:.10g}".replace(".", origin.decimal)
                        fields[origin.columns[k]] = self._quoted(number)
                file.write(origin.sep.join(fields) + "\n")

    def _fields(self, cells: Sequence[Cell], numeric: set[int]) -> list[str]:
        return [
            self._quoted(text)
            if j in numeric or is_number(text)
            else self._quoted(as_spreadsheet_text(text), bool(_NEEDS_QUOTES.search(text)))
            for j, text in enumerate(map(str, cells))
        ]

    def _quoted(self, text: str, always: bool = False) -> str:
        needed = always or self._origin.sep in text or (self._origin.sep == " " and not text)
        return '"' + text.replace('"', '""') + '"' if needed else text
