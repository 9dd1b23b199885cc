"""A Dask array as blocks of whole rows."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from scipy import sparse

from bayesmf._sources.dask.local import LocalExecutor
from bayesmf._sources.dask.tasks import ChunkReader
from bayesmf._sources.memory import Table, check_layout, float_type
from bayesmf._sources.protocol import Executor
from bayesmf._sources.sides import Sides

_MOST_JOINED_CELLS = 2**25


class DaskMatrix:
    """The Source of a Dask array."""

    row_labels = column_labels = None
    sides = Sides()

    def __init__(self, X: Any, unstored: str, one_block: bool) -> None:
        if np.isnan(X.shape).any():
            X = X.copy().compute_chunk_sizes()
        check_layout(X.shape, X.dtype)
        self.shape: tuple[int, int] = (int(X.shape[0]), int(X.shape[1]))
        self.dtype = np.dtype(float_type(X.dtype))
        self.read = ChunkReader(self.dtype, unstored)
        self.array = X.rechunk(-1) if one_block else _in_whole_rows(X)
        self.is_sparse = not isinstance(da.utils.meta_from_array(X), np.ndarray)
        if self.is_sparse:  # costly to convert, so let a cluster keep the result
            meta = sparse.csr_array((0, 0), dtype=self.dtype)
            self.array = self.array.map_blocks(self.read.values, meta=meta)
        edges = accumulate(map(int, self.array.chunks[0]), initial=0)
        self.runs = [slice(*pair) for pair in pairwise(edges)]

    def with_sides(self, sides: Sides) -> DaskMatrix:
        """Return the matrix with its side data. Each chunk of its array is then a Table."""
        join, meta = dask.delayed(self.read.joined), np.empty((0, 0), self.dtype)
        other = copy(self)
        other.sides = sides
        other.array = da.concatenate(
            [
                da.from_delayed(
                    join(chunk, *sides.rows(run).arrays()),
                    (run.stop - run.start, self.shape[1]),
                    meta=meta,
                )
                for chunk, run in zip(self.chunks(), self.runs, strict=True)
            ]
        )
        return other

    def chunks(self) -> list[Any]:
        """Return a Delayed for each block."""
        return list(self.array.to_delayed().ravel())

    def tables(self) -> Iterator[Table]:
        return (self.read(chunk.compute()) for chunk in self.chunks())

    def executor(self, threads: int, n_jobs: int | None) -> Executor:
        get = get_scheduler(collections=[self.array])
        client: Any = getattr(get, "__self__", None)
        if not hasattr(client, "scatter"):
            return LocalExecutor(self, self.array, self.read, get, threads)
        from bayesmf._sources.dask.cluster import ClusterExecutor

        # A worker runs as many tasks at once as it has threads.
        threads = 1 if n_jobs is None else threads
        return ClusterExecutor(self, self.chunks(), self.read, client, threads)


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
