"""Results that have a row for each sample, as Dask arrays."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np

from bayesmf._native.records import Factor
from bayesmf._results.queries import Query
from bayesmf._sources.dask.scores import NO_CELLS, unique_name
from bayesmf._sources.dask.tasks import ChunkReader, task_threads
from bayesmf._sources.memory import Table, in_block


class _Answers:
    """A query's results for one block, side by side. It is sent once to each worker."""

    def __init__(self, query: Query, dtype: Any, blocks: int) -> None:
        self._query, self._blocks, self.dtype = query, blocks, np.dtype(dtype)

    @property
    def query(self) -> Query:
        """The query with the threads of the process that computes the block."""
        return replace(self._query, n_jobs=task_threads(self._query.n_jobs, self._blocks))

    def __call__(self, scores: Factor, table: Table | None) -> np.ndarray:
        query = self.query
        joined = np.empty((len(scores["mean"]), query.count * query.width), self.dtype)
        query.fill(np.hsplit(joined, query.count), scores, table)
        return joined

    def over(self, function: Any, rows: Any, *arguments: Any) -> list[Any]:
        """Map function(self, block of rows, *arguments), and part the results."""
        count, width = self.query.count, self.query.width
        joined = da.map_blocks(
            function,
            dask.delayed(self, name=unique_name("model"), traverse=False),
            rows,
            *arguments,
            name=unique_name("answers"),
            chunks=(rows.chunks[0], (count * width,)),
            meta=NO_CELLS.astype(self.dtype),
        )
        return [joined[:, place * width : (place + 1) * width] for place in range(count)]


def _of_chunk(answers: _Answers, chunk: Any, first_row: np.ndarray, read: ChunkReader) -> Any:
    with in_block(first_row.item()):
        table = read(chunk)
        return answers(answers.query.scores_of(table)[0], table)


def _of_scores(answers: _Answers, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    form = answers.query.model["components.form"]
    return answers({"mean": mean, "covariance": covariance, "form": form}, None)


def answers_for_matrix(query: Query, matrix: Any) -> list[Any]:
    first_rows = da.from_array(np.array([[run.start] for run in matrix.runs]), chunks=1)
    answers = _Answers(query, matrix.dtype, len(matrix.runs))
    return answers.over(_of_chunk, matrix.array, first_rows, matrix.read)


def answers_for_scores(query: Query, scores: Factor, dtype: str) -> list[Any]:
    answers = _Answers(query, dtype, scores["mean"].numblocks[0])
    return answers.over(_of_scores, scores["mean"], scores["covariance"])
