"""Writing a table as it came, with other numbers in some of its cells."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from ..io._header import Row
from ..io._matrix import Origin
from ..io._numbers import Cell, is_number
from .tables import as_spreadsheet_text

_NEEDS_QUOTES = re.compile(r'[;\t"\r\n]')  # besides the file's own separator
_PERCENT_SIGN = re.compile(r"\s?%$")
_LARGEST = 1e300  # the end of an interval under --log can overflow, and "inf" would not read back


def _digits(values: np.ndarray) -> np.ndarray:
    """The significant digits for each feature: 10, or more if its values share leading digits."""
    low, high = np.fmin.reduce(values, dtype=np.float64), np.fmax.reduce(values, dtype=np.float64)
    with np.errstate(all="ignore"):
        shared = np.log10(np.abs(high) / (high - low))  # infinite if the feature is constant
    return np.clip(7 + np.nan_to_num(shared), 10, 16).astype(int)


def _percent_sign(cells: Sequence[Cell]) -> str:
    """The percent sign, with any space before it, if most of these numbers have one."""
    numbers = [str(cell).strip() for cell in cells[:1000] if re.search(r"\d", str(cell))]
    signs = Counter(match[0] if (match := _PERCENT_SIGN.search(n)) else "" for n in numbers)
    return max(signs, key=signs.__getitem__, default="")


class FilledTable:
    """The rows of a file, and where the matrix `values` lies in them."""

    def __init__(
        self, rows: list[Row], origin: Origin, values: np.ndarray, of_text: Collection[int]
    ) -> None:
        """`of_text` are the columns of the file that hold the matrix's categories."""
        self._origin = origin
        self._places = {line: i for i, line in enumerate(origin.lines.tolist())}
        numeric = set(origin.columns.tolist()).difference(of_text)
        self._rows = [
            (row.line, self._fields(row.cells, numeric if row.line in self._places else set()))
            for row in rows
        ]
        # Excel takes a file without a byte-order mark to be in a legacy encoding.
        is_ascii = all("".join(fields).isascii() for _, fields in self._rows)
        self._encoding = "utf-8" if is_ascii else "utf-8-sig"

        cells = np.full((len(origin.lines), origin.columns.max() + 1), "", object)
        for row in rows:
            if row.line in self._places:
                own = row.cells[: cells.shape[1]]
                cells[self._places[row.line], : len(own)] = own
        by_feature = cells[:, origin.columns] if origin.is_transposed else cells.T[origin.columns]
        self._signs = [_percent_sign(own[own != ""]) for own in by_feature]
        self._digits = _digits(values)

    @property
    def suffix(self) -> str:
        return ".tsv" if self._origin.sep == "\t" else ".csv"

    def write(self, path: Path, values: np.ndarray) -> None:
        """`values` has the matrix's shape: numbers, levels, and NaN where a cell stays as it is."""
        origin = self._origin
        values = values.T if origin.is_transposed else values
        width = int(origin.columns.max()) + 1
        with path.open("w", encoding=self._encoding, errors="replace", newline="") as file:
            for line, fields in self._rows:
                if (i := self._places.get(line)) is not None:
                    fields = fields + [""] * (width - len(fields))  # an empty row may be blank
                    for k in np.flatnonzero(values[i] == values[i]).tolist():
                        feature = i if origin.is_transposed else k
                        fields[origin.columns[k]] = self._filled(values[i, k], feature)
                file.write(origin.sep.join(fields) + "\n")

    def _filled(self, value: float | str, feature: int) -> str:
        """A filled value, spelled like the others of its feature."""
        if isinstance(value, str | bool):
            return self._fields([str(value)], set())[0]
        sign, value = self._signs[feature], min(max(value, -_LARGEST), _LARGEST)
        text = f"{100 * value if sign else value:.{self._digits[feature]}g}"
        return self._quoted(text.replace(".", self._origin.decimal) + sign)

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
