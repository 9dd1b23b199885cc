"""Passes on Dask's threaded, multiprocessing and synchronous schedulers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import dask
import numpy as np

from bayesmf._native.records import Factor, Record
from bayesmf._sources.dask.lazy import lazy_scores, outline
from bayesmf._sources.dask.tasks import ChunkReader, PassMessage, pass_graph
from bayesmf._sources.protocol import Source


class LocalExecutor:
    """Each pass computes the chunks anew, as the matrix may not fit. Rows are lists of records."""

    def __init__(
        self, matrix: Source, array: Any, read: ChunkReader, get: Callable[..., Any], threads: int
    ) -> None:
        self._read, self._get, self._threads = read, get, max(1, threads // len(matrix.runs))
        (array,) = dask.optimize(array)
        self._graph = dict(array.__dask_graph__())
        self._keys = [key for (key,) in array.__dask_keys__()]
        self.shape, self.runs = matrix.shape, matrix.runs
        self.single_precision = matrix.dtype == np.float32
        self.implicit_zeros = read.implicit_zeros(get(self._graph, self._keys[0]))

    def run(self, message: Record, rows: Any, surrogate: Any) -> tuple[Record, Any]:
        given = (held or [None] * len(self.runs) for held in (rows, surrogate))
        blocks = zip(self._keys, (run.start for run in self.runs), *given, strict=True)
        graph, total, new_rows = pass_graph(
            "", PassMessage(message, self._read, self._threads), blocks
        )
        statistics, *records = self._get({**self._graph, **graph}, [total, *new_rows])
        return statistics, None if records[0] is None else records

    def records(self, rows: list[Record]) -> list[Record]:
        return rows

    def rows_from(self, records: Iterable[Record]) -> list[Record]:
        return list(records)

    def scores(self, rows: list[Record]) -> Factor:
        return lazy_scores(rows, [outline(record) for record in rows], self.runs)
