"""Turn a table's rows into a matrix, once its layout is known."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ._header import Row, as_text, is_blank
from ._layout import Layout
from ._long import from_cells
from ._matrix import Matrix, Origin, labelled
from ._numbers import Cell, is_number, split_limit
from ._wording import counted, listed, quoted

_TOTAL = re.compile(r"(grand |row |column )?(totals?|sum|mean|average):?", re.IGNORECASE)


class Body:
    """A table's rows of data, gathered a block at a time."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.values = np.empty((0, len(layout.numeric)))
        self.texts: dict[int, list[pd.Series]] = {j: [] for j in layout.text_columns}
        self.lines: list[Sequence[int]] = []  # of each block's rows
        self.remarks: list[Cell] = []
        self.limits: list[tuple[int, int, np.ndarray]] = []  # first row, column, each row's side
        self.n_blank = 0  # rows of separators at the end

    def add(self, frame: pd.DataFrame, lines: Sequence[int], n_blank: int = 0) -> None:
        """Append rows that have all the table's columns, and of which `n_blank` end it so far."""
        first = len(self.values)
        self.lines.append(lines)
        # It grows in place, where a copy would need the memory twice.
        self.values.resize((first + len(frame), self.values.shape[1]), refcheck=False)
        self.values[first:], sides = _numbers(frame, lines, self.layout)
        self.limits += [(first, column, own) for column, own in sides.items()]
        for column, blocks in self.texts.items():
            blocks.append(frame[column].copy())
        self.n_blank = n_blank + (self.n_blank if n_blank == len(frame) else 0)

    def censored(self, columns: Sequence[int]) -> np.ndarray:
        """The side of each cell of these columns."""
        sides, place = (
            np.zeros((len(self.values), len(columns)), np.int8),
            {j: k for k, j in enumerate(columns)},
        )
        for first, column, own in self.limits:
            if column in place:
                sides[first : first + len(own), place[column]] = own
        return sides


def fit_to_width(row: Row, width: int) -> Sequence[Cell]:
    """The row's cells. A short row is never padded, since nothing says which cells it lacks."""
    found = len(row.cells)
    if is_blank(row.cells):
        return [""] * width
    if found < width:
        cure = "Complete or delete that line"
        if not row.is_ended:
            cure = "The file ends there. If it was cut off, copy or export it again"
        raise ValueError(f"Line {row.line} has {found} of the table's {width} fields. {cure}.")
    if not is_blank(row.cells[width:]):
        raise ValueError(
            f"Line {row.line} has {found} fields, but the table has {width}. Put quotes around "
            "any cell that holds the separator, or name the separator with --sep."
        )
    return row.cells[:width]


def _not_a_number(layout: Layout, line: int, column: int, cell: Cell) -> ValueError:
    text, name = quoted(as_text(cell)), quoted(layout.name(column))
    where = f"Line {line}, column {name}: {text}"
    if is_number(cell):
        return ValueError(
            f"{where} does not fit the decimal mark '{layout.style.decimal}' of the other "
            "numbers. Correct the cell, or name the mark with --decimal."
        )
    cures = (
        f"pass --na-values={text} to read it as missing, or --drop {name} to leave the column out"
    )
    if split_limit(cell)[0] and not layout.censored:
        cures = f"pass censored=True to read it as a limit, {cures}"
    if layout.keys:
        cures = cures.partition(", or --drop")[0]
    elif layout.names is None and line == layout.first_line:
        cures += ". If this line names the columns, pass --header"
    elif layout.label is None and column == 0:
        cures += f". If the column names the rows, pass --labels {name}"
    return ValueError(f"{where} is not a number. Correct it, {cures}.")


def _numbers(
    frame: pd.DataFrame, lines: Sequence[int], layout: Layout
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """The numeric columns, and the sides of those that have censored cells.

    What pandas left as text is read here, in every spelling we know.
    """
    frame, faults, censored = frame[layout.numeric].copy(deep=False), [], {}
    for column, dtype in zip(layout.numeric, frame.dtypes, strict=True):
        if dtype.kind not in "iuf":
            codes, found = pd.factorize(frame[column].to_numpy(object))
            cells = [str(cell) if isinstance(cell, bool) else cell for cell in found]
            numbers = list(map(layout.style.parse, cells))
            if None in numbers and layout.censored:
                limits = [
                    split_limit(c) if n is None else (0, c)
                    for c, n in zip(cells, numbers, strict=True)
                ]
                numbers = [layout.style.parse(number) for _, number in limits]
                censored[column] = np.array([*(side for side, _ in limits), 0], np.int8)[codes]
            if None in numbers:
                bad = numbers.index(None)
                faults.append((lines[int(np.argmax(codes == bad))], column, cells[bad]))
            frame[column] = np.array([*numbers, np.nan], np.float64)[codes]  # NaN has the code -1
    if faults:
        raise _not_a_number(layout, *min(faults))
    return frame.to_numpy(np.float64), censored


def _ends_in_total(values: np.ndarray, label: str, notes: list[str], part: str) -> bool:
    """Whether the last row only sums or averages the others, as its label and numbers agree."""
    named = bool(_TOTAL.fullmatch(label))
    if len(values) < 3 or (label and not named):
        return False
    last, others = values[-1], values[:-1]
    known = np.isfinite(last)
    with np.errstate(all="ignore"):
        count = np.maximum(np.isfinite(others).sum(axis=0), 1)
        total, size = np.nansum(others, axis=0), np.nansum(np.abs(others), axis=0)
        # A total of unrounded numbers differs a little from that of the numbers as saved.
        slack = size * (0.02 if named else 1e-9)
        agrees = any((np.abs(last * factor - total) <= slack)[known].all() for factor in (1, count))
    if agrees and (named or (len(values) > 5 and np.count_nonzero(last[known]) > 1)):
        notes.append(f"The last {part} ({quoted(label)}) sums up the others and is left out.")
        return True
    if named:
        notes.append(f"The last {part} is called {quoted(label)} but is read as data.")
    return False


def _check_presumed_text(layout: Layout, texts: dict[int, np.ndarray]) -> None:
    for column in layout.presumed_text:
        if number := next(filter(is_number, dict.fromkeys(texts[column])), None):
            word = next(text for text in texts[column] if layout.style.parse(text) is None)
            raise ValueError(
                f"Column {quoted(layout.name(column))} holds both text ({quoted(word)}) and "
                f"numbers ({number}). Pass --na-values={quoted(word)} to read the text as "
                f"missing, or --drop {quoted(layout.name(column))} to leave the column out."
            )


def _without_padding(values: np.ndarray, layout: Layout) -> tuple[np.ndarray, list[int]]:
    """Remove the empty, nameless columns that spreadsheets leave around a table."""
    columns, names = layout.numeric, layout.names

    def is_empty(k: int) -> bool:
        return bool(np.isnan(values[:, k]).all())

    if names:
        keep = [k for k, column in enumerate(columns) if names[column] or not is_empty(k)]
    else:
        first = next((k for k in range(len(columns)) if not is_empty(k)), 0)
        last = next((k for k in reversed(range(len(columns))) if not is_empty(k)), 0)
        keep = list(range(first, last + 1))
        if n_empty := len(columns) - len(keep):
            layout.notes.append(f"Left out at the edges: {counted(n_empty, 'empty column')}.")
    if len(keep) < len(columns):
        values, columns = values[:, keep], [columns[k] for k in keep]
    if names and (nameless := [j for j in columns if not names[j] and j > 0]):
        raise ValueError(
            f"Column {nameless[0] + 1} holds numbers but has no name. If the header is shifted "
            f"to the left, move it; otherwise name it, or pass its number to --labels or --drop."
        )
    return values, columns


def _rows_of_data(body: Body) -> tuple[np.ndarray, dict[int, np.ndarray], np.ndarray]:
    """The numbers, texts and places of the rows that are no spacers.

    Without labels, only those at the end are spacers.
    """
    layout, values = body.layout, body.values[: len(body.values) - body.n_blank]
    if body.n_blank and layout.label is None:
        layout.notes.append(f"Left out below the data: {counted(body.n_blank, 'empty row')}.")
    texts = {
        j: np.array(list(map(str.strip, np.concatenate(blocks)[: len(values)])), dtype=object)
        for j, blocks in body.texts.items()
    }
    places = np.arange(len(values))
    if layout.label is not None:
        nameless = np.flatnonzero(texts[layout.label] == "")
        spacers = nameless[np.isnan(values[nameless]).all(axis=1)]
        if len(spacers):
            values, places = np.delete(values, spacers, axis=0), np.delete(places, spacers)
            texts = {j: np.delete(cells, spacers) for j, cells in texts.items()}
    return values, texts, places


def assemble(
    body: Body, find_totals: bool = True, sep: str = ",", sheet: str | None = None
) -> Matrix:
    """Label the table's body, and leave out what is not part of the matrix."""
    layout, notes = body.layout, body.layout.notes
    if len(body.values) == body.n_blank:
        raise ValueError("There are no rows of data. Save or export the file again.")
    if body.remarks:
        notes.append(f"Left out among the data: {listed(body.remarks, 3)}.")
    if example := layout.style.example:
        notes.append(f"Numbers like {quoted(example)} are read as {layout.style.parse(example)}.")
    if layout.keys:
        row_keys, column_keys = (body.texts[key] for key in layout.keys)
        sides = body.censored(layout.numeric)[:, 0] if body.limits else None
        return from_cells(row_keys, column_keys, body.values[:, 0], notes, sides)
    values, texts, places = _rows_of_data(body)
    _check_presumed_text(layout, texts)
    values, columns = _without_padding(values, layout)
    label, names = layout.label, layout.names
    if find_totals and label is not None and _ends_in_total(values, texts[label][-1], notes, "row"):
        values, texts = values[:-1], {j: cells[:-1] for j, cells in texts.items()}
    if (
        find_totals
        and names
        and _ends_in_total(values.T, layout.name(columns[-1]), notes, "column")
    ):
        values, columns = values[:, :-1], columns[:-1]
    if layout.presumed_text:
        aside = [layout.name(column) for column in layout.presumed_text]
        notes.append(f"Columns of text are not part of the matrix: {listed(aside)}.")
    facts: dict[str, np.ndarray] = {}
    for row in layout.column_facts:
        name = as_text(row.cells[0]).removeprefix("!")
        name = f"{name} ({row.line})" if name in facts else name
        facts[name] = np.array(fit_to_width(row, layout.width), dtype=object)[columns]
    lines = np.concatenate(body.lines)[places[: len(values)]]
    if sheet is not None and layout.style.decimal == ",":
        sep = ";"  # as a spreadsheet would save it
    visible = np.array(columns) - np.searchsorted(sorted(layout.hidden), columns)
    return labelled(
        values,
        None if label is None else texts[label],
        [layout.name(column) for column in columns] if names else None,
        sample_annotations={layout.name(j): texts[j] for j in layout.annotations},
        feature_annotations=facts,
        notes=tuple(notes),
        _origin=Origin(lines, visible, sep, layout.style.decimal, sheet, frozenset(layout.hidden)),
        censored=body.censored(columns)[places[: len(values)]] if body.limits else None,
    )
