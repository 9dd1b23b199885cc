"""From whatever a user passes to a matrix that the core can read."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from bayesmf._sources.labels import is_frame
from bayesmf._sources.serial import SerialExecutor
from bayesmf._sources.sides import Sides, at_cells

if TYPE_CHECKING:
    import pandas as pd

_CELLS_AT_ONCE = 2**23


@dataclass(frozen=True)
class Table:
    """Contiguous floats with NaN where missing, or canonical CSR, and their labels: a Source."""

    values: Any
    unstored_missing: bool = False
    row_labels: pd.Index | None = None
    column_labels: pd.Index | None = None
    sides: Sides = field(default_factory=Sides)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.values)

    @property
    def implicit_zeros(self) -> bool:
        return self.is_sparse and not self.unstored_missing

    @property
    def runs(self) -> list[slice]:
        return [slice(0, self.shape[0])]

    def tables(self) -> Iterator[Table]:
        yield self

    def executor(self, threads: int, n_jobs: int | None) -> SerialExecutor:
        return SerialExecutor(self, self.implicit_zeros, threads, list)

    def with_sides(self, sides: Sides) -> Table:
        # An unstored zero has a deviation like any other cell.
        values = self.dense() if sides.of_cells and self.implicit_zeros else self.values
        return replace(self, values=values, sides=sides)

    def for_core(self) -> Any:
        values = self._laid_out(self.values.data if self.is_sparse else self.values)
        if not self.sides:
            return values
        std, censored = (
            None if side is None else self._laid_out(at_cells(side, self.values))
            for side in (self.sides.std, self.sides.censored)
        )
        covariates = self.sides.covariates
        return {"values": values, "std": std, "censored": censored, "covariates": covariates}

    def _laid_out(self, numbers: np.ndarray) -> Any:
        """Numbers for the stored cells, as the core takes a matrix."""
        if not self.is_sparse:
            return numbers
        return (
            _contiguous(numbers, self.dtype),
            _contiguous(self.values.indices, np.int32),
            _contiguous(self.values.indptr, np.int64),
            self.shape[1],
            self.unstored_missing,
        )

    def rows(self, chosen: slice) -> Table:
        return Table(self.values[chosen], self.unstored_missing, sides=self.sides.rows(chosen))

    def dense(self) -> np.ndarray:
        """Return a new array of all cells, with NaN for the missing ones."""
        if not sparse.issparse(self.values):
            return np.array(self.values)
        cells = np.full(self.shape, np.nan if self.unstored_missing else 0, self.dtype)
        stored = self.values.tocoo()
        cells[stored.row, stored.col] = stored.data
        return cells


def row_runs(shape: tuple[int, ...]) -> Iterator[slice]:
    """Cut the rows into runs whose dense temporaries stay small."""
    step = max(1, _CELLS_AT_ONCE // max(shape[1], 1))
    return (slice(first, first + step) for first in range(0, shape[0], step))


@contextmanager
def in_block(first_row: int) -> Iterator[None]:
    """Add a block's position to errors, since the core counts rows from the block's top."""
    try:
        yield
    except ValueError as error:
        if first_row == 0:
            raise
        raise ValueError(f"In the block whose row 0 is row {first_row} of X: {error}") from None


def as_table(X: Any, unstored: str = "zero") -> Table:
    """Validate X. Its own arrays are shared where they can be, and never changed."""
    if sparse.issparse(X):
        return Table(_as_csr(X), unstored == "missing")
    if not is_frame(X):
        return Table(_as_array(X))
    if all(hasattr(dtype, "fill_value") for dtype in X.dtypes) and X.shape[1]:
        if all(dtype.fill_value == 0 for dtype in X.dtypes):
            return Table(_as_csr(X.sparse.to_coo()), unstored == "missing", X.index, X.columns)
        X = X.sparse.to_dense()
    return Table(_as_array(_frame_values(X)), False, X.index, X.columns)


def check_layout(shape: tuple[int, ...], dtype: Any) -> None:
    """Check what can be known of a matrix without reading it."""
    if len(shape) != 2 or 0 in shape:
        raise ValueError(
            f"X has shape {shape}, but must have two dimensions, samples x features, with at "
            "least one of each."
        )
    if dtype.kind not in "biufO":
        raise ValueError(f"X holds {dtype}, but must hold real numbers.")


def float_type(dtype: Any) -> type[np.floating[Any]]:
    """Return the type in which cells of this dtype are fitted."""
    dtype = getattr(dtype, "subtype", dtype)  # of a sparse column
    single = getattr(dtype, "kind", None) == "f" and dtype.itemsize == 4
    return np.float32 if single else np.float64


def _contiguous(array: np.ndarray, dtype: Any) -> np.ndarray:
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def _frame_values(frame: pd.DataFrame) -> np.ndarray:
    dtypes = set(frame.dtypes)
    if all(dtype.kind in "biuf" for dtype in dtypes):
        single = all(float_type(dtype) is np.float32 for dtype in dtypes)
        if all(isinstance(dtype, np.dtype) for dtype in dtypes):
            return frame.to_numpy(np.float32 if single else np.float64)
        return frame.to_numpy(np.float32 if single else np.float64, na_value=np.nan)
    values = np.empty(frame.shape)
    for place, (label, column) in enumerate(frame.items()):
        try:
            values[:, place] = _with_nan(column.to_numpy(object))
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Column {label!r} of X is not numeric ({error}). Drop it, or make it the index."
            ) from None
    return values


def _with_nan(objects: np.ndarray) -> np.ndarray:
    """Turn pandas' missing values into NaN. NumPy already reads None that way."""
    pandas = sys.modules.get("pandas")
    return objects if pandas is None else np.where(pandas.isna(objects), np.nan, objects)


def _as_array(X: Any) -> np.ndarray:
    if isinstance(X, list | tuple) and any(isinstance(row, np.ma.MaskedArray) for row in X):
        X = np.ma.asarray(X)
    mask = np.ma.getmaskarray(X) if isinstance(X, np.ma.MaskedArray) else None
    X = np.asarray(X)
    if mask is not None:
        X = np.where(mask, float_type(X.dtype)(np.nan), X).astype(
            np.result_type(X, float_type(X.dtype))
        )
    if X.dtype == object:
        X = _with_nan(X)
    dtype = float_type(X.dtype)
    ready = X.dtype == dtype and X.ndim == 2 and X.size > 0
    if not ready:
        X = check_array(X, dtype=dtype, order="C", ensure_all_finite=False, input_name="X")
    return _contiguous(X, dtype)


def _as_csr(X: Any) -> Any:
    if X.ndim != 2 or X.shape[1] >= 2**31:
        raise ValueError(f"X must have two dimensions and under 2^31 columns, not {X.shape}.")
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    dtype = float_type(X.dtype)
    # Convert before duplicates are summed, which could overflow a small integer type.
    X = sparse.csr_array(X if X.dtype == dtype else X.copy().astype(dtype))
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
