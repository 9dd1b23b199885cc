"""What every source of rows offers. The executor's other side is cpp/bindings/blocks.cpp."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol

import numpy as np

from bayesmf._native.records import Factor, Record


class Source(Protocol):
    """A matrix as blocks of whole rows. Each block can be had as a `memory.Table`."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def is_sparse(self) -> bool: ...

    @property
    def row_labels(self) -> Any: ...

    @property
    def column_labels(self) -> Any: ...

    @property
    def runs(self) -> list[slice]:
        """The rows of each block."""

    @property
    def sides(self) -> Any:
        """A `sides.Sides`."""

    def with_sides(self, sides: Any) -> Source:
        """The same matrix, whose blocks have their part of these."""

    def tables(self) -> Iterator[Any]:
        """Bring the blocks to this process, one at a time."""

    def executor(self, threads: int, n_jobs: int | None) -> Executor:
        """`threads` is for this process. A cluster's tasks heed only an explicit `n_jobs`."""


class Executor(Protocol):
    """Where the rows are. The core's loop calls `run`, and knows nothing else of them.

    "Rows" are the posteriors of all rows, in any object that is not a number, a string or an
    array. They never change, may serve several passes, and free their memory when dropped. Those
    of one block are a record of the core's RowState. Each array in it has a row for each row of the
    block, or at most one, which all blocks share, as they do the record's numbers and words.
    """

    shape: tuple[int, int]
    single_precision: bool
    implicit_zeros: bool  # the matrix is sparse, and what it does not store is zero
    runs: list[slice]  # the blocks

    def run(self, message: Record, rows: Any, surrogate: Any) -> tuple[Record, Any]:
        """Call `core.run_block` on every block, with its part of `rows` and `surrogate`.

        The means of `surrogate` are fitted in place of the matrix. Either may be None. Return the
        statistics, added in the order of the blocks, and the new rows, or None if there are none.
        """

    def records(self, rows: Any) -> Iterable[Record]:
        """Bring each block's part here in turn, for a checkpoint."""

    def rows_from(self, records: Iterable[Record]) -> Any:
        """Undo `records`."""

    def scores(self, rows: Any) -> Factor:
        """Return the final rows as one factor."""


@contextmanager
def worker_thread_released(matrix: Source) -> Iterator[bool]:
    """Inside a Dask task, let the worker run other tasks while this one waits for the matrix.

    Otherwise a worker with no other free thread would wait for ever. Yields whether it was needed.
    """
    distributed, released = sys.modules.get("distributed"), False
    if distributed and is_lazy(getattr(matrix, "array", None)):
        # Outside a task, or in one that has released its thread already, this raises.
        with suppress(AttributeError, KeyError, ValueError):
            distributed.secede()
            released = True
    try:
        yield released
    finally:
        if distributed and released:
            distributed.rejoin()


def is_lazy(X: object) -> bool:
    """Whether X is a Dask array, without importing Dask."""
    return "dask.array" in sys.modules and isinstance(X, sys.modules["dask.array"].Array)
