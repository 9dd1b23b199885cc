"""Queries of a whole matrix. Each row is on its own, so any block can be done anywhere."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from bayesmf._native import core
from bayesmf._native.records import Factor
from bayesmf._results.queries import Query
from bayesmf._sources.memory import Table, in_block
from bayesmf._sources.protocol import Source, is_lazy


def answers_for_matrix(query: Query, matrix: Source) -> tuple[list[Any], int]:
    """Return the answers, and how many rows are known to be wholly missing."""
    if is_lazy(getattr(matrix, "array", None)):
        from bayesmf._results import lazy

        return lazy.answers_for_matrix(query, matrix), 0
    results = [np.empty((matrix.shape[0], query.width), matrix.dtype) for _ in range(query.count)]
    empty_rows = 0
    for run, table in zip(matrix.runs, matrix.tables(), strict=True):
        with in_block(run.start):
            scores, empty = query.scores_of(table)
        query.fill([result[run] for result in results], scores, table)
        empty_rows += empty
    return results, empty_rows


def answers_for_scores(query: Query, scores: Factor, dtype: str) -> list[Any]:
    if is_lazy(scores["mean"]):
        from bayesmf._results import lazy

        return lazy.answers_for_scores(query, scores, dtype)
    results = [np.empty((len(scores["mean"]), query.width), dtype) for _ in range(query.count)]
    query.fill(results, scores, None)
    return results


def total_bound(model: dict[str, Any], n_jobs: int | None, matrix: Source) -> tuple[float, int]:
    """Return the rows' lower bound, and how many of their cells are observed."""
    parts = matrix.map(partial(_bound, model), n_jobs)
    return sum(bound for bound, _ in parts), sum(observed for _, observed in parts)


def _bound(model: dict[str, Any], table: Table, run: slice, threads: int) -> tuple[float, int]:
    with in_block(run.start):
        return core.row_bound(model, table.for_core(), threads)
