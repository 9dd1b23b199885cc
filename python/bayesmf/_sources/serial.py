"""Passes in this process, over a matrix in memory or on disk."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from bayesmf._native import core
from bayesmf._native.records import Factor, Record, factor_of
from bayesmf._sources.protocol import Source

_LARGEST_COVARIANCES = 2**26  # bytes, of those that a fit to a matrix on disk keeps in memory


class SerialExecutor:
    """One block after another, each on all threads.

    `store` makes an empty list of row posteriors. With a matrix on disk they may outgrow memory
    too, so it is then a Spool.
    """

    def __init__(
        self, matrix: Source, implicit_zeros: bool, threads: int, store: Callable[[], Any]
    ) -> None:
        self._matrix, self._threads, self._store = matrix, threads, store
        self.shape, self.runs = matrix.shape, matrix.runs
        self.single_precision = matrix.dtype == np.float32
        self.implicit_zeros = implicit_zeros

    def run(self, message: Record, rows: Any, surrogate: Any) -> tuple[Record, Any]:
        new_rows = self.rows_from([])

        def statistics() -> Iterator[Record]:
            for b, (run, cells) in enumerate(zip(self.runs, self._cells(message), strict=False)):
                given = (held and held[b] for held in (rows, surrogate))
                found, new = core.run_block(cells, run.start, message, *given, self._threads)
                if new is not None:
                    new_rows.append(new)
                yield found

        return core.add_statistics(statistics()), new_rows or None

    def records(self, rows: Any) -> Iterator[Record]:
        return (rows[b] for b in range(len(self.runs)))

    def rows_from(self, records: Iterable[Record]) -> Any:
        rows = self._store()
        for record in records:
            rows.append(record)
        return rows

    def scores(self, rows: Any) -> Factor:
        if len(self.runs) == 1:
            return factor_of(rows[0], "factor")
        scores = factor_of(rows[0], "factor")
        for part in "mean", "noise_scales", "groups":
            scores[part] = np.concatenate([r[f"factor.{part}"] for r in self.records(rows)])
        if len(scores["covariance"]) == self.runs[0].stop:
            parts = (record["factor.covariance"] for record in self.records(rows))
            scores["covariance"] = _joined(parts, (self.shape[0], scores["covariance"].shape[1]))
        return scores

    def _cells(self, message: Record) -> Iterator[Any]:
        if message["reads_cells"]:
            return (table.for_core() for table in self._matrix.tables())
        # Such a pass only counts the rows, so spare the disk.
        return (np.zeros((run.stop - run.start, 1)) for run in self.runs)


def _joined(parts: Iterable[np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    """Concatenate, into a map of a temporary file if the result is large."""
    if 8 * shape[0] * shape[1] <= _LARGEST_COVARIANCES:
        return np.concatenate(list(parts))
    with tempfile.TemporaryFile() as file:
        file.writelines(part.data for part in parts)
        file.flush()
        return np.asarray(np.memmap(file, np.float64, "r", shape=shape))
