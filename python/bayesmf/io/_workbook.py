"""Excel workbooks."""

import datetime
import re
import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import iterparse

import pandas as pd

from ._header import Row, as_text, is_footnote
from ._layout import find_layout
from ._matrix import Matrix, Origin, with_notes
from ._numbers import Cell, is_number
from ._options import ReadOptions
from ._resources import import_extra
from ._table import Body, assemble
from ._wording import counted, listed, quoted

_HEAD_ROWS = 200


class _Sheet(NamedTuple):
    rows: list[Row]  # from the first filled one to the last, all of one length
    formulas: list[tuple[int, int]]  # the line and column of each
    percentages: set[tuple[int, int]]  # likewise, of the numbers that are shown with a % sign
    hidden_columns: set[int]
    n_hidden_rows: int


def _cell(value: object) -> Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    if isinstance(value, datetime.datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def _hidden(sheet: Any, width: int) -> tuple[set[int], int]:
    """The hidden columns and the number of hidden rows, which read-only openpyxl does not give."""
    columns, n_rows = set[int](), 0
    with sheet._get_source() as xml:
        for _, part in iterparse(xml):
            if part.get("hidden") in ("1", "true") or part.get("width") == "0":
                n_rows += part.tag.endswith("}row")
                columns.update(range(int(part.get("min", 1)) - 1, int(part.get("max", 0))))
            part.clear()
    return {j for j in columns if j < width}, n_rows


def _read_sheet(sheet: Any, skip_rows: int) -> _Sheet:
    sheet.reset_dimensions()  # some programs record a wrong size
    filled, formulas, percentages = {}, [], set()
    for line, row in enumerate(sheet.iter_rows(min_row=skip_rows + 1), skip_rows + 1):
        formulas += [(line, j) for j, cell in enumerate(row) if cell.data_type == "f"]
        percentages |= {(line, j) for j, c in enumerate(row) if "0%" in (c.number_format or "")}
        cells = [_cell(cell.value) for cell in row]
        while cells and not as_text(cells[-1]):
            cells.pop()
        if cells:
            filled[line] = cells
    width = max(map(len, filled.values()), default=0)
    lines = range(min(filled, default=1), max(filled, default=0) + 1)
    rows = [Row(line, (filled.get(line, []) + [""] * width)[:width]) for line in lines]
    return _Sheet(rows, formulas, percentages, *_hidden(sheet, width))


def _read_sheets(path: Path, options: ReadOptions, formulas: bool) -> dict[str, _Sheet]:
    openpyxl = import_extra("openpyxl", "excel", "Reading a workbook")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about styles and charts
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=not formulas)) as book:
            names = [sheet.title for sheet in book.worksheets]
            if not names:
                raise ValueError(
                    "No sheet can be read from it, as happens with the format 'Strict Open XML'. "
                    "Save it as an ordinary Excel workbook, or as CSV."
                )
            if options.sheet is None:
                names = [name for name in names if book[name].sheet_state == "visible"] or names
            elif options.sheet in names:
                names = [options.sheet]
            else:
                raise ValueError(
                    f"--sheet: there is no sheet {quoted(options.sheet)}. "
                    f"The sheets are {listed(names, 10)}."
                )
            return {name: _read_sheet(book[name], options.skip_rows) for name in names}


def rows_of_sheet(path: Path, origin: Origin) -> list[Row]:
    """A sheet as text, with the results of its formulas and without its hidden columns."""
    (sheet,) = _read_sheets(path, ReadOptions(sheet=origin.sheet), formulas=False).values()

    def text(line: int, j: int, cell: Cell) -> str:
        if isinstance(cell, str):
            return cell
        number = f"{100 * cell:.15g}%" if (line, j) in sheet.percentages else str(cell)
        return number.replace(".", origin.decimal)

    return [
        Row(line, [text(line, j, cell) for j, cell in enumerate(cells) if j not in origin.hidden])
        for line, cells, _ in sheet.rows
    ]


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


def _check_results(path: Path, formulas: list[tuple[int, int]], rows: list[Row]) -> list[str]:
    """Refuse formulas that were never calculated: scripts save them with no result, or with 0."""
    with zipfile.ZipFile(path) as archive:
        settings = b"".join(archive.read(n) for n in archive.namelist() if n.endswith("book.xml"))
    surrogates = {"", "0"} if re.search(rb'fullCalcOnLoad="(1|true)"', settings) else {""}
    cells = {row.line: row.cells for row in rows}
    results = {at: "".join(map(as_text, cells.get(at[0], ())[at[1] :][:1])) for at in formulas}
    doubts = [place for place in formulas if results[place] in surrogates]
    if not doubts:
        return []
    formula = f"The formula in row {doubts[0][0]}, column {doubts[0][1] + 1}"
    cure = "Open the workbook in a spreadsheet program, recalculate it and save it."
    if len(doubts) == len(formulas):
        raise ValueError(f"{formula} has no saved result. {cure}")
    return [f"{formula} may have no saved result. {cure}"] if "0" in surrogates else []


def read_workbook(path: Path, options: ReadOptions) -> Matrix:
    """Read the table in a workbook, with samples in rows."""
    as_typed = _read_sheets(path, options, formulas=True)
    has_formulas = any(sheet.formulas for sheet in as_typed.values())
    as_shown = _read_sheets(path, options, formulas=False) if has_formulas else as_typed
    sheets = {name: sheet.rows for name, sheet in as_shown.items()}
    name = _choose_sheet(sheets)
    notes = _check_results(path, as_typed[name].formulas, sheets[name])
    if sum(map(bool, sheets.values())) > 1:
        notes.append(f"Only the sheet {quoted(name)} is read; --sheet picks another.")
    if count := as_shown[name].n_hidden_rows:
        notes.append(f"Read like the others: {counted(count, 'hidden row')} of the sheet.")
    layout = find_layout(sheets[name][:_HEAD_ROWS], options, hidden=as_shown[name].hidden_columns)
    rows = [row for row in sheets[name] if row.line >= layout.first_line]
    remarks = {line: cells[0] for line, cells, _ in rows if is_footnote(cells)}
    rows = [row for row in rows if row.line not in remarks]
    frame = pd.DataFrame([row.cells for row in rows], dtype=object)
    for column in layout.text_columns:
        frame[column] = frame[column].map(as_text)
    body = Body(layout)
    body.remarks += remarks.values()
    body.add(frame, [row.line for row in rows])
    return with_notes(assemble(body, sheet=name), *notes)
