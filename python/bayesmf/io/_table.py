"""Turn a table's rows into a matrix, once its layout is known."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ._header import NON_DETECT, Row, as_text, is_blank
from ._layout import Layout
from ._long import from_cells
from ._matrix import Matrix, Origin, labelled
from ._numbers import Cell, is_number, split_limit
from ._wording import counted, listed, quoted

_MUTATION = re.compile(r"([ACGT]>[ACGT]) ([ACGT])[ACGT]([ACGT])$")


class Body:
    """A table's rows of data, gathered a block at a time."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.values = np.empty((0, len(layout.numeric)))
        self.texts: dict[int, list[pd.Series]] = {j: [] for j in layout.text_columns}
        self.lines: list[Sequence[int]] = []  # of each block's rows
        self.remarks: list[Cell] = []
        self.sides = np.empty(self.values.shape, np.int8)  # as in Matrix.censored
        self.first_words: dict[int, tuple[int, int, Cell]] = {}  # each column's first non-number
        self.n_blank = 0  # rows of separators at the end

    def add(self, frame: pd.DataFrame, lines: Sequence[int], n_blank: int = 0) -> None:
        """Append rows that have all the table's columns. The last `n_blank` of them are empty."""
        first = len(self.values)
        self.lines.append(lines)
        # It grows in place, where a copy would need the memory twice.
        self.values.resize((first + len(frame), self.values.shape[1]), refcheck=False)
        self.sides.resize(self.values.shape, refcheck=False)
        self.values[first:], words = _numbers(frame, lines, self.layout, self.sides[first:])
        if faults := [word for j, word in words.items() if j not in self.layout.undecided]:
            raise _not_a_number(self.layout, *min(faults))
        self.first_words = words | self.first_words
        for column, blocks in self.texts.items():
            blocks.append(frame[column].copy())
        self.n_blank = n_blank + (self.n_blank if n_blank == len(frame) else 0)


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


def _cure_for_word(word: str) -> str:
    """Reading ND as missing at random would fill it with values that would have been detected."""
    if NON_DETECT.fullmatch(word) and word[0] not in "#>" and not split_limit(word)[0]:
        return (
            "write the detection limit there, as in <0.01; or, if that is unknown, pass "
            f"--na-values={quoted(word)} and impute with --missingness low"
        )
    return f"pass --na-values={quoted(word)} to read it as missing"


def _not_a_number(layout: Layout, line: int, column: int, cell: Cell) -> ValueError:
    text, name = quoted(as_text(cell)), quoted(layout.name(column))
    where = f"Line {line}, column {name}: {text}"
    if is_number(cell):
        return ValueError(
            f"{where} does not fit the decimal mark '{layout.style.decimal}' of the other "
            "numbers. Correct the cell, or name the mark with --decimal."
        )
    cures = f"{_cure_for_word(as_text(cell))}, or --drop {name} to leave the column out"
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
    frame: pd.DataFrame, lines: Sequence[int], layout: Layout, sides: np.ndarray
) -> tuple[np.ndarray, dict[int, tuple[int, int, Cell]]]:
    """The numeric columns, and the first cell of each that is no number. Fills in `sides`."""
    frame, words = frame[layout.numeric].copy(deep=False), {}
    for k, (column, dtype) in enumerate(zip(layout.numeric, frame.dtypes, strict=True)):
        if dtype.kind not in "iuf":  # pandas knows fewer ways to write a number than we do
            codes, found = pd.factorize(frame[column].to_numpy(object))  # NaN gets the code -1
            cells = [str(cell) if isinstance(cell, bool) else cell for cell in found]
            numbers = list(map(layout.style.parse, cells))
            if None in numbers and layout.censored:
                pairs = zip(cells, numbers, strict=True)
                limits = [split_limit(c) if n is None else (0, c) for c, n in pairs]
                numbers = [layout.style.parse(number) for _, number in limits]
                sides[:, k] = np.array([*(side for side, _ in limits), 0])[codes]
            if None in numbers:
                bad = numbers.index(None)
                words[column] = lines[int(np.argmax(codes == bad))], column, cells[bad]
            frame[column] = np.array([*numbers, np.nan], np.float64)[codes]
    return frame.to_numpy(np.float64), words


def _joined_labels(layout: Layout, texts: dict[int, np.ndarray]) -> pd.Index | None:
    """The labels. Mutation types in two columns, as C>A and ACG, become COSMIC's A[C>A]G."""
    if layout.label is None:
        return None
    labels = pd.Index(texts[layout.label])
    for column in layout.presumed_text if len(labels) else ():
        for first, second in (labels, texts[column]), (texts[column], labels):
            if _MUTATION.match(f"{first[0]} {second[0]}"):
                pairs = zip(first, second, strict=True)
                return pd.Index([_MUTATION.sub(r"\2[\1]\3", f"{a} {b}") for a, b in pairs])
    return labels


def _check_presumed_text(layout: Layout, texts: dict[int, np.ndarray]) -> None:
    for column in layout.presumed_text:
        if number := next(filter(is_number, dict.fromkeys(texts[column])), None):
            word = next(text for text in texts[column] if layout.style.parse(text) is None)
            raise ValueError(
                f"Column {quoted(layout.name(column))} holds both text ({quoted(word)}) and "
                f"numbers ({number}). Either {_cure_for_word(word)}, or pass --drop "
                f"{quoted(layout.name(column))} to leave the column out."
            )


def _without_padding(values: np.ndarray, body: Body) -> tuple[np.ndarray, list[int]]:
    """Remove the empty, nameless columns around a table, and those that hold only text."""
    layout, columns, names = body.layout, body.layout.numeric, body.layout.names
    is_empty = np.isnan(np.fmax.reduce(values, initial=np.nan))
    for j, word in body.first_words.items():
        if not is_empty[columns.index(j)]:
            raise _not_a_number(layout, *word)
        layout.presumed_text.append(j)
    if names:
        keep = [k for k, column in enumerate(columns) if names[column] or not is_empty[k]]
    else:
        keep = list(range(is_empty.argmin(), len(columns) - is_empty[::-1].argmin()))
        if n_empty := len(columns) - len(keep):
            layout.notes.append(f"Left out at the edges: {counted(n_empty, 'empty column')}.")
    keep = [k for k in keep if columns[k] not in body.first_words]
    if len(keep) < len(columns):
        values, columns = values[:, keep], [columns[k] for k in keep]
    if names and (nameless := [j for j in columns if not names[j] and j > 0]):
        raise ValueError(
            f"Column {nameless[0] + 1} holds numbers but has no name. If the header is shifted "
            f"to the left, move it; otherwise name it, or pass its number to --labels or --drop."
        )
    return values, columns


def _rows_of_data(body: Body) -> tuple[np.ndarray, dict[int, np.ndarray], np.ndarray]:
    """The numbers, texts and positions of the rows, without the empty ones that only add space.

    In a table without labels, an empty row among the others is a sample with no values.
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
        if len(spacers) and layout.numeric:
            values, places = np.delete(values, spacers, axis=0), np.delete(places, spacers)
            texts = {j: np.delete(cells, spacers) for j, cells in texts.items()}
    return values, texts, places


def assemble(body: Body, sep: str = ",", sheet: str | None = None) -> Matrix:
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
        sides = body.sides[:, 0] if body.sides.any() else None
        return from_cells(row_keys, column_keys, body.values[:, 0], notes, sides)
    values, texts, places = _rows_of_data(body)
    _check_presumed_text(layout, texts)
    labels = _joined_labels(layout, texts)
    values, columns = _without_padding(values, body)
    sides = body.sides[places][:, np.isin(layout.numeric, columns)] if body.sides.any() else None
    if layout.presumed_text:
        aside = [layout.name(column) for column in layout.presumed_text]
        notes.append(f"Columns of text are not part of the matrix: {listed(aside)}.")
    facts: dict[str, np.ndarray] = {}
    for row in layout.column_facts:
        name = as_text(row.cells[0]).removeprefix("!")
        name = f"{name} ({row.line})" if name in facts else name
        facts[name] = np.array(fit_to_width(row, layout.width), dtype=object)[columns]
    lines = np.concatenate(body.lines)[places]
    if sheet is not None and layout.style.decimal == ",":
        sep = ";"  # as a spreadsheet would save it
    names = tuple(layout.name(j) for j in range(layout.width) if j not in layout.hidden)
    visible = np.array(columns, int) - np.searchsorted(sorted(layout.hidden), columns)
    return labelled(
        values,
        labels,
        [layout.name(column) for column in columns] if layout.names else None,
        sample_annotations={layout.name(j): texts[j] for j in layout.annotations},
        feature_annotations=facts,
        notes=tuple(notes),
        _origin=Origin(
            lines, visible, sep, layout.style.decimal, sheet, frozenset(layout.hidden), names=names
        ),
        censored=sides,
    )
