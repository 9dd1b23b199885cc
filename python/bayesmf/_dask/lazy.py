"""Results that have a row for each sample, as Dask arrays."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from operator import getitem
from typing import Any

import dask
import dask.array as da
import numpy as np

from bayesmf._dask.matrix import ChunkReader, DaskMatrix
from bayesmf._executor import Record
from bayesmf._factor import Factor, factor_of, is_shared, rows_of
from bayesmf._input import Table, in_block
from bayesmf._rowwise import Query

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
    for part in ["mean"] if shared else ["mean", "covariance"]:
        name, key = _name(part), f"factor.{part}"
        graph = {
            (name, b, 0): record[key] if isinstance(record, dict) else (getitem, record, key)
            for b, record in enumerate(records)
        }
        scores[part] = da.Array(graph, name, (lengths, scores[part].shape[1:]), meta=_NO_CELLS)
    return scores


class _Answers:
    """A query's results for one block, side by side. It is sent once to each worker."""

    def __init__(self, query: Query, dtype: Any) -> None:
        self.query, self.dtype = query, np.dtype(dtype)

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


def _of_scores(answers: _Answers, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    form = answers.query.model["components.form"]
    return answers({"mean": mean, "covariance": covariance, "form": form}, None)


def answers_for_matrix(query: Query, matrix: DaskMatrix) -> list[Any]:
    first_rows = da.from_array(np.array([[run.start] for run in matrix.runs]), chunks=1)
    return _Answers(query, matrix.dtype).over(_of_chunk, matrix.array, first_rows, matrix.read)


def answers_for_scores(query: Query, scores: Factor, dtype: str) -> list[Any]:
    return _Answers(query, dtype).over(_of_scores, scores["mean"], scores["covariance"])


def computed(scores: Factor) -> Factor:
    """Bring a fit's scores to this process."""
    try:
        mean, covariance = dask.compute(scores["mean"], scores["covariance"])
    except Exception as error:  # what Dask raises depends on what has gone, and on its release
        raise RuntimeError(
            "The training scores were on the cluster, and a worker or the client has gone. Save "
            "the model before closing the client. It can still score any rows, with transform(X)."
        ) from error
    return {**scores, "mean": mean, "covariance": covariance}
