"""Long tables, which list one cell on each line."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ._matrix import Matrix, labelled
from ._wording import counted, quoted


def _numbered(blocks: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Each line's position along an axis, and the labels in order of first appearance."""
    # A hash table that starts small stays in the cache.
    parts = [pd.factorize(keys, size_hint=1, use_na_sentinel=False) for keys in blocks]
    places, found = pd.factorize(np.concatenate([np.asarray(keys) for _, keys in parts]))
    texts = [str(key).strip() for key in pd.Index(found)] + [""] * int(-1 in places)  # for None
    merged, labels = pd.factorize(np.array(texts, dtype=object))
    ends = np.cumsum([len(keys) for _, keys in parts])
    maps = np.split(merged.astype(np.int32)[places], ends[:-1])
    return np.concatenate([m[codes] for m, (codes, _) in zip(maps, parts, strict=True)]), labels


def from_cells(
    row_keys: Sequence[Any],
    column_keys: Sequence[Any],
    values: np.ndarray,
    notes: Sequence[str],
    sides: np.ndarray | None = None,
) -> Matrix:
    """The sparse matrix whose other cells are missing. The keys come in blocks."""
    (rows, samples), (columns, features) = _numbered(row_keys), _numbered(column_keys)
    if "" in samples or "" in features:
        named = (samples != "")[rows] & (features != "")[columns]
        if len(lost := values[~named & ~np.isnan(values)]):
            raise ValueError(
                f"A ROW or COLUMN label is empty for {counted(len(lost), 'value')}, first "
                f"{lost[0]:g}. Fill it in, or delete the line."
            )
        keys = [samples[rows[named]]], [features[columns[named]]]
        return from_cells(*keys, values[named], notes, None if sides is None else sides[named])
    cells = sparse.csr_array((values, (rows, columns)), shape=(len(samples), len(features)))
    if cells.nnz < len(values):  # SciPy has added them up
        repeats = pd.Index(rows.astype(np.int64) * len(features) + columns).duplicated()
        row, column = samples[rows[repeats][0]], features[columns[repeats][0]]
        raise ValueError(
            f"The cell at row {quoted(row)}, column {quoted(column)} is repeated, and "
            f"{counted(int(repeats.sum()), 'line')} in all. Keep one line for each cell, or "
            "average them first."
        )
    censored = None if sides is None else sparse.csr_array((sides, (rows, columns)), cells.shape)
    return labelled(
        cells, samples, features, notes=tuple(notes), unstored="missing", censored=censored
    )
