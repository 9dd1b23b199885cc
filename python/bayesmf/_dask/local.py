"""Passes on Dask's threaded, multiprocessing and synchronous schedulers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from operator import itemgetter
from typing import Any

import dask
import numpy as np

from bayesmf._dask.lazy import lazy_scores, outline
from bayesmf._dask.matrix import DaskMatrix
from bayesmf._dask.tasks import Order, add_statistics, groups, run_chunk
from bayesmf._executor import Record
from bayesmf._factor import Factor


class LocalExecutor:
    """Each pass computes the chunks anew, as the matrix may not fit. Rows are lists of records."""

    def __init__(self, matrix: DaskMatrix, get: Callable[..., Any], threads: int) -> None:
        self._read, self._get, self._threads = matrix.read, get, threads
        (array,) = dask.optimize(matrix.array)
        self._graph = dict(array.__dask_graph__())
        self._keys = [key for (key,) in array.__dask_keys__()]
        self.shape, self.runs = matrix.shape, matrix.runs
        self.single_precision = matrix.dtype == np.float32
        self.implicit_zeros = matrix.read.implicit_zeros(get(self._graph, self._keys[0]))

    def run(self, message: Record, rows: Any, stand_in: Any) -> tuple[Record, Any]:
        order, graph = Order(message, self._read, self._threads), dict(self._graph)

        def task(function: Callable[..., Any], argument: Any) -> tuple[str, int]:
            key = "bayesmf-pass", len(graph)
            graph[key] = function, argument
            return key

        sums, new_rows = [], []
        for b, (run, key) in enumerate(zip(self.runs, self._keys, strict=True)):
            given = {"rows": rows and rows[b], "stand_in": stand_in and stand_in[b]}
            outcome = task(partial(run_chunk, order, first_row=run.start, **given), key)
            sums.append(task(itemgetter(0), outcome))
            new_rows.append(task(itemgetter(1), outcome))
        while len(sums) > 1:
            sums = [task(add_statistics, group) for group in groups(sums)]
        statistics, *records = self._get(graph, [*sums, *new_rows])
        return statistics, None if records[0] is None else records

    def records(self, rows: list[Record]) -> list[Record]:
        return rows

    def rows_from(self, records: Iterable[Record]) -> list[Record]:
        return list(records)

    def scores(self, rows: list[Record]) -> Factor:
        return lazy_scores(rows, [outline(record) for record in rows], self.runs)
