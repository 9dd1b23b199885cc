"""Long tables, which list one cell on each line."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from ._matrix import Matrix, labelled
from ._wording import counted, quoted


def _numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each line's position along an axis, and the labels in order of first appearance."""
    codes, found = pd.factorize(keys, size_hint=1)  # a table that starts small stays in the cache
    texts = [str(key).strip() for key in pd.Index(found)] + [""] * bool(codes.min() < 0)  # for None
    merged, labels = pd.factorize(np.array(texts, dtype=object))
    return merged.astype(np.int32)[codes], labels


def from_cells(
    row_keys: np.ndarray, column_keys: np.ndarray, values: np.ndarray, notes: Sequence[str]
) -> Matrix:
    """The sparse matrix whose other cells are missing."""
    (rows, samples), (columns, features) = _numbered(row_keys), _numbered(column_keys)
    if "" in samples or "" in features:
        named = (samples != "")[rows] & (features != "")[columns]
        if len(lost := values[~named & ~np.isnan(values)]):
            raise ValueError(
                f"A ROW or COLUMN label is empty for {counted(len(lost), 'value')}, first "
                f"{lost[0]:g}. Fill it in, or delete the line."
            )
        return from_cells(row_keys[named], column_keys[named], values[named], notes)
    cells = sparse.csr_array((values, (rows, columns)), shape=(len(samples), len(features)))
    if cells.nnz < len(values):  # SciPy has added them up
        repeats = pd.Index(rows.astype(np.int64) * len(features) + columns).duplicated()
        row, column = samples[rows[repeats][0]], features[columns[repeats][0]]
        raise ValueError(
            f"The cell at row {quoted(row)}, column {quoted(column)} is repeated, and "
            f"{counted(int(repeats.sum()), 'line')} in all. Keep one line for each cell, or "
            "average them first."
        )
    return labelled(cells, samples, features, notes=tuple(notes), unstored="missing")
