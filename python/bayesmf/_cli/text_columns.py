"""Columns that the reader sets aside, but that the imputer uses: categories and times.

A category joins the matrix as a feature whose numbers are places in the list of its levels.
"""

import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._estimators.imputer_columns import kind_of
from .._estimators.imputer_time import grid_places
from ..io._header import Row
from ..io._layout import matching_columns, named_columns
from ..io._matrix import Matrix, Origin, is_labelled, label_index
from ..io._numbers import missing_words
from ..io._options import ReadOptions
from ..io._wording import quoted


@dataclass(frozen=True)
class TextColumns:
    """A table's rows of data, as text."""

    cells: pd.DataFrame  # with None where missing
    origin: Origin

    @classmethod
    def of(cls, rows: list[Row], origin: Origin, options: ReadOptions) -> "TextColumns":
        """It has no columns unless the samples are the rows of a table."""
        if origin.is_transposed or not origin.names:
            return cls(pd.DataFrame(), origin)
        by_line = {row.line: row.cells for row in rows}
        cells = pd.DataFrame([by_line[line] for line in origin.lines.tolist()], dtype=object)
        cells = cells.reindex(columns=range(len(origin.names))).astype(object)
        cells = cells.map(lambda cell: cell.strip() if isinstance(cell, str) else "")
        # NA may be Namibia, and None a level. If the numbers spell a missing value in some other
        # way, such a word is text.
        words = missing_words(options.na_values)
        spelled = {
            text for j in origin.columns for text in set(cells[j]) if str(text).lower() in words
        }
        markers = {"", *options.na_values, *(spelled or ("NA", "N/A", "#N/A", "NaN", "NULL"))}
        return cls(cells.where(~cells.isin(markers), None), origin)

    def place_of(self, name: str, flag: str) -> int:
        names = self.origin.names
        if name in names:
            return names.index(name)
        if name.isdecimal() and 1 <= int(name) <= len(names):
            return int(name) - 1
        raise ValueError(f"{flag}: there is no column {quoted(name)} beside the samples' values.")

    def unread(self, options: ReadOptions) -> Iterator[int]:
        """The columns that are not in the matrix, though no flag left them out."""
        if self.cells.empty:
            return
        names = self.origin.names
        label, dropped = named_columns(options, names, len(names))
        others = matching_columns(options.columns, names) - {*dropped, label, *self.origin.columns}
        yield from (j for j in sorted(others) if names.count(names[j]) == 1)

    def kind(self, place: int) -> str:
        """What the imputer would take this column for."""
        try:
            return kind_of(self.origin.names[place], self.cells[place])
        except ValueError:  # words among numbers, as in labels
            return "identifiers"

    def times(self, place: int) -> pd.Index:
        """A column of dates, or of numbers such as years or seconds, as a time index."""
        texts, name = self.cells[place], quoted(self.origin.names[place])
        numbers = pd.to_numeric(texts.str.replace(self.origin.decimal, "."), errors="coerce")
        if numbers.notna().equals(texts.notna()) and self.kind(place) != "dates":
            return pd.TimedeltaIndex(pd.to_timedelta(numbers, "s")).round("us")
        readings = list(_readings(texts))
        if not readings:
            raise ValueError(
                f"--time: column {name} holds neither numbers nor dates in one format. "
                "Write them like 2024-03-01 or 2024-03-01 14:00."
            )
        if len(readings) == 1 or readings[0].equals(readings[1]):
            return readings[0]
        first, second = map(_count_steps, readings)
        if first == second < np.inf:
            raise ValueError(
                f"--time: the dates in column {name} may begin with the day or with the month. "
                "Write them like 2024-03-01."
            )
        return readings[second < first]


def _readings(texts: pd.Series) -> Iterator[pd.DatetimeIndex]:
    """Dates as ISO 8601 has them, or else with the month first and with the day first."""
    has_zone = bool(texts.str.contains(r":\d\d(?:Z|[+-]\d\d:?\d\d)$", na=False).any())
    styles: list[dict[str, Any]] = [{"format": "ISO8601"}, {"dayfirst": False}, {"dayfirst": True}]
    for style in styles:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # of the format that it guessed
                times = pd.DatetimeIndex(pd.to_datetime(texts, utc=has_zone, **style))
        except ValueError:
            continue
        yield times
        if "format" in style:
            return


def _count_steps(times: pd.Index) -> float:
    """The wrong reading of day and month scatters the rows over a longer grid, or fits none."""
    try:
        return grid_places(times)[0].max()
    except ValueError:
        return np.inf


def with_categories(
    matrix: Matrix, texts: TextColumns, places: Collection[int], known: Mapping[Any, list[Any]]
) -> tuple[Matrix, Origin, dict[str, list[Any]]]:
    """Add these columns to the matrix, in the file's order. Also return each one's levels.

    A level is its text, unless that spells one which is `known` to a saved model.
    """
    origin = texts.origin
    if not places:
        return matrix, origin, {}
    levels, codes = {}, []
    for place in places:
        own, distinct = texts.cells[place].factorize()
        name = origin.names[place]
        spellings = {
            str(level).lower(): level for level in known.get(name, ()) if level != str(level)
        }
        spellings |= {
            f"{level:g}": level for level in known.get(name, ()) if isinstance(level, float)
        }
        levels[name] = [spellings.get(text.lower(), text) for text in distinct]
        levels[name] += [level for level in known.get(name, ()) if level not in levels[name]]
        codes.append(np.where(own < 0, np.nan, own))
    columns = np.array([*origin.columns, *places], np.intp)
    order = np.argsort(columns)
    names = (
        matrix.features
        if is_labelled(matrix.features)
        else np.take(origin.names, columns[: -len(places)])
    )
    marks = matrix.censored
    matrix = replace(
        matrix,
        values=np.column_stack([matrix.values, *codes]).astype(matrix.values.dtype)[:, order],
        features=label_index([*names, *levels], len(order))[order],
        censored=None if marks is None else np.pad(marks, ((0, 0), (0, len(places))))[:, order],
        feature_annotations={},
    )
    return matrix, replace(origin, columns=columns[order]), levels
