"""The three places where a matrix can be: in memory, on disk, or in a Dask array."""

from __future__ import annotations

from typing import Any

from bayesmf._sources.disk import StoredMatrix, is_stored
from bayesmf._sources.memory import as_table
from bayesmf._sources.protocol import Source, is_lazy


def as_matrix(X: Any, unstored: str, one_block: bool = False) -> Source:
    """Validate X, without reading more than a block of what is not in memory."""
    if is_lazy(X):
        from bayesmf._sources.dask.matrix import DaskMatrix

        return DaskMatrix(X, unstored, one_block)
    if getattr(X, "isbacked", None) is True:
        X = X.X
    if not is_stored(X):
        return as_table(X, unstored)
    stored = StoredMatrix(X, unstored)
    return stored.rows(slice(None)) if one_block or len(stored.runs) == 1 else stored
