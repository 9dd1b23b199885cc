"""Find the header in the first rows of a table."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ._numbers import Cell, is_number
from ._wording import listed

IDENTIFIER = re.compile(r"(.*[ _.-])?(id|ID|Id)|.*[a-z](ID|Id)")
_LABEL_HEADING = re.compile(
    r"#? ?(unnamed: 0|index|label|row|id_ref|barcode|country|date|"
    r"(sample|patient|subject|gene|probe|cell|feature)s?([ _.]?(name|no|number|id))?|names?)",
    re.IGNORECASE,
)
NON_DETECT = re.compile(
    r"[<>] ?([\d.,]+|[a-z]+)|#.+[!?]|n\.?[adq]\.?|b[dq]l|b?l?lo[dq]|not detected|undetermined",
    re.IGNORECASE,
)
_FOOTNOTE = re.compile(r"(?i)(sources?|notes?|abbreviations?) ?:|[*†‡©#]+ ?[^\W\d_]+[,;:.]? ")
NUMBER, TEXT, MISSING = "n", "t", "-"


class Row(NamedTuple):
    """A row, and its line in the file."""

    line: int
    cells: Sequence[Cell]
    is_ended: bool = True  # False if the file stops in mid-line


def as_text(cell: Cell) -> str:
    """A cell as a label."""
    return cell.strip() if isinstance(cell, str) else str(cell).removesuffix(".0")


def is_blank(cells: Sequence[Cell]) -> bool:
    return not any(map(as_text, cells))


def is_footnote(cells: Sequence[Cell]) -> bool:
    return bool(_FOOTNOTE.match(as_text(cells[0]))) and is_blank(cells[1:])


def is_remark(cells: Sequence[Cell]) -> bool:
    """Whether a row is a comment, a footnote or a code fence, and nothing else."""
    is_comment = as_text(cells[0]).startswith(("#", "!", "```")) and is_blank(cells[1:])
    return is_comment or is_footnote(cells)


def label_form(label: str) -> tuple[int, bool, bool]:
    """What the labels of one table tend to share: their number of words, digits, punctuation."""
    return len(label.split()), bool(re.search(r"\d", label)), bool(re.search(r"[:*=]", label))


def whole_numbers(cells: Sequence[Cell]) -> list[int] | None:
    texts = [as_text(cell) for cell in cells]
    return list(map(int, texts)) if all(re.fullmatch(r"-?[0-9]+", t) for t in texts) else None


def _filled(cells: Sequence[Cell]) -> int:
    """The length of a row without the empty cells at its end."""
    return next((j + 1 for j in reversed(range(len(cells))) if as_text(cells[j])), 0)


def is_counter(cells: Sequence[Cell]) -> bool:
    numbers = whole_numbers(cells)
    return numbers in (list(range(len(cells))), list(range(1, len(cells) + 1)))


def is_label_heading(name: str) -> bool:
    return bool(_LABEL_HEADING.fullmatch(name) or IDENTIFIER.fullmatch(name))


class Head:
    """The first rows of a table, with the kind of every cell."""

    def __init__(self, rows: Sequence[Row], missing: frozenset[str]) -> None:
        self.rows = rows
        self.missing = missing
        self.kinds = ["".join(map(self._kind, row.cells)) for row in rows]
        self.remarks = {row.line for row in rows if is_remark(row.cells)}
        # Titles and headers come first, so the later rows show what a row of data is like.
        later = [kinds for kinds in self.kinds if NUMBER in kinds]
        if not later:
            raise ValueError(
                f"No numbers were found in lines {rows[0].line} to {rows[-1].line}. Check that "
                "the file holds a table; if it does, pass --sep or --skip-rows."
            )
        widths = Counter(map(len, later))
        self.width = max(widths, key=lambda width: widths[width] * width)
        later = [kinds for kinds in later if len(kinds) == self.width]
        self.filled = max(_filled(row.cells) for row in rows if len(row.cells) == self.width)
        columns = ["".join(column) for column in zip(*later[len(later) // 3 :], strict=True)]
        self.numeric = [j for j, kinds in enumerate(columns) if NUMBER in kinds]

    def _kind(self, cell: Cell) -> str:
        if as_text(cell).lower() in self.missing:
            return MISSING
        return NUMBER if is_number(cell) else TEXT

    def count(self, index: int, kind: str) -> int:
        """How many cells of this kind a row has in the numeric columns."""
        kinds = MISSING * self.is_short(index) + self.kinds[index]
        return sum(kinds[j : j + 1] == kind for j in self.numeric)

    def cells(self, index: int) -> list[str]:
        """The text that a row has in the numeric columns."""
        cells = [""] * self.is_short(index) + list(self.rows[index].cells) + [""] * self.width
        return [as_text(cells[j]) for j in self.numeric]

    def is_short(self, index: int) -> bool:
        """Whether a row could be R's header, which has no cell above the labels."""
        cells = self.rows[index].cells
        return len(cells) == self.width - 1 and _filled(cells) == self.filled - 1

    def column(self, position: int, start: int) -> list[tuple[Cell, str]]:
        """The cells of a column from row `start` on, each with its kind."""
        pairs = zip(self.rows[start:], self.kinds[start:], strict=True)
        return [
            (row.cells[position], kinds[position])
            for row, kinds in pairs
            if position < len(kinds) and row.line not in self.remarks
        ]


def _traits(cells: Sequence[str]) -> set[str]:
    """What a row of numbers has in common with years, wavelengths or sample numbers."""
    cells = [cell.replace(",", ".") for cell in cells if re.fullmatch(r"-?\d+([.,]\d+)?", cell)]
    steps = {round(b - a, 9) for a, b in pairwise(map(float, cells))}
    traits = {
        "whole": not any("." in cell for cell in cells),
        "evenly spaced": len(cells) > 2 and len(steps) == 1,
        "years": steps in ({1}, {5}, {10}) and all(1900 <= float(cell) <= 2100 for cell in cells),
        "ordered": len(cells) > 4 and min(steps) * max(steps) > 0,
    }
    return {name for name, holds in traits.items() if holds and cells}


def _unusual_traits(head: Head, index: int) -> set[str]:
    """The traits of a row that at most a quarter of the rows below it have."""
    own = _traits(head.cells(index)[:100]) if index + 1 < len(head.rows) else set()
    below = [_traits(head.cells(i)[:100]) for i in range(index + 1, len(head.rows)) if own]
    return {trait for trait in own if 4 * sum(trait in row for row in below) <= len(below)}


def _is_numeric_header(head: Head, index: int) -> bool:
    """Whether a row of numbers names the columns. If it only stands out, the user must say."""
    row, rest = head.rows[index], range(index + 1, len(head.rows))
    below = [i for i in rest if len(head.rows[i].cells) == head.width]
    if not below:
        return False
    corner, *labels = (as_text(head.rows[i].cells[0]) for i in (index, *below))
    has_labels = head.numeric[0] > 0 or (len(below) > 2 and is_counter(labels))
    if len(row.cells) != head.width:
        return has_labels and head.is_short(index)
    if is_label_heading(corner) or (head.numeric[0] == 0 and head.kinds[index][0] == TEXT):
        return corner.isidentifier() or is_label_heading(corner)
    if not corner and has_labels and all(labels):
        return True
    names = head.cells(index)
    if len(set(names)) < len(names):
        return False
    unusual = _unusual_traits(head, index)
    if unusual >= {"whole", "evenly spaced"} or (len(names) > 4 and unusual and is_counter(names)):
        return True  # as pandas numbers its columns
    is_unlike_labels = head.numeric[0] > 0 and not re.search(r"\d", corner)
    is_unlike_labels &= all(re.search(r"\d", label) for label in labels)
    if is_unlike_labels or (unusual and len(names) > 2):
        raise ValueError(
            f"Line {row.line} ({listed(names, 3)}) could be column names or data. "
            "Pass --header or --no-header."
        )
    return False


def _is_numbered_like_later_rows(head: Head, index: int) -> bool:
    """Whether a row's label differs from a later one only in its digits, as S1 does from S2."""
    label, *later = (re.sub(r"\d+", "0", as_text(row.cells[0])) for row in head.rows[index:])
    return "0" in label and label in later


def _is_words(head: Head, index: int) -> bool:
    """Whether a row holds names or units. A sample with ND in every cell does not."""
    words = {cell for cell in head.cells(index) if cell.lower() not in head.missing}
    if head.count(index, NUMBER) or all(map(NON_DETECT.fullmatch, words)):
        return False
    return len(words) > 1 or not _is_numbered_like_later_rows(head, index)


def _continues_header(head: Head, headers: list[int], index: int) -> bool:
    """Whether a row is a further level of the header, such as hours under treatments."""
    first = int(head.numeric[0] == 0 and head.kinds[index][0] != NUMBER)  # past numeric labels
    groups = list(zip(*(head.cells(i)[first:] for i in headers), strict=True))
    names, has_gaps = head.cells(index)[first:], not all(map(all, groups))
    if index == len(head.rows) - 1 or len(set(groups)) == len(groups) or not all(names):
        return False
    if not head.count(index, NUMBER):
        return has_gaps or len(headers) > 1
    label, *later = (as_text(row.cells[0]) for row in head.rows[index:])
    n_groups = len(set(filter(all, groups)))
    is_crossed = n_groups * len(set(names)) == len(names)  # each group has the same hours
    if not label and all(later):
        return is_crossed or not has_gaps
    below = (head.cells(i)[first:] for i in range(index + 1, len(head.rows)))
    stands_out = whole_numbers(names) and not any(map(whole_numbers, below))
    # A row of numbers needs a further sign: it alone is whole numbers, or a gap follows it.
    is_set_off = stands_out or is_blank(head.rows[index + 1].cells[1:])
    return bool(is_set_off) and is_crossed and 1 < n_groups < len(names)


def _could_be_header(head: Head, index: int, touches_table: bool) -> bool:
    """Whether a row has enough words above the numbers to be their header."""
    cells, n_columns = head.rows[index].cells, len(head.numeric)
    if _filled(cells) == 1 and head.filled > 1 and (n_columns > 1 or is_remark(cells)):
        return False
    if n_columns > 1 and len(set(head.cells(index))) == 1 and not _is_words(head, index):
        return False
    if not touches_table and _filled(cells) + head.is_short(index) <= head.numeric[-1]:
        return False
    return 2 * head.count(index, TEXT) >= n_columns and len(cells) >= head.numeric[-1]


def find_header(head: Head, wanted: bool | None) -> tuple[list[int], int]:
    """The positions in `head` of the header's rows, if any, and of the first row of data."""
    everything = range(len(head.rows))
    with_numbers = [
        i
        for i in everything
        if head.count(i, NUMBER) and not as_text(head.rows[i].cells[0]).startswith(("# ", "!"))
    ] or [i for i in everything if head.count(i, NUMBER)]
    # The first row that is mostly numbers is a row of data, or else a header of numbers.
    solid = next((i for i in with_numbers if 2 * head.count(i, NUMBER) > len(head.numeric)), None)
    # A blank row separates the table from the titles and details above it.
    top = with_numbers[0] if solid is None else solid
    while top and head.rows[top - 1].line == head.rows[top].line - 1:
        top -= 1
    above = everything[:solid][: with_numbers[-1] + 1]
    wordy = [i for i in above if _could_be_header(head, i, i >= top)]
    # A data logger's line about itself can be longer than the table is wide.
    wordy = [i for i in wordy if _filled(head.rows[i].cells) <= head.width] or wordy
    if wanted is False:
        return [], min(wordy[:1] + with_numbers[:1])
    if solid is not None and "years" in _unusual_traits(head, solid):
        return _below_header(head, solid)
    if wordy:
        # Choose the row with the most distinct cells: rows of groups or units have repeats.
        return _below_header(head, max(wordy, key=lambda i: (_count_names(head, i), i >= top, -i)))
    header = with_numbers[0] if solid is None else solid
    if wanted or _is_numeric_header(head, header):
        return _below_header(head, header)
    start = with_numbers[0]
    while start and len(head.kinds[start - 1]) == head.width:
        is_title = is_blank(head.rows[start - 1].cells[1:]) or _is_words(head, start - 1)
        if is_title or head.count(start - 1, NUMBER):
            break
        start -= 1  # a row of nothing but NA is data too
    return [], start


def _count_names(head: Head, index: int) -> int:
    names = head.rows[index].cells[head.numeric[0] - head.is_short(index) :]
    return len(set(map(as_text, names)) - {""})


def _below_header(head: Head, header: int) -> tuple[list[int], int]:
    """The rows of the header that starts at `header`, and the first row after any units."""
    headers = [header]
    for index in range(header + 1, len(head.rows)):
        label, *cells = head.rows[index].cells
        touches_header = index == headers[-1] + 1
        if touches_header and _continues_header(head, headers, index):
            headers.append(index)
        elif index > header + 1 and is_blank(cells) and not head.count(index, NUMBER):
            # Under a header of several rows, pandas gives the labels' heading a row of its own.
            is_heading = touches_header or is_label_heading(as_text(label))
            if not is_heading or _is_numbered_like_later_rows(head, index):
                return headers, index
        elif not _is_words(head, index):
            return headers, index
    raise ValueError(f"There is a header on line {head.rows[header].line} but no data below.")


def column_names(head: Head, headers: list[int]) -> list[str]:
    """The headings. In a header of several rows, a gap repeats the name to its left."""
    levels = [_row_of_names(head, header) for header in headers]
    for level in levels[:-1]:
        for left, column in pairwise(head.numeric):
            level[column] = level[column] or level[left]
    return [" ".join(filter(None, parts)) for parts in zip(*levels, strict=False)]


def _row_of_names(head: Head, header: int) -> list[str]:
    names = [as_text(cell) for cell in head.rows[header].cells]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    if head.is_short(header):
        if not (
            head.numeric[0] > 0
            or whole_numbers([cell for cell, _ in head.column(0, header + 1)]) is not None
        ):
            raise ValueError(
                f"The header on line {head.rows[header].line} has {len(names)} fields and the "
                f"rows have {head.width}. Add the missing name, or an empty cell above the labels."
            )
        return ["", *names]
    while len(names) > head.width and not names[-1]:
        names.pop()
    if len(names) == head.width + 1 and names[0] == "#":
        return names[1:]
    return names + [""] * (head.width - len(names))
