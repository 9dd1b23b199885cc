"""The three places where a matrix can be: in memory, on disk, or in a Dask array."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from bayesmf._sources.disk import StoredMatrix, is_stored
from bayesmf._sources.memory import as_table
from bayesmf._sources.protocol import Source, is_lazy
from bayesmf._sources.sides import Sides
from bayesmf._sources.views import parts_of


def as_matrix(X: Any, unstored: str, one_block: bool = False) -> Source:
    """Validate X, without reading more than a block of what is not in memory."""
    parts = parts_of(X)
    values, unstored = parts.values, "missing" if parts.unstored_missing else unstored
    source: Any
    if is_lazy(values):
        from bayesmf._sources.dask.matrix import DaskMatrix

        source = DaskMatrix(values, unstored, one_block)
    elif is_stored(values):
        source = StoredMatrix(values, unstored)
        if one_block or len(source.runs) == 1:
            return replace(source.rows(slice(None)), column_labels=parts.column_labels)
    else:
        table = as_table(values, unstored)
        table = replace(table, row_labels=parts.row_labels, column_labels=parts.column_labels)
        return table.with_sides(Sides(censored=parts.censored))
    # Results for rows that are not in memory are arrays, so the rows need no labels.
    source.column_labels = parts.column_labels
    return source
