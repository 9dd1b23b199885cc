"""A Dask array as blocks of whole rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy import sparse

from bayesmf._input import Table, as_table, check_layout, float_type

_MOST_JOINED_CELLS = 2**25


@dataclass(frozen=True)
class ChunkReader:
    """Makes a Table of a chunk, wherever that is."""

    dtype: np.dtype[Any]
    unstored: str

    def __call__(self, chunk: Any) -> Table:
        if hasattr(chunk, "to_scipy_sparse"):  # of the package `sparse`
            chunk = chunk.to_scipy_sparse()
        table = as_table(chunk, self.unstored)
        # An array's chunks need not have the type that it declares.
        return table if table.dtype == self.dtype else self(table.values.astype(self.dtype))

    def values(self, chunk: Any) -> Any:
        return self(chunk).values

    def implicit_zeros(self, chunk: Any) -> bool:
        return self(chunk).implicit_zeros


class DaskMatrix:
    """Has what a Table has for going through its rows."""

    row_labels = column_labels = None

    def __init__(self, X: Any, unstored: str, one_block: bool) -> None:
        if np.isnan(X.shape).any():
            X = X.copy().compute_chunk_sizes()
        check_layout(X.shape, X.dtype)
        self.shape: tuple[int, int] = (int(X.shape[0]), int(X.shape[1]))
        self.dtype = np.dtype(float_type(X.dtype))
        self.read = ChunkReader(self.dtype, unstored)
        self.array = X.rechunk(-1) if one_block else _in_whole_rows(X)
        meta = da.utils.meta_from_array(X)
        if not isinstance(meta, np.ndarray):  # costly to convert, so let a cluster keep the result
            meta = sparse.csr_array((0, 0), dtype=self.dtype)
            self.array = self.array.map_blocks(self.read.values, meta=meta)
        edges = accumulate(map(int, self.array.chunks[0]), initial=0)
        self.runs = [slice(*pair) for pair in pairwise(edges)]

    def chunks(self) -> list[Any]:
        """Return a Delayed for each block."""
        return list(self.array.to_delayed().ravel())

    def tables(self) -> Iterator[Table]:
        """Bring the blocks to this process, one at a time."""
        return (self.read(chunk.compute()) for chunk in self.chunks())

    def map(self, function: Callable[[Table, slice], Any]) -> list[Any]:
        """Return function(table, run) for each block, computed where the block is."""
        shared = dask.delayed([function], traverse=False)[0]  # sent once, as data
        pairs = zip(self.chunks(), self.runs, strict=True)
        return list(dask.compute(*(shared(dask.delayed(self.read)(c), run) for c, run in pairs)))


def _in_whole_rows(X: Any) -> Any:
    """Join the chunks that lie side by side, and leave out those that have no rows."""
    if 0 in X.chunks[0]:
        X = X.blocks[np.flatnonzero(X.chunks[0]).tolist()]
    if X.numblocks[1] == 1:
        return X
    lengths = X.chunks[0]
    if isinstance(da.utils.meta_from_array(X), np.ndarray):
        most = max(1, _MOST_JOINED_CELLS // X.shape[1])
        lengths = tuple(min(most, n - first) for n in lengths for first in range(0, n, most))
    return X.rechunk((lengths, -1))
