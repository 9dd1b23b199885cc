"""Tell the labels, annotations and numbers of a table apart, from its first rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ._header import (
    IDENTIFIER,
    NUMBER,
    TEXT,
    Head,
    Row,
    as_text,
    column_names,
    find_header,
    is_counter,
    is_label_heading,
    whole_numbers,
)
from ._numbers import Cell, NumberStyle, find_decimal, missing_words
from ._options import ReadOptions
from ._wording import listed, quoted

_WITH_UNIT = re.compile(r"[$€£<>~]\s*-?[\d.,]+|-?\d[\d.,]*\s*[^\d\s.,_-]{1,5}")


@dataclass
class Layout:
    """Where a table's parts are. Columns are positions from 0."""

    first_line: int  # of the numbers
    width: int
    names: list[str] | None
    label: int | None
    numeric: list[int]
    annotations: list[int]  # text columns, and those that the user dropped
    style: NumberStyle
    # Annotations that were taken for text only because the first rows held no number.
    presumed_text: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def name(self, column: int) -> str:
        """The column's heading or, failing that, its number."""
        return (self.names[column] if self.names else "") or str(column + 1)


def _resolve_column(name: str, names: Sequence[str] | None, width: int, flag: str) -> list[int]:
    """The columns with this heading or, failing that, the one with this number from 1."""
    if found := [j for j, heading in enumerate(names or ()) if heading == name]:
        return found
    if name.isdecimal() and 1 <= int(name) <= width:
        return [int(name) - 1]
    if "," in name:
        parts = filter(None, map(str.strip, name.split(",")))
        return [j for part in parts for j in _resolve_column(part, names, width, flag)]
    choices = f"The columns are {listed(names, 8)}" if names else f"Give a number up to {width}"
    raise ValueError(f"{flag}: there is no column {quoted(name)}. {choices}.")


def named_columns(
    options: ReadOptions, names: Sequence[str] | None, width: int
) -> tuple[int | None, set[int]]:
    """The label column and the dropped columns that the user asked for."""

    def find(name: str, flag: str) -> list[int]:
        try:
            return _resolve_column(name, names, width, flag)
        except ValueError:
            if name in options.optional_columns:
                return []
            raise

    label = find(options.labels, "--labels") if isinstance(options.labels, str) else []
    if options.labels is True:
        label = [0]
    return label[0] if label else None, {j for name in options.drop for j in find(name, "--drop")}


def _holds_labels(column: list[tuple[Cell, str]], name: str | None) -> bool:
    """Whether the first column names the rows, although some of its cells are numbers."""
    numbers = [cell for cell, kind in column if kind == NUMBER]
    texts = {cell for cell, kind in column if kind == TEXT}
    fractional = any(re.search(r"[.,]\d*[1-9]", as_text(cell)) for cell in numbers)
    return bool(
        name == ""
        or len(texts) >= max(2, len(numbers))
        or any(re.fullmatch(r"0\d+", as_text(cell)) for cell in numbers)
        or (name and is_label_heading(name) and (texts or not fractional))
        or (len(column) >= 5 and is_counter([cell for cell, _ in column]))
    )


def _assign_columns(layout: Layout, head: Head, start: int, options: ReadOptions) -> None:
    """Give each column its part: labels, annotation or numbers."""
    layout.label, dropped = named_columns(options, layout.names, layout.width)
    leftmost = True
    for j in range(layout.width):
        column = head.column(j, start)
        name = layout.names[j] if layout.names else None
        if not name and not any(as_text(cell) for cell, _ in column):
            layout.numeric.append(j)  # left out later, if it stays empty
            continue
        first, leftmost = leftmost, False
        kinds = {kind for _, kind in column}
        wants_label = layout.label is None and options.labels is not False
        if j == layout.label:
            continue
        if j in dropped:
            layout.annotations.append(j)
        elif first and wants_label and layout.width > 1 and _holds_labels(column, name):
            layout.label = j
            if name and TEXT not in kinds:
                layout.notes.append(
                    f"Column {quoted(name)} is taken as labels; --no-labels reads it as data."
                )
        elif name and IDENTIFIER.fullmatch(name) and wants_label and _holds_labels(column, name):
            layout.label = j
        elif NUMBER in kinds or TEXT not in kinds:
            layout.numeric.append(j)
            whole = whole_numbers([cell for cell, _ in column]) if first else None
            if wants_label and whole and len(whole) >= 5 and whole == sorted(set(whole)):
                layout.notes.append(
                    f"Column {quoted(layout.name(j))} is read as data; if it names the rows, "
                    f"pass --labels {quoted(layout.name(j))}."
                )
        elif not (first and wants_label) and all(
            _WITH_UNIT.fullmatch(as_text(cell)) for cell, kind in column if kind == TEXT
        ):
            layout.numeric.append(j)  # "12 kg" is a measurement, so parsing reports it
        elif wants_label and (first or len({cell for cell, _ in column}) > len(column) / 2):
            layout.label = j
        else:
            layout.annotations.append(j)
            layout.presumed_text.append(j)


def find_layout(rows: Sequence[Row], options: ReadOptions, sep: str | None = None) -> Layout:
    """Work out a table's layout from its first rows, following whatever the user has said."""
    if not rows:
        raise ValueError("There is nothing in it. Save or export the file again.")
    missing = missing_words(options.na_values)
    head = Head(rows, missing)
    header, start = find_header(head, options.header)
    names = None if header is None else column_names(head, header)
    width = len(names) if names else head.width
    layout = Layout(rows[start].line, width, names, None, [], [], NumberStyle(".", missing, False))
    if skipped := [row for i, row in enumerate(rows[:start]) if i != header]:
        texts = [" ".join(filter(None, map(as_text, row.cells))) for row in skipped]
        layout.notes.append(f"Left out above the data: {listed(texts, 3)}.")
    if header is None and options.header is None:
        layout.notes.append("No header was found; --header takes the first row as column names.")
    elif header is not None and not head.count(header, TEXT) and options.header is None:
        layout.notes.append(
            f"Line {rows[header].line} is taken as column names; --no-header reads it as data."
        )
    _assign_columns(layout, head, start, options)
    if not layout.numeric:
        raise ValueError("No column of numbers is left. Check --drop, --labels and --sep.")
    body = [row for row in rows[start:] if len(row.cells) >= width]
    layout.style.decimal, layout.style.certain = (
        (options.decimal, True)
        if options.decimal
        else find_decimal(([(row.line, row.cells[j]) for row in body] for j in layout.numeric), sep)
    )
    return layout
