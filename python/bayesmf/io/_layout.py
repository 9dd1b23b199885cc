"""Tell the labels, annotations and numbers of a table apart, from its first rows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import takewhile

from ._header import (
    IDENTIFIER,
    NUMBER,
    TEXT,
    Head,
    Row,
    as_text,
    column_names,
    find_header,
    is_blank,
    is_counter,
    is_label_heading,
    is_remark,
)
from ._numbers import Cell, NumberStyle, find_decimal, is_number, missing_words, split_limit
from ._options import ReadOptions
from ._wording import listed, quoted

_WITH_UNIT = re.compile(r"[$€£<>~]\s*-?[\d.,]+|-?\d[\d.,]*\s*[^\d\s.,_-]{1,5}")
_NUMBER_LIST = re.compile(r"\d+(;\d+)+")
# In a table that has the first heading, columns with the second describe the rows.
_DESCRIPTIVE = {
    r"#?chr(om|omosome)?|seqnames": r"#?chr(om|omosome)?|seqnames|(chrom)?(start|end)|stop|"
    r"pos(ition)?|strand|length|width",  # featureCounts, BED
    r"protein\.group": r"genes|(first\.)?protein\..+|n\..*sequences|proteotypic|"
    r"precursor\.charge",  # DIA-NN
    r"gene.?(id|name)?|target_id": r"(eff(ective)?.?|gene.?)?length|entrez.*",
    r".*": r".+[ _.-]id|date|record|#",  # in any table
}
_MAXQUANT_VALUES = ("LFQ intensity *", "Reporter intensity corrected *", "Intensity *")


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
    # Numeric columns that are empty in the first rows, and may turn out to hold text.
    undecided: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    column_facts: list[Row] = field(default_factory=list)  # rows that describe the columns
    keys: list[int] = field(default_factory=list)  # a long table's ROW and COLUMN
    hidden: set[int] = field(default_factory=set)  # a sheet's, unless a flag names them
    censored: bool = False  # whether a cell may be a limit

    @property
    def text_columns(self) -> list[int]:
        return [*self.keys, *self.annotations] + ([] if self.label is None else [self.label])

    def name(self, column: int) -> str:
        """The column's heading or, failing that, its number."""
        return (self.names[column] if self.names else "") or str(column + 1)

    def all_names(self) -> list[str]:
        return [self.name(column) for column in range(self.width)]

    def find_decimal(
        self, rows: Sequence[Row], options: ReadOptions, sep: str | None, may_group: bool = True
    ) -> None:
        """Set the decimal mark from ``--decimal``, or from the first rows of data."""
        rows = [row for row in rows if len(row.cells) >= self.width]
        columns = ([(row.line, row.cells[j]) for row in rows] for j in self.numeric)
        self.style.decimal, self.style.certain = (
            (options.decimal, True) if options.decimal else find_decimal(columns, sep, may_group)
        )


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


def matching_columns(patterns: Sequence[str], names: Sequence[str]) -> set[int]:
    """The columns that ``--columns`` keeps."""
    kept: set[int] = set()
    for pattern in patterns:
        glob = pattern.replace("[", "[[]") if pattern in names else pattern
        found = {j for j, name in enumerate(names) if fnmatchcase(name, glob)}
        if not found:
            raise ValueError(
                f"--columns: no heading matches {quoted(pattern)}. They are {listed(names, 8)}."
            )
        kept |= found
    return kept if patterns else set(range(len(names)))


def long_columns(options: ReadOptions, names: Sequence[str], notes: list[str]) -> list[int]:
    """The ROW, COLUMN and VALUE of ``--long``."""
    used = [_resolve_column(name, names, len(names), "--long")[0] for name in options.long]
    if others := [name for j, name in enumerate(names) if j not in used]:
        notes.append(f"Left out, as --long does not name them: {listed(others)}.")
    return used


def descriptive_columns(names: Sequence[str]) -> set[int]:
    """The columns whose headings say that they describe the rows, as identifiers do."""
    names = [name.lower() for name in names]
    known = [h for mark, h in _DESCRIPTIVE.items() if any(re.fullmatch(mark, n) for n in names)]
    return {j for j, name in enumerate(names) if re.fullmatch("|".join(known), name)}


def _measured_columns(layout: Layout, options: ReadOptions) -> tuple[set[int], set[int]]:
    """The columns that may be data, and those that describe the rows."""
    names, patterns = layout.all_names(), options.columns
    if "Protein IDs" in names and not (patterns or options.drop):
        present = [p for p in _MAXQUANT_VALUES if any(fnmatchcase(name, p) for name in names)]
        if patterns := tuple(present[:1]):
            layout.notes.append(
                f"Only the columns {quoted(patterns[0])} are read; --columns picks others."
            )
    descriptive = set() if patterns else descriptive_columns(names)
    descriptive -= {j for j in descriptive if names[j] in options.as_data}
    descriptive -= {0} if options.labels is False else set()  # the user says that it is data
    return matching_columns(patterns, names) - descriptive, descriptive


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


def _with_limits(column: list[tuple[Cell, str]], leftmost: bool) -> list[tuple[Cell, str]]:
    """Count cells like ``<0.01`` as numbers, except in a column of labels or of age groups."""
    has_words = any(kind == TEXT and not split_limit(cell)[0] for cell, kind in column)
    if (leftmost or has_words) and all(kind != NUMBER for _, kind in column):
        return column
    return [(c, NUMBER if kind == TEXT and split_limit(c)[0] else kind) for c, kind in column]


def _leave_out_hidden(layout: Layout, hidden: Collection[int], options: ReadOptions) -> None:
    """A hidden column may be private, so it is read only if a flag asks for it."""
    names = layout.all_names()
    asked = {*options.long, *options.covariates, options.color_by, options.labels}
    chosen = (
        matching_columns(options.columns, names) if options.columns and not options.long else ()
    )
    layout.hidden = {j for j in hidden if j not in chosen and not asked & {names[j], str(j + 1)}}
    if left_out := [names[j] for j in sorted(layout.hidden)]:
        layout.notes.append(f"Left out as hidden: {listed(left_out)}. --columns can name them.")


def _assign_columns(layout: Layout, head: Head, start: int, options: ReadOptions) -> None:
    """Decide whether each column holds the labels, an annotation or numbers."""
    layout.label, dropped = named_columns(options, layout.names, layout.width)
    measured, descriptive = _measured_columns(layout, options)
    leftmost = True
    for j in sorted(set(range(layout.width)) - layout.hidden):
        column = head.column(j, start)
        column = _with_limits(column, leftmost) if options.censored else column
        name = layout.names[j] if layout.names else None
        if not name and not any(as_text(cell) for cell, _ in column):
            layout.numeric.append(j)  # left out later, if it stays empty
            continue
        first, leftmost = leftmost, False
        kinds = {kind for _, kind in column}
        is_varied = len({cell for cell, _ in column}) > len(column) / 2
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
        elif j in descriptive and NUMBER in kinds:
            layout.annotations.append(j)
        elif j not in measured:
            if wants_label and kinds == {TEXT} and is_varied:
                layout.label = j
            elif TEXT in kinds or j in descriptive:
                layout.annotations.append(j)
        elif any(kind == TEXT and _NUMBER_LIST.fullmatch(as_text(cell)) for cell, kind in column):
            layout.annotations.append(j)
            descriptive.add(j)
        elif NUMBER in kinds or TEXT not in kinds:
            layout.numeric.append(j)
            layout.undecided += [j] * (NUMBER not in kinds)
        elif (
            (options.needs_numbers or len(set(column)) > 12)
            and not (first and wants_label)
            and all(_WITH_UNIT.fullmatch(as_text(cell)) for cell, kind in column if kind == TEXT)
        ):
            layout.numeric.append(j)  # "12 kg" is a measurement, so parsing reports it
        elif wants_label and (first or is_varied):
            layout.label = j
        else:
            layout.annotations.append(j)
            layout.presumed_text.append(j)
    if aside := [
        layout.name(j) for j in sorted(descriptive - dropped - layout.hidden - {layout.label})
    ]:
        layout.notes.append(f"Left out as they describe the rows: {listed(aside, 8)}.")


def _after_preamble(rows: list[Row]) -> int:
    """Where the table starts, below any lines like GEO's ``!Sample_title`` and their end mark."""
    preamble = takewhile(lambda row: as_text(row.cells[0]).startswith("!"), rows[:-1])
    if as_text(rows[0].cells[0]) == "TOA5":  # a Campbell logger's line about itself
        return 1
    return max((i + 1 for i, row in enumerate(preamble) if is_remark(row.cells)), default=0)


def _layout_of_text(rows: list[Row], options: ReadOptions, hidden: Collection[int]) -> Layout:
    """A table without numbers. Nothing tells a header from data, so it is taken to have one."""
    names = None if options.header is False else list(map(as_text, rows[0].cells))
    style, width = NumberStyle(".", missing_words(options.na_values), False), len(rows[0].cells)
    layout = Layout(rows[bool(names)].line, width, names, None, [], [], style)
    _leave_out_hidden(layout, hidden, options)
    layout.annotations = sorted(set(range(width)) - layout.hidden)
    return layout


def find_layout(
    all_rows: Sequence[Row],
    options: ReadOptions,
    sep: str | None = None,
    hidden: Collection[int] = (),
) -> Layout:
    """Work out a table's layout from its first rows, following whatever the user has said."""
    rows = [row for row in all_rows if not is_blank(row.cells)]
    if not rows:
        raise ValueError("There is nothing in it. Save or export the file again.")
    top = _after_preamble(rows)
    preamble, rows = rows[:top], rows[top:]
    if (
        not options.needs_numbers
        and len(rows[0].cells) > 1 < len(rows)
        and not any(is_number(cell) for row in rows for cell in row.cells)
    ):
        return _layout_of_text(rows, options, hidden)
    head = Head(rows, missing_words(options.na_values))
    wanted = options.header
    limits = sum(bool(split_limit(cell)[0]) for cell in head.cells(0))
    is_data = head.count(0, NUMBER) + limits > 0 and head.count(0, TEXT) == limits
    if options.long and wanted is None and is_data:
        wanted = False  # a long table's columns are never named by numbers
    headers, start = find_header(head, wanted)
    names = column_names(head, headers) if headers else None
    # Below a header, the data may well begin with a row of missing values.
    first = next(r for r in all_rows if r.line > rows[start - 1].line) if headers else rows[start]
    style = NumberStyle(".", head.missing, False)
    layout = Layout(first.line, len(names) if names else head.width, names, None, [], [], style)
    layout.censored = options.censored
    facts = [row for row in preamble if as_text(row.cells[0]).startswith("!")]
    layout.column_facts = [row for row in facts if len(row.cells) == layout.width > 2]

    skipped = preamble + [row for i, row in enumerate(rows[:start]) if i not in headers]
    if not (skipped or headers):
        skipped = [row for row in all_rows if row.line < first.line and len(row.cells) > 1]
    if skipped:
        texts = [" ".join(filter(None, map(as_text, row.cells))) for row in skipped]
        layout.notes.append(f"Left out above the data: {listed(texts, 3)}.")
    if not headers and options.header is None:
        layout.notes.append("No header was found; --header takes the first row as column names.")
    elif len(headers) > 1:
        layout.notes.append(f"The header has {len(headers)} rows, which are joined.")
    elif headers and not head.count(headers[0], TEXT) and options.header is None:
        layout.notes.append(
            f"Line {rows[headers[0]].line} is taken as column names; --no-header reads it as data."
        )

    _leave_out_hidden(layout, hidden, options)
    if options.long:
        *layout.keys, value = long_columns(options, layout.all_names(), layout.notes)
        layout.numeric = [value]
    else:
        _assign_columns(layout, head, start, options)
    if not layout.numeric and options.needs_numbers:
        raise ValueError("No column of numbers is left. Check --drop, --labels and --sep.")
    layout.find_decimal(rows[start:], options, sep)
    return layout
