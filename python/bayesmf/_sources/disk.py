"""Matrices that stay on disk, and are read a block of rows at a time."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse

from bayesmf._sources.memory import Table, as_table, check_layout, float_type
from bayesmf._sources.serial import SerialExecutor
from bayesmf._sources.sides import Sides
from bayesmf._sources.spool import Spool

_CELLS_IN_BLOCK = 2**23
# Small blocks waste time on sums for each column, and large ones need memory for their rows'
# posteriors.
_FEWEST_ROWS, _MOST_ROWS = 64, 2**15


class RowReader:
    """The base of our own arrays on disk, which take a slice of rows."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    block_length: int


def is_stored(X: Any) -> bool:
    """Whether X is a memory map, or an array of Zarr, h5py or a backed AnnData."""
    package = type(X).__module__.partition(".")[0]
    if package == "anndata":
        return hasattr(X, "group")
    if package in ("zarr", "h5py"):
        if not hasattr(X, "dtype"):
            raise ValueError(f"X is a group. Pass one of its arrays: {', '.join(map(repr, X))}.")
        return True
    return isinstance(X, np.memmap | RowReader)


def block_length(cells_in_row: float, rows_in_chunk: int = 1) -> int:
    """Return how many rows to read at once."""
    length = int(np.clip(_CELLS_IN_BLOCK / max(cells_in_row, 1), _FEWEST_ROWS, _MOST_ROWS))
    # A chunk is unpacked whole, so do not cut through one unless it is much too tall.
    if rows_in_chunk > 4 * length:
        return length
    return max(rows_in_chunk, length - length % rows_in_chunk)


def _block_length_of(X: Any) -> int:
    if isinstance(X, RowReader):
        return X.block_length
    if hasattr(X, "group"):  # sparse
        return block_length(X.group["data"].shape[0] / X.shape[0])
    return block_length(X.shape[1], (getattr(X, "chunks", None) or (1,))[0])


class StoredMatrix:
    """The Source of an array on disk."""

    row_labels = column_labels = None
    sides = Sides()

    def __init__(self, X: Any, unstored: str) -> None:
        check_layout(X.shape, X.dtype)
        if getattr(X, "format", None) == "csc":
            raise ValueError(
                "X is stored by columns (CSC), so its rows cannot be read in blocks. "
                "Save it as CSR, or load it with X.to_memory()."
            )
        self._source, self._unstored = X, unstored
        self.shape: tuple[int, int] = (int(X.shape[0]), int(X.shape[1]))
        self.dtype = np.dtype(float_type(X.dtype))
        self.is_sparse = sparse.issparse(self.rows(slice(1)).values)
        step, n_rows = _block_length_of(X), self.shape[0]
        self.runs = [slice(first, min(first + step, n_rows)) for first in range(0, n_rows, step)]

    def rows(self, chosen: slice) -> Table:
        return as_table(self._source[chosen], self._unstored).with_sides(self.sides.rows(chosen))

    def with_sides(self, sides: Sides) -> StoredMatrix:
        other = copy(self)
        other.sides = sides
        return other

    def tables(self) -> Iterator[Table]:
        """Yield the blocks. Each is read while the caller works on the one before."""
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self.rows, self.runs[0])
            for run in self.runs[1:]:
                table, coming = coming.result(), reader.submit(self.rows, run)
                yield table
            yield coming.result()

    def executor(self, threads: int, n_jobs: int | None) -> SerialExecutor:
        return SerialExecutor(self, self.rows(slice(1)).implicit_zeros, threads, Spool)
