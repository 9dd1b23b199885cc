"""Numbers as spreadsheets and people write them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ._wording import quoted

Cell = str | float  # a workbook's numbers arrive as numbers

MISSING_WORDS: tuple[str, ...]
MISSING_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>")
MISSING_WORDS += ("-nan", "+nan", "nan(ind)", "-nan(ind)", "1.#QNAN", "-1.#QNAN", "-1.#IND")  # C's

_SIGNS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'"})
_PLAIN = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)
_LIMIT = re.compile(r"(?:([<\u2264\uff1c])|[>\u2265\uff1e])=?\s*(.+)")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def _grammar(decimal: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    return re.compile(
        rf"(?P<sign>[-+]?)(?=[{decimal}]?\d)(?:(?P<grouped>{grouped})|(?P<whole>\d*))"
        rf"(?:[{decimal}](?P<fraction>\d*))?(?P<exponent>[eE][-+]?\d+)?(?P<percent> ?%)?",
        re.ASCII,
    )


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def _signed(text: str) -> str:
    """`text` in ASCII digits, with the minus of ``(12)`` or ``12-`` in front."""
    text = text.strip()
    # NFKC would turn the superscript of 10^3 into a third digit.
    if not text.isascii() and all(unicodedata.category(letter) != "No" for letter in text):
        text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
    if text[:1] == "(" and text[-1:] == ")":
        return "-" + text[1:-1]
    return "-" + text[:-1] if text[-1:] == "-" else text


def split_limit(cell: Cell) -> tuple[int, Cell]:
    """``<0.01`` as -1 and its number, and ``>100`` as 1 and its number. Anything else has 0."""
    match = isinstance(cell, str) and _LIMIT.fullmatch(cell.strip())
    return (-1 if match[1] else 1, match[2]) if match and is_number(match[2]) else (0, cell)


def is_number(cell: Cell) -> bool:
    """Whether `cell` is a number with either decimal mark."""
    if not isinstance(cell, str) or _PLAIN.fullmatch(cell):
        return True
    text = _signed(cell)
    return any(grammar.fullmatch(text) for grammar in (*_GRAMMARS.values(), _PLAIN))


@dataclass
class NumberStyle:
    """One table's way of writing numbers."""

    decimal: str
    missing: frozenset[str]  # in lower case
    # Only once the decimal mark is certain can the other mark be taken to group thousands.
    certain: bool
    example: str | None = None  # of a number whose value is not plain to see

    def parse(self, cell: Cell) -> float | None:
        """The value of `cell`, NaN if it is missing, or None if it is not a number."""
        if not isinstance(cell, str):
            return math.nan if f"{cell:.15g}" in self.missing else cell
        if cell.strip().lower() in self.missing:
            return math.nan
        text = _signed(cell)
        if cell.strip().endswith(("%", ")", "-")):
            self.example = self.example or cell.strip()
        if (self.decimal == "." or "." not in text) and _PLAIN.fullmatch(text):
            return float(text)
        match = _GRAMMARS[self.decimal].fullmatch(text)
        if match is None:
            return None
        whole = match["whole"]
        if grouped := match["grouped"]:
            if "." in grouped or "," in grouped:
                if not self.certain:
                    return None
                self.example = self.example or cell.strip()
            whole = re.sub(r"\D", "", grouped)
        value = float(f"{match['sign']}0{whole}.{match['fraction'] or 0}{match['exponent'] or ''}")
        return value / 100 if match["percent"] else value


def missing_words(extra: Iterable[str]) -> frozenset[str]:
    """The words for a missing cell, in lower case."""
    return frozenset(word.strip().lower() for word in (*MISSING_WORDS, *extra))


def find_decimal(
    columns: Iterable[Sequence[tuple[int, Cell]]], sep: str | None, may_group: bool = True
) -> tuple[str, bool]:
    """The decimal mark of columns of ``(line, cell)``, and whether the cells prove it.

    ``0,5`` and ``1.234,5`` can be read in one way only, and decide for the whole table.
    ``1,234`` cannot, so it is accepted only if its mark is the usual one with this separator.
    """
    votes = {".": 0, ",": 0}
    usual = "," if sep == ";" else "."
    doubts, grouped_by_commas = [], False
    for column in columns:
        ambiguous, has_whole_numbers = [], False
        for line, cell in column:
            if not isinstance(cell, str):
                continue
            text = _signed(str(split_limit(cell)[1]))
            fits = [mark for mark, grammar in _GRAMMARS.items() if grammar.fullmatch(text)]
            if len(fits) == 1:
                votes[fits[0]] += 1
            elif _AMBIGUOUS.fullmatch(text):
                ambiguous.append((line, text))
            elif fits and 0 < len(text.lstrip("+-0")) <= 3:
                has_whole_numbers = True
        # 1.234 among numbers like 567 is what a column of counts with grouped thousands looks like.
        like_counts = has_whole_numbers and sep != "," and may_group
        if has_whole_numbers and sep == "," and any("," in text for _, text in ambiguous):
            grouped_by_commas = True
        doubts += [(line, text) for line, text in ambiguous if like_counts or usual not in text]
    if any(votes.values()):
        return max(votes, key=votes.__getitem__), True
    if grouped_by_commas:
        return ".", True
    if doubts:
        line, text = min(doubts)
        mark, other = (".", ",") if "." in text else (",", ".")
        raise ValueError(
            f"Line {line}: {quoted(text)} could be {text.replace(',', '.')} or "
            f"{text.replace(mark, '')}. Pass --decimal '{mark}' for the first or "
            f"--decimal '{other}' for the second."
        )
    return usual, False
