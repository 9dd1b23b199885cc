"""Running the core's passes on blocks of rows. The other side is cpp/bindings/blocks.cpp."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np

from bayesmf._factor import Factor, factor_of
from bayesmf._input import Table
from bayesmf._matrix import Matrix
from bayesmf._native import core
from bayesmf._spool import Spool
from bayesmf._stored import StoredMatrix

# A struct of the core: a pass's message, its statistics, or the row posteriors of one block.
Record = dict[str, Any]

_LARGEST_COVARIANCES = 2**26  # bytes, of those that a fit to a matrix on disk keeps in memory


class Executor(Protocol):
    """Where the rows are. The core's loop calls `run`, and knows nothing else of them.

    "Rows" are the posteriors of all rows, in any object that is not a number, a string or an
    array. They never change, may serve several passes, and free their memory when dropped. Those
    of one block are a record of "factor.mean", "factor.covariance", "factor.form" and "labels".
    """

    shape: tuple[int, int]
    single_precision: bool
    implicit_zeros: bool  # the matrix is sparse, and what it does not store is zero
    runs: list[slice]  # the blocks

    def run(self, message: Record, rows: Any, stand_in: Any) -> tuple[Record, Any]:
        """Call `core.run_block` on every block, with its part of `rows` and `stand_in`.

        Either may be None. Return the statistics, added in the order of the blocks, and the new
        rows, or None if the pass makes none.
        """

    def records(self, rows: Any) -> Iterable[Record]:
        """Bring each block's part here in turn, for a checkpoint."""

    def rows_from(self, records: Iterable[Record]) -> Any:
        """Undo `records`."""

    def scores(self, rows: Any) -> Factor:
        """Return the final rows as one factor."""


def executor_for(matrix: Matrix, threads: int, n_jobs: int | None) -> Executor:
    """`threads` is for this process. A cluster's tasks heed only an explicit `n_jobs`."""
    if isinstance(matrix, Table | StoredMatrix):
        return SerialExecutor(matrix, threads)
    from bayesmf._dask import dask_executor

    return dask_executor(matrix, threads, n_jobs)


class SerialExecutor:
    """One block after another, each on all threads.

    With a matrix on disk the row posteriors may outgrow memory too, so they go to a Spool.
    """

    def __init__(self, matrix: Table | StoredMatrix, threads: int) -> None:
        self._matrix, self._threads = matrix, threads
        self.shape, self.runs = matrix.shape, matrix.runs
        self.single_precision = matrix.dtype == np.float32
        self.implicit_zeros = matrix.rows(slice(1)).implicit_zeros

    def run(self, message: Record, rows: Any, stand_in: Any) -> tuple[Record, Any]:
        new_rows = self.rows_from([])

        def statistics() -> Iterator[Record]:
            for b, (run, table) in enumerate(zip(self.runs, self._tables(message), strict=False)):
                given = (held and held[b] for held in (rows, stand_in))
                found, new = core.run_block(
                    table.for_core(), run.start, message, *given, self._threads
                )
                if new is not None:
                    new_rows.append(new)
                yield found

        return core.add_statistics(statistics()), new_rows or None

    def records(self, rows: Any) -> Iterator[Record]:
        return (rows[b] for b in range(len(self.runs)))

    def rows_from(self, records: Iterable[Record]) -> Any:
        rows: Any = [] if isinstance(self._matrix, Table) else Spool()
        for record in records:
            rows.append(record)
        return rows

    def scores(self, rows: Any) -> Factor:
        if len(self.runs) == 1:
            return factor_of(rows[0], "factor")
        mean = np.concatenate([record["factor.mean"] for record in self.records(rows)])
        scores = {**factor_of(rows[0], "factor"), "mean": mean}
        if len(scores["covariance"]) == self.runs[0].stop:
            parts = (record["factor.covariance"] for record in self.records(rows))
            scores["covariance"] = _joined(parts, (len(mean), scores["covariance"].shape[1]))
        return scores

    def _tables(self, message: Record) -> Iterator[Table]:
        if message["task"] != "store":
            return self._matrix.tables()
        # Such a pass only counts the rows, so spare the disk.
        return (Table(np.zeros((run.stop - run.start, 1))) for run in self.runs)


def _joined(parts: Iterable[np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    """Concatenate, into a map of a temporary file if the result is large."""
    if 8 * shape[0] * shape[1] <= _LARGEST_COVARIANCES:
        return np.concatenate(list(parts))
    with tempfile.TemporaryFile() as file:
        file.writelines(part.data for part in parts)
        file.flush()
        return np.asarray(np.memmap(file, np.float64, "r", shape=shape))
