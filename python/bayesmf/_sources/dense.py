"""Input for the imputer, whose result is as large as its table: dense, and in memory."""

from dataclasses import replace
from typing import Any

from scipy import sparse

from bayesmf._sources.disk import is_stored
from bayesmf._sources.frames import named
from bayesmf._sources.memory import Table, as_table
from bayesmf._sources.sides import Sides, aligned

_SPARSE = (
    "X is sparse, but the imputer needs a dense table with NaN where missing. If the cells that "
    "are not stored are zeros, pass X.toarray(). If they are missing, use "
    'RobustMF(unstored="missing").impute(X).'
)


def dense_table(X: Any, censored: Any = None) -> Table:
    """Validate X, and match `censored` to it. A long table's unlisted cells become NaN."""
    parts = named(X)
    values = parts.values
    if is_stored(values):
        values = values[:]
    if sparse.issparse(values) and not parts.unstored_missing:
        raise TypeError(_SPARSE)
    table = as_table(values, "missing" if parts.unstored_missing else "zero")
    if table.implicit_zeros:  # a frame of sparse columns
        raise TypeError(_SPARSE.replace("X.toarray()", "X.sparse.to_dense()"))
    where = table.shape, parts.row_labels, parts.column_labels
    return replace(
        table,
        values=table.dense() if table.is_sparse else table.values,
        row_labels=parts.row_labels,
        column_labels=parts.column_labels,
        sides=Sides(
            censored=parts.censored if censored is None else aligned(censored, "censored", *where)
        ),
    )
