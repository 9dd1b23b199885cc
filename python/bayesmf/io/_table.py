"""Turn a table's rows into a matrix, once its layout is known."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ._header import Row, as_text
from ._layout import Layout
from ._matrix import Matrix, labelled
from ._numbers import Cell, is_number
from ._wording import listed, quoted

_TOTAL = re.compile(r"(grand |row |column )?(totals?|sum|mean|average):?", re.IGNORECASE)


@dataclass
class Block:
    """Consecutive rows of a table."""

    values: np.ndarray
    texts: dict[int, list[str]]  # the labels and annotations, by column


def text_columns(layout: Layout) -> list[int]:
    """The columns that are kept as text."""
    return layout.annotations if layout.label is None else [layout.label, *layout.annotations]


def fit_to_width(row: Row, width: int) -> Sequence[Cell]:
    """The row's cells. A short row is never padded, since the file may have been cut off."""
    found = len(row.cells)
    if found < width:
        raise ValueError(
            f"Line {row.line} has {found} of the table's {width} fields. If the file was cut off, "
            "copy or export it again; otherwise complete or delete that line."
        )
    if any(map(as_text, row.cells[width:])):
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
    if layout.names is None and line == layout.first_line:
        cures += ". If this line names the columns, pass --header"
    elif layout.label is None and column == 0:
        cures += f". If the column names the rows, pass --labels {name}"
    return ValueError(f"{where} is not a number. Correct it, {cures}.")


def parse_rows(rows: Iterable[Row], layout: Layout) -> Block:
    """Read rows cell by cell: slow, but it knows every spelling and can name a bad cell."""
    values = []
    texts: dict[int, list[str]] = {column: [] for column in text_columns(layout)}
    parse = layout.style.parse
    for row in rows:
        cells = fit_to_width(row, layout.width)
        numbers = [parse(cells[column]) for column in layout.numeric]
        if None in numbers:
            column = layout.numeric[numbers.index(None)]
            raise _not_a_number(layout, row.line, column, cells[column])
        values.append(np.array(numbers, dtype=np.float64))
        for column, kept in texts.items():
            kept.append(as_text(cells[column]))
    return Block(np.array(values).reshape(-1, len(layout.numeric)), texts)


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


def _check_presumed_text(layout: Layout, texts: dict[int, list[str]]) -> None:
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
    if len(keep) < len(columns):
        values, columns = values[:, keep], [columns[k] for k in keep]
    if names and (nameless := [j for j in columns if not names[j] and j > 0]):
        raise ValueError(
            f"Column {nameless[0] + 1} holds numbers but has no name. If the header is shifted "
            f"to the left, move it; otherwise name it, or pass its number to --labels or --drop."
        )
    return values, columns


def assemble(body: Block, layout: Layout, find_totals: bool = True) -> Matrix:
    """Label the table's body, and leave out what is not part of the matrix."""
    values, texts = body.values, body.texts
    _check_presumed_text(layout, texts)
    values, columns = _without_padding(values, layout)
    features = [layout.name(column) for column in columns] if layout.names else None
    notes = list(layout.notes)
    samples = None if layout.label is None else texts[layout.label]
    if find_totals and samples and _ends_in_total(values, samples[-1], notes, "row"):
        values = values[:-1]
        for column in texts.values():
            column.pop()
    if find_totals and features and _ends_in_total(values.T, features[-1], notes, "column"):
        values, features = values[:, :-1], features[:-1]
    if layout.presumed_text:
        names = [layout.name(column) for column in layout.presumed_text]
        notes.append(f"Columns of text are not part of the matrix: {listed(names)}.")
    if example := layout.style.grouped_example:
        notes.append(f"Numbers like {quoted(example)} are read as {layout.style.parse(example)}.")
    return labelled(
        values,
        samples,
        features,
        sample_annotations={
            layout.name(j): np.array(texts[j], dtype=object) for j in layout.annotations
        },
        notes=tuple(notes),
    )
