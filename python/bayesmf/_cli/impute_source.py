"""The file that ``impute`` fills: its numbers, categories and times, and the table around them."""

from argparse import Namespace
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._sources.dense import dense_table
from ..io._cells import cells_of
from ..io._matrix import Matrix, is_labelled, is_sparse
from ..io._options import ReadOptions
from ..io._read import has_text_columns, read_with
from ..io._resources import require_dense
from ..io._wording import listed
from .console import Console
from .filled_table import FilledTable
from .preprocessing import Preprocessing
from .reading import announce
from .text_columns import TextColumns, with_categories

_BYTES_FOR_CELL = 200  # the table's cells as Python's strings, and the results
_NOTES_FOR_FIT = "Columns of text", "Repeated sample labels"  # that do not matter here


def _dense_matrix(arguments: Namespace, options: ReadOptions) -> Matrix:
    if options.on_disk:
        raise ValueError("The imputer works in memory. Leave out --on-disk.")
    try:
        matrix = read_with(arguments.file, replace(options, on_disk=False, needs_numbers=False))
    except ValueError as error:
        if arguments.command != "impute" or not str(error).endswith("to leave the column out."):
            raise
        raise ValueError(f"{error} If it is a category, name it with --categorical.") from None
    if is_sparse(matrix) and matrix.unstored != "missing":
        raise ValueError(
            f"{arguments.file} is sparse, but the imputer needs a dense table. If its absent "
            "cells are missing, use 'bayesmf fit --unstored missing'."
        )
    require_dense(matrix.shape, bytes_per_cell=_BYTES_FOR_CELL)
    if not is_sparse(matrix):
        return matrix
    marks = None if matrix.censored is None else matrix.censored.toarray()
    return replace(matrix, values=dense_table(matrix).values, censored=marks)


@dataclass(frozen=True)
class Source:
    """The dense matrix in a file, and the table to write it back into."""

    matrix: Matrix
    table: FilledTable
    levels: dict[str, list[Any]]  # of the features whose numbers are places in these lists
    listed: list[Any]  # the features that --categorical names
    codes: list[str]  # the features that are written with leading zeros
    times: pd.Index | None

    @classmethod
    def read(
        cls, arguments: Namespace, options: ReadOptions, console: Console, model: Any = None
    ) -> "Source":
        """Read the file. Its categories are those of the model, if there is one already."""
        known = {} if model is None else model.categories_
        named = list(getattr(arguments, "categorical", None) or ())
        time = [arguments.time] if isinstance(arguments.time, str) else []
        in_table = has_text_columns(arguments.file, options)
        of_model = [name for name in known if isinstance(name, str)] * in_table
        as_text = replace(
            options,
            drop=(*options.drop, *of_model, *(named + time) * in_table),
            optional_columns=(*options.optional_columns, *of_model, *named, *time),
        )
        matrix = _dense_matrix(arguments, as_text)
        rows, origin = cells_of(arguments.file, options, matrix)
        texts = TextColumns.of(rows, origin, options)
        of_time = [texts.place_of(name, "--time") for name in time]
        kinds = {j: texts.kind(j) for j in texts.unread(options) if j not in of_time}
        if arguments.time is True:
            of_time = [j for j in kinds if kinds[j] == "dates"][:1]
        if model is None:
            forced = [texts.place_of(name, "--categorical") for name in named * in_table]
            places = {*forced, *(j for j in kinds if kinds[j] == "category")}
            named = [origin.names[j] for j in forced] or [_feature(n, matrix) for n in named]
        else:
            places = {origin.names.index(name) for name in of_model if name in origin.names}
        codes = [
            matrix.features[k]
            for k, j in enumerate(origin.columns if len(texts.cells) else ())
            if texts.cells[j].str.fullmatch(r"0\d{2,}", na=False).any() and texts.kind(j) == "codes"
        ]
        matrix, origin, levels = with_categories(matrix, texts, sorted(places), known)
        if not matrix.shape[1]:
            raise ValueError(
                f"{arguments.file} has no numbers or categories. Check --drop and --sep."
            )
        notes = tuple(note for note in matrix.notes if not note.startswith(_NOTES_FOR_FIT))
        announce(replace(matrix, notes=notes), None, console)
        if levels:
            console.note(f"Filled as categories: {listed(levels, 8)}.")
        unused = [j for j in kinds if j not in places and j not in of_time]
        if unfilled := [origin.names[j] for j in unused if texts.cells[j].hasnans]:
            console.note(
                f"Left unfilled, as identifiers, text, dates or codes: {listed(unfilled, 8)}."
            )
        table = FilledTable(rows, origin, matrix.values, places)
        return cls(
            matrix, table, levels, named, codes, texts.times(of_time[0]) if of_time else None
        )

    def copy(self) -> Matrix:
        """The matrix, with values that preprocessing may change."""
        return replace(self.matrix, values=self.matrix.values.copy())

    def model_input(self, matrix: Matrix, preprocessing: Preprocessing, with_labels: bool) -> Any:
        """The preprocessed matrix as the imputer takes it: with levels, and with its times."""
        if not with_labels and self.times is None:
            return matrix.values
        frame = pd.DataFrame(matrix.values, self.times, matrix.features if with_labels else None)
        for place, name in enumerate(matrix.features):
            if name in self.levels or name in self.codes:
                numbers = preprocessing.undo(matrix.values[:, place]).round()
                texts = self.levels.get(name)
                cells = [
                    None if np.isnan(x) else texts[int(x)] if texts else f"00{x:.0f}"
                    for x in numbers
                ]
                frame.isetitem(place, np.array(cells, object))
        return frame


def _feature(name: str, matrix: Matrix) -> str | int:
    """A feature by its label, or by its number from 1."""
    if is_labelled(matrix.features) and name in matrix.features:
        return name
    if name.isdecimal() and 1 <= int(name) <= matrix.shape[1]:
        return int(name) - 1
    raise ValueError(
        f"--categorical: there is no feature {name!r} among {listed(matrix.features)}."
    )
