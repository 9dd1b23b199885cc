"""Side data: the cells' deviations and censoring marks, and the rows' covariates."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayesmf._sources.frames import named
from bayesmf._sources.labels import is_counter, is_frame, places_in, plain


@dataclass(frozen=True)
class Sides:
    """Each has a row for each row of the matrix, or is None. They are read a block at a time."""

    std: Any = None
    censored: Any = None
    covariates: np.ndarray | None = None

    def __bool__(self) -> bool:
        return self.of_cells or self.covariates is not None

    @property
    def of_cells(self) -> bool:
        return self.std is not None or self.censored is not None

    def arrays(self) -> tuple[Any, Any, Any]:
        return self.std, self.censored, self.covariates

    def rows(self, chosen: slice) -> Sides:
        return Sides(*(None if array is None else array[chosen] for array in self.arrays()))


def at_cells(side: Any, values: Any) -> np.ndarray:
    """A side array's numbers at the cells that `values` stores, in their type and order."""
    if sparse.issparse(values):
        if values.nnz == 0:
            return values.data
        stored = values.tocoo()
        side = (side if sparse.issparse(side) else np.asarray(side))[stored.row, stored.col]
    side = side.toarray() if sparse.issparse(side) else side
    side = np.require(np.asarray(side), values.dtype, ["C_CONTIGUOUS", "ALIGNED"])
    return side.ravel() if sparse.issparse(values) else side


def is_series(given: object) -> bool:
    return "pandas" in sys.modules and isinstance(given, sys.modules["pandas"].Series)


def aligned(given: Any, name: str, shape: tuple[int, int], rows: Any, columns: Any) -> Any:
    """`given` for each cell of a matrix with these labels: matched to them, and broadcast."""
    if is_series(given):
        # A vector's labels say whether it has a value for each row or for each column. Without
        # labels it has one for each column, as in NumPy.
        of_rows = rows is not None and len(given) > 1 and rows.isin(given.index).all()
        of_columns = columns is not None and columns.isin(given.index).all()
        given = given.to_frame() if of_rows and not of_columns else given.to_frame().T
    parts = named(given)
    values = _numbers(parts.values, name)
    own = parts.column_labels
    if own is not None and values.shape == (1, 1) and shape[1] > 1 and not is_counter(own):
        raise ValueError(
            f"{name} has a value for {plain(own[0])!r} alone, but X has {shape[1]} columns. Use "
            "the column names of X, or give a plain number for all columns."
        )
    if parts.row_labels is not None:
        values = values[places_in(parts.row_labels, rows, 0, name)]
    if parts.column_labels is not None:
        values = values[:, places_in(parts.column_labels, columns, 1, name)]
    if tuple(values.shape) == shape:
        return values
    try:
        return np.broadcast_to(values.toarray() if sparse.issparse(values) else values, shape)
    except ValueError:
        raise ValueError(
            f"{name} has shape {tuple(values.shape)}, but X has {shape}. Give it X's shape, one "
            f"value for each column, or one for each row with the shape ({shape[0]}, 1)."
        ) from None


def _numbers(values: Any, name: str) -> Any:
    """Convert to numbers, without loading an array that is on disk or lazy."""
    if is_frame(values):
        kinds = {dtype.kind for dtype in values.dtypes}
    else:
        values = values if hasattr(values, "dtype") and np.ndim(values) else np.asarray(values)
        kinds = {values.dtype.kind}
    if "b" in kinds:
        raise ValueError(
            f"{name} holds booleans, which give no side. Give -1 where the true value is below X, "
            "1 where it is above, and 0 where X is exact."
            if name == "censored"
            else f"{name} holds booleans, but must hold numbers."
        )
    try:
        if is_frame(values):
            return values.to_numpy(np.float64, na_value=np.nan)
        if np.ma.isMaskedArray(values):
            return np.ma.filled(values.astype(np.float64), np.nan)
        if not kinds <= set("iuf"):
            return np.asarray(values).astype(
                np.float64, casting="safe" if "c" in kinds else "unsafe"
            )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers ({error}).") from None
    return sparse.csr_array(values) if sparse.issparse(values) else values
