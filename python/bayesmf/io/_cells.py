"""A table's file as rows of cells, so that it can be written again with some of them changed."""

from pathlib import Path

import numpy as np

from ._delimited import open_text, split_rows
from ._header import Row
from ._matrix import Matrix, Origin, is_labelled
from ._options import ReadOptions
from ._parquet import rows_of_parquet
from ._read import find_format
from ._workbook import rows_of_sheet


def cells_of(path: Path, options: ReadOptions, matrix: Matrix) -> tuple[list[Row], Origin]:
    """Return the rows of the file that a dense `matrix` was read from, and its place in them.

    Every cell is text. A file that has no such rows, like an array, gets a plain grid.
    """
    origin = matrix._origin
    if origin is None:
        return _plain_grid(matrix)
    if origin.sheet is not None:
        return rows_of_sheet(path, origin), origin
    if find_format(path)[0] == "Parquet":
        return rows_of_parquet(path), origin
    with open_text(path, options) as file:
        return list(split_rows(file.readlines(), 1, origin.sep)), origin


def _plain_grid(matrix: Matrix) -> tuple[list[Row], Origin]:
    texts = dict(matrix.sample_annotations)
    if is_labelled(matrix.samples):
        texts = {str(matrix.samples.name or "sample"): matrix.samples.to_numpy(), **texts}
    rows = [Row(0, [*texts, *map(str, matrix.features)])]
    for i, values in enumerate(matrix.values):
        numbers = ["" if text == "nan" else text for text in map(str, values)]
        rows.append(Row(i + 1, [*(str(column[i]) for column in texts.values()), *numbers]))
    return rows, Origin(1 + np.arange(matrix.shape[0]), len(texts) + np.arange(matrix.shape[1]))
