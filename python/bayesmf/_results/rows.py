"""A fitted model's results for rows. Rows are independent, so blocks can be computed anywhere."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmf._native import core, thread_count
from bayesmf._native.records import Factor, rows_of
from bayesmf._results.factors import score_deviations, score_means
from bayesmf._sources.memory import Table, in_block, row_runs
from bayesmf._sources.protocol import Source, is_lazy

DIAGNOSTICS = ("score_distance", "residual_distance", "n_observed", "n_outliers", "p_value")


@dataclass(frozen=True)
class Query:
    """Asks for `count` arrays of `width` columns, with a row for each row of a matrix.

    `answer(query, scores, cells)` gives at least that many. It gets the cells if `needs_cells`.
    """

    model: dict[str, Any]
    n_jobs: int | None
    answer: Callable[..., Any]
    count: int
    width: int
    needs_cells: bool = False
    transformer: Any = None  # the core's, which is quicker for a few rows

    @property
    def threads(self) -> int:
        return thread_count(self.n_jobs)

    def scores_of(self, table: Table) -> tuple[Factor, int]:
        """Return the rows' scores, and how many rows are wholly missing."""
        if self.transformer is not None:
            return self.transformer(table.for_core(), self.threads)
        return core.transform(self.model, table.for_core(), self.threads)

    def summary_of(self, table: Table, first_row: int) -> Any:
        """For a query of `summaries`, whose answer takes the cells alone."""
        with in_block(first_row):
            return self.answer(self, table)

    def fill(self, results: Sequence[np.ndarray], scores: Factor, table: Table | None) -> None:
        one_image = self.model.get("likelihood.outlier_grid.whole_matrix")
        for run in [slice(None)] if one_image else row_runs(results[0].shape):
            cells = table.rows(run) if table and self.needs_cells else None
            parts = self.answer(self, rows_of(scores, run), cells)
            for result, part in zip(results, parts, strict=False):
                result[run] = part


def scores_and_deviations(query: Query, scores: Factor, _: None) -> Sequence[np.ndarray]:
    means = score_means(query.model, scores)
    if query.count == 1:
        return [means]
    return means, score_deviations(query.model, scores)


def low_rank(query: Query, scores: Factor, _: None) -> Sequence[np.ndarray]:
    return core.predict(query.model, scores, query.count == 2, query.threads)


def interval(
    query: Query, scores: Factor, rows: Table | None, level: float
) -> Sequence[np.ndarray]:
    return core.predict_interval(
        query.model, scores, rows and rows.for_core(), level, query.threads
    )


def filled(query: Query, scores: Factor, rows: Table) -> Sequence[np.ndarray]:
    return [core.impute(query.model, scores, rows.for_core(), query.threads)]


def outlier_probability(query: Query, scores: Factor, rows: Table) -> Sequence[np.ndarray]:
    return [core.outlier_probability(query.model, scores, rows.for_core(), query.threads)]


def standardized_residuals(query: Query, scores: Factor, rows: Table) -> Sequence[np.ndarray]:
    return [core.standardized_residuals(query.model, scores, rows.for_core(), query.threads)]


def bound(query: Query, rows: Table) -> tuple[float, int]:
    """Return the rows' lower bound, and how many of their cells are observed."""
    return core.row_bound(query.model, rows.for_core(), query.threads)


def densities(query: Query, rows: Table) -> np.ndarray:
    return core.score_samples(query.model, rows.for_core(), query.threads)


def diagnostics(query: Query, rows: Table, scores: Factor | None = None) -> np.ndarray:
    """Return a column for each of DIAGNOSTICS."""
    scores = scores or query.scores_of(rows)[0]
    return np.hstack(core.sample_diagnostics(query.model, scores, rows.for_core(), query.threads))


def answers_for_matrix(query: Query, matrix: Source) -> tuple[list[Any], int]:
    """Return the answers, and how many rows are known to be wholly missing."""
    if is_lazy(getattr(matrix, "array", None)):
        from bayesmf._sources.dask import lazy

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
        from bayesmf._sources.dask import lazy

        return lazy.answers_for_scores(query, scores, dtype)
    results = [np.empty((len(scores["mean"]), query.width), dtype) for _ in range(query.count)]
    query.fill(results, scores, None)
    return results


def summaries(query: Query, matrix: Source) -> list[Any]:
    """Return the answer for each block. These are small, and so are never lazy."""
    if is_lazy(getattr(matrix, "array", None)):
        from bayesmf._sources.dask import lazy

        return lazy.summaries(query, matrix)
    return list(map(query.summary_of, matrix.tables(), (run.start for run in matrix.runs)))
