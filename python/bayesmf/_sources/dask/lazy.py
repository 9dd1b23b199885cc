"""Results that have a row for each sample, as Dask arrays."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from operator import getitem
from typing import Any

import dask
import dask.array as da
import numpy as np

from bayesmf._native.records import ARRAYS, Factor, Record, factor_of, is_shared, rows_of
from bayesmf._sources.dask.tasks import ChunkReader, task_threads
from bayesmf._sources.memory import Table, in_block

_NO_CELLS = np.empty((0, 0))


def _name(prefix: str) -> str:
    return f"bayesmf-{prefix}-{uuid.uuid4().hex}"


def outline(record: Record) -> tuple[int, Factor]:
    """Return how many covariances a block's posteriors have, and those of its first row."""
    factor = factor_of(record, "factor")
    return len(factor["covariance"]), rows_of(factor, slice(1))


def lazy_scores(
    records: Sequence[Any], outlines: Sequence[tuple[int, Factor]], runs: list[slice]
) -> Factor:
    """Join the blocks' posteriors, which may be futures."""
    scores = dict(outlines[0][1])
    shared = is_shared([length for length, _ in outlines], runs)
    lengths = tuple(run.stop - run.start for run in runs)
    for part in ARRAYS:
        if len(scores[part]) == 0 or (part == "covariance" and shared):
            continue
        name, key = _name(part), f"factor.{part}"
        graph = {
            (name, b, 0): record[key] if isinstance(record, dict) else (getitem, record, key)
            for b, record in enumerate(records)
        }
        scores[part] = da.Array(graph, name, (lengths, scores[part].shape[1:]), meta=_NO_CELLS)
    return scores


def computed(scores: Factor) -> Factor:
    """Bring a fit's scores to this process."""
    try:
        arrays = dask.compute(*(scores[part] for part in ARRAYS))
    except Exception as error:  # what Dask raises depends on what has gone, and on its release
        raise RuntimeError(
            "The training scores were on the cluster, and a worker or the client has gone. Save "
            "the model before closing the client. It can still score any rows, with transform(X)."
        ) from error
    return {**scores, **dict(zip(ARRAYS, arrays, strict=True))}


class _Answers:
    """A `rows.Query`'s results for one block, side by side. It is sent once to each worker."""

    def __init__(self, query: Any, dtype: Any, blocks: int) -> None:
        self._query, self._blocks, self.dtype = query, blocks, np.dtype(dtype)

    @property
    def query(self) -> Any:
        """The query with the threads of the process that computes the block."""
        return replace(self._query, n_jobs=task_threads(self._query.n_jobs, self._blocks))

    def __call__(self, scores: Factor, table: Table | None) -> np.ndarray:
        query = self.query
        joined = np.empty((len(scores["mean"]), query.count * query.width), self.dtype)
        query.fill(np.hsplit(joined, query.count), scores, table)
        return joined

    def summary_of(self, table: Table, first_row: int) -> Any:
        return self.query.summary_of(table, first_row)

    def over(self, function: Any, rows: Any, *arguments: Any) -> list[Any]:
        """Map function(self, block of rows, *arguments), and split the results."""
        count, width = self.query.count, self.query.width
        joined = da.map_blocks(
            function,
            dask.delayed(self, name=_name("model"), traverse=False),
            rows,
            *arguments,
            name=_name("answers"),
            chunks=(rows.chunks[0], (count * width,)),
            meta=_NO_CELLS.astype(self.dtype),
        )
        return [joined[:, place * width : (place + 1) * width] for place in range(count)]


def _of_chunk(answers: _Answers, chunk: Any, first_row: np.ndarray, read: ChunkReader) -> Any:
    with in_block(first_row.item()):
        table = read(chunk)
        return answers(answers.query.scores_of(table)[0], table)


def _of_scores(answers: _Answers, *arrays: np.ndarray) -> np.ndarray:
    form = answers.query.model["components.form"]
    return answers({**dict(zip(ARRAYS, arrays, strict=True)), "form": form}, None)


def answers_for_matrix(query: Any, matrix: Any) -> list[Any]:
    first_rows = da.from_array(np.array([[run.start] for run in matrix.runs]), chunks=1)
    answers = _Answers(query, matrix.dtype, len(matrix.runs))
    return answers.over(_of_chunk, matrix.array, first_rows, matrix.read)


def answers_for_scores(query: Any, scores: Factor, dtype: str) -> list[Any]:
    answers = _Answers(query, dtype, scores["mean"].numblocks[0])
    return answers.over(_of_scores, *(scores[part] for part in ARRAYS))


def summaries(query: Any, matrix: Any) -> list[Any]:
    answers = _Answers(query, matrix.dtype, len(matrix.runs))
    shared = dask.delayed(answers, name=_name("model"), traverse=False)
    parts = [
        shared.summary_of(dask.delayed(matrix.read)(chunk), run.start)
        for chunk, run in zip(matrix.chunks(), matrix.runs, strict=True)
    ]
    return list(dask.compute(*parts))
