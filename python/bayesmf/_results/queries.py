"""What a fitted model says of one block of rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmf._native import core, thread_count
from bayesmf._native.records import Factor, rows_of
from bayesmf._results.factors import deviations
from bayesmf._sources.memory import Table, row_runs


@dataclass(frozen=True)
class Query:
    """Asks for `count` arrays of `width` columns, with a row for each row of a matrix.

    `answer(query, scores, cells)` gives at least that many. It gets the cells if `needs_cells`.
    """

    model: dict[str, Any]
    n_jobs: int | None
    answer: Callable[..., Sequence[np.ndarray]]
    count: int
    width: int
    needs_cells: bool = False

    @property
    def threads(self) -> int:
        return thread_count(self.n_jobs)

    def scores_of(self, table: Table) -> tuple[Factor, int]:
        """Return the rows' scores, and how many rows are wholly missing."""
        return core.transform(self.model, table.for_core(), self.threads)

    def fill(self, results: Sequence[np.ndarray], scores: Factor, table: Table | None) -> None:
        one_image = self.model.get("frozen.outlier_grid.whole_matrix")
        for run in [slice(None)] if one_image else row_runs(results[0].shape):
            cells = table.rows(run) if table and self.needs_cells else None
            parts = self.answer(self, rows_of(scores, run), cells)
            for result, part in zip(results, parts, strict=False):
                result[run] = part


def scores_and_deviations(query: Query, scores: Factor, _: None) -> Sequence[np.ndarray]:
    means = scores["mean"][:, : query.width]
    if query.count == 1:
        return [means]
    return means, deviations(scores, query.width, query.model["variance_scale"])


def low_rank(query: Query, scores: Factor, _: None) -> Sequence[np.ndarray]:
    return core.predict(query.model, scores, query.count == 2, query.threads)


def interval(query: Query, scores: Factor, _: None, level: float) -> Sequence[np.ndarray]:
    return core.predict_interval(query.model, scores, level, query.threads)


def filled(query: Query, scores: Factor, rows: Table) -> Sequence[np.ndarray]:
    cells = rows.dense()
    return [np.where(np.isnan(cells), low_rank(query, scores, None)[0], cells)]


def outlier_probability(query: Query, scores: Factor, rows: Table) -> Sequence[np.ndarray]:
    return [core.outlier_probability(query.model, scores, rows.for_core(), query.threads)]


def row_offsets(query: Query, scores: Factor, _: None) -> Sequence[np.ndarray]:
    return [scores["mean"][:, int(query.model["n_components"]) + 1, None]]


def stored_outlier_probability(query: Query, rows: Table) -> np.ndarray:
    """Return the probabilities of the cells that are stored and not NaN, in row-major order."""
    scores = query.scores_of(rows)[0]
    found = core.stored_outlier_probability(query.model, scores, rows.for_core(), query.threads)
    return found[0].astype(rows.dtype)
