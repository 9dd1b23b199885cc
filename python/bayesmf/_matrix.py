"""The three places where a matrix can be: in memory, on disk, or in a Dask array."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, TypeAlias

from bayesmf._input import Table, as_table
from bayesmf._stored import StoredMatrix, is_stored

if TYPE_CHECKING:
    from bayesmf._dask.matrix import DaskMatrix

# Each has `shape`, `dtype`, labels, the `runs` of rows that are its blocks, and their `tables()`.
Matrix: TypeAlias = "Table | StoredMatrix | DaskMatrix"


def is_lazy(X: object) -> bool:
    return "dask.array" in sys.modules and isinstance(X, sys.modules["dask.array"].Array)


def as_matrix(X: Any, unstored: str, one_block: bool = False) -> Matrix:
    """Validate X, without reading more than a block of what is not in memory."""
    if is_lazy(X):
        from bayesmf._dask.matrix import DaskMatrix

        return DaskMatrix(X, unstored, one_block)
    if getattr(X, "isbacked", None) is True:
        X = X.X
    if not is_stored(X):
        return as_table(X, unstored)
    stored = StoredMatrix(X, unstored)
    return stored.rows(slice(None)) if one_block or len(stored.runs) == 1 else stored
