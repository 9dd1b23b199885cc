"""Excel workbooks."""

import datetime
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

from ._header import Row, as_text
from ._layout import find_layout
from ._matrix import Matrix, with_notes
from ._numbers import Cell, is_number
from ._options import ReadOptions
from ._resources import import_extra
from ._table import assemble, parse_rows
from ._wording import listed, quoted

_HEAD_ROWS = 200


def _cell(value: object) -> Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    if isinstance(value, datetime.datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def _sheet_rows(sheet: Any, skip_rows: int) -> list[Row]:
    """The rows that are not blank, all of one length."""
    sheet.reset_dimensions()  # some programs record a wrong size
    rows = []
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = [_cell(value) for value in values]
        while cells and not as_text(cells[-1]):
            cells.pop()
        if cells and line > skip_rows:
            rows.append((line, cells))
    width = max((len(cells) for _, cells in rows), default=0)
    return [Row(line, cells + [""] * (width - len(cells))) for line, cells in rows]


def _read_sheets(path: Path, options: ReadOptions, formulas: bool) -> dict[str, list[Row]]:
    openpyxl = import_extra("openpyxl", "excel", "Reading a workbook")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about styles and charts
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=not formulas)) as book:
            names = [sheet.title for sheet in book.worksheets]
            if options.sheet is None:
                names = [name for name in names if book[name].sheet_state == "visible"]
            elif options.sheet in names:
                names = [options.sheet]
            else:
                raise ValueError(
                    f"--sheet: there is no sheet {quoted(options.sheet)}. "
                    f"The sheets are {listed(names, 10)}."
                )
            return {name: _sheet_rows(book[name], options.skip_rows) for name in names}


def _choose_sheet(sheets: dict[str, list[Row]]) -> str:
    """The one sheet that holds a table of numbers."""
    counts = {
        name: [sum(map(is_number, row.cells)) for row in rows[:_HEAD_ROWS]]
        for name, rows in sheets.items()
    }
    tables = [name for name, rows in counts.items() if sum(count > 1 for count in rows) > 1]
    if len(tables) > 1:
        raise ValueError(f"Several sheets hold numbers: {listed(tables)}. Choose one with --sheet.")
    return tables[0] if tables else max(counts, key=lambda name: sum(counts[name]))


def _require_results(formulas: list[tuple[int, int]], rows: list[Row]) -> None:
    """A workbook that a script wrote has formulas without results, which look like holes."""
    cells = dict(rows)
    if not any(any(map(as_text, cells.get(line, ())[j : j + 1])) for line, j in formulas):
        line, column = formulas[0]
        raise ValueError(
            f"The formula in row {line}, column {column + 1} has no saved result. "
            "Open the workbook in a spreadsheet program and save it."
        )


def read_workbook(path: Path, options: ReadOptions) -> Matrix:
    """Read the table in a workbook, with samples in rows."""
    sheets = _read_sheets(path, options, formulas=True)
    formulas = {
        name: [
            (row.line, j)
            for row in rows
            for j, cell in enumerate(row.cells)
            if isinstance(cell, str) and cell.startswith("=")
        ]
        for name, rows in sheets.items()
    }
    if any(formulas.values()):
        sheets = _read_sheets(path, options, formulas=False)
    name = _choose_sheet(sheets)
    rows = sheets[name]
    if formulas[name]:
        _require_results(formulas[name], rows)
    layout = find_layout(rows[:_HEAD_ROWS], options)
    body = parse_rows((row for row in rows if row.line >= layout.first_line), layout)
    matrix = assemble(body, layout)
    if sum(map(bool, sheets.values())) > 1:
        return with_notes(matrix, f"Only the sheet {quoted(name)} is read; --sheet picks another.")
    return matrix
