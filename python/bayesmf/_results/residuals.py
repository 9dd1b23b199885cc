"""Compare a matrix with a fitted model, one block of rows at a time.

Nothing here is as large as the matrix. Of a sparse matrix, only the stored cells are compared, and
the others cost nothing unless the model has an outlier grid.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmf._native import core
from bayesmf._native.records import Factor, rows_of
from bayesmf._results.feature_fit import FeatureFit
from bayesmf._results.rows import Query, diagnostics, filled, low_rank
from bayesmf._sources.memory import Table, in_block
from bayesmf._sources.sides import at_cells
from bayesmf._sources.views import parts_of

_BLOCK_CELLS = 2**20
_MAP_SHAPE = (320, 640)
_N_WORST = 20
_N_SAMPLED = 200_000

CELL = np.dtype(
    [
        ("row", np.int64),
        ("column", np.int64),
        ("observed", np.float64),
        ("fitted", np.float64),
        ("residual", np.float64),  # over its noise scale, so comparable across the matrix
        ("scaled", np.float64),  # the residual over the cell's std, if there is one
        ("probability", np.float64),
        ("z", np.float64),  # the standardized residual
    ]
)


@dataclass
class ScoredRows:
    """Consecutive rows, with their scores and each observed cell's residual."""

    query: Query
    rows: slice
    scores: Factor
    cells: np.ndarray  # of CELL, for the observed cells in row order
    table: Table
    own_scores: Factor  # as new rows, which `scores` need not be
    empty_rows: int

    @property
    def zeros(self) -> Any:
        """The sparse rows, if what they do not store is zero."""
        return self.table.values if self.table.implicit_zeros else None

    def diagnostics(self) -> np.ndarray:
        return diagnostics(self.query, self.table, self.own_scores)

    def reconstruction(self, part: slice = slice(None)) -> np.ndarray:
        """The low-rank part of these rows, or of `part` of them."""
        return low_rank(self.query, rows_of(self.scores, part), None)[0].astype(self.table.dtype)


def has_feature_scales(model: Any) -> bool:
    return bool(np.any(model.noise_.feature_scales != 1))


def has_sample_scales(model: Any) -> bool:
    """Whether rows have noise scales, new ones as well as those of the fit."""
    return "likelihood.sample_scale_prior.mean" in model._fitted.model


def has_std(model: Any) -> bool:
    return model._fitted.has_std


def scale_owners(model: Any) -> list[str]:
    """Which of "sample" and "feature" have a noise scale of their own."""
    return ["sample"] * has_sample_scales(model) + ["feature"] * has_feature_scales(model)


def residual_unit(model: Any) -> str:
    """A phrase for labels, which says what the residuals have been divided by."""
    if model._comparable_unit:
        return f", {model._comparable_unit}"
    owners = " and the ".join(f"{owner}'s" for owner in scale_owners(model))
    parts = ["std"] * has_std(model) + [f"the {owners} noise scale"] * bool(owners)
    return f", over {' and '.join(parts)}" if parts else ""


def row_slices(n_rows: int, n_columns: float) -> Iterator[slice]:
    """Blocks of rows that are small enough to hold, if each row has this many cells."""
    step = max(1, int(_BLOCK_CELLS / max(n_columns, 1)))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def _compare(model: Any, table: Table, place: slice, training: bool) -> ScoredRows:
    query = model._query(low_rank, 1, table.shape[1])
    own, empty_rows = query.scores_of(table)
    scores = rows_of(model._fitted.scores, place) if training and model._fitted.has_scores else own
    if table.is_sparse:
        stored = table.values.tocoo()
        known = ~np.isnan(stored.data)
        rows, columns, observed = stored.row[known], stored.col[known], stored.data[known]
        fitted = core.predict_entries(query.model, scores, rows, columns)[0][0]

    else:
        rows, columns = np.nonzero(~np.isnan(table.values))
        observed, known = table.values[rows, columns], (rows, columns)
        fitted = low_rank(query, scores, None)[0][rows, columns]
    cells = np.empty(len(rows), dtype=CELL)
    cells["row"], cells["column"] = rows.astype(np.int64) + place.start, columns
    cells["observed"], cells["fitted"] = observed, fitted
    verdicts = core.stored_verdicts(query.model, own, table.for_core(), query.threads)
    cells["probability"], cells["z"] = (found.ravel() for found in verdicts)
    if table.sides.censored is not None or query.model["data.n_censored"]:
        # The residual of a censored cell is that of the best guess of its true value.
        observed = filled(query, scores, table)[0][rows, columns]
    cells["scaled"] = model._comparable(observed - fitted, fitted, columns)
    if table.sides.std is not None:
        cells["scaled"] /= at_cells(table.sides.std, table.values)[known]
    cells["residual"] = cells["scaled"] / model.noise_.feature_scales[columns]
    if scores["noise_scales"].size:
        cells["residual"] /= np.asarray(scores["noise_scales"])[rows, 0]
    cells = cells[~np.isnan(cells["probability"])]  # an infinite std leaves a cell out
    return ScoredRows(query, place, scores, cells, table, own, empty_rows)


def blocks(model: Any, X: Any, training: bool = False, **sides: Any) -> Iterator[ScoredRows]:
    """Yield the blocks of `X`. With `training`, their scores are those that the fit found."""
    matrix, grid = model._new_rows(X, **sides), model._outlier_grid
    for block, table in zip(matrix.runs, matrix.tables(), strict=True):
        n_rows, row_size = table.shape
        if table.is_sparse and grid is None:
            row_size = table.values.nnz / n_rows + model.n_components_**2  # with its covariance
        # One image's outliers depend on the rows above and below, so it cannot be cut.
        for rows in [slice(0, n_rows)] if grid == "matrix" else row_slices(n_rows, row_size):
            place = slice(block.start + rows.start, block.start + rows.stop)
            with in_block(place.start):
                scored = _compare(model, table.rows(rows), place, training)
            yield scored


class Margin:
    """For each row, or each column: the cells compared, the outliers, and the residuals' size."""

    def __init__(self, length: int) -> None:
        self.compared = np.zeros(length, dtype=np.int64)
        self.outliers = np.zeros(length, dtype=np.int64)
        self._total_residual = np.zeros(length)
        self.q = np.zeros(length)  # the sum of squares of the residuals over their std

    def add(self, positions: np.ndarray, is_outlier: np.ndarray, cells: np.ndarray) -> None:
        np.add.at(self.compared, positions, 1)
        np.add.at(self.outliers, positions[is_outlier], 1)
        np.add.at(self._total_residual, positions, np.abs(cells["residual"]))
        with np.errstate(over="ignore"):
            np.add.at(self.q, positions, cells["scaled"] ** 2)

    @property
    def mean_residual(self) -> np.ndarray:
        """The mean absolute residual; NaN where nothing was observed."""
        return self._total_residual / np.where(self.compared, self.compared, np.nan)

    @property
    def rms_scaled(self) -> np.ndarray:
        """The root mean square of the residuals over their std."""
        return np.sqrt(self.q / np.where(self.compared, self.compared, np.nan))

    def worst(self, count: int) -> np.ndarray:
        """The positions with the most outliers and, among equals, the largest residuals."""
        order = np.lexsort((-self.mean_residual, -self.outliers))
        return order[self.compared[order] > 0][:count]


class ResidualSummary:
    """What the plots and the report need to know of the residuals, gathered block by block."""

    def __init__(
        self, shape: tuple[int, int], threshold: float = 0.5, by_deviance: bool = False
    ) -> None:
        self.shape, self.threshold = shape, threshold
        self.samples, self.features = Margin(shape[0]), Margin(shape[1])
        self.feature_fit = FeatureFit(shape[1], by_deviance)
        self.empty_rows = 0
        self.worst_cells = np.empty(0, dtype=CELL)
        self.sample = np.empty(0)  # a uniform sample of the residuals
        self._keys = np.empty(0)
        self._rng = np.random.default_rng(0)
        self._map = np.zeros((min(shape[0], _MAP_SHAPE[0]), min(shape[1], _MAP_SHAPE[1])))
        self._map_counts = np.zeros(self._map.shape, dtype=np.int64)

    def add(self, block: ScoredRows) -> None:
        cells = block.cells
        self.empty_rows += block.empty_rows
        is_outlier, sizes = cells["probability"] > self.threshold, np.abs(cells["residual"])
        self.feature_fit.add(block, ~is_outlier)
        self.samples.add(cells["row"], is_outlier, cells)
        self.features.add(cells["column"], is_outlier, cells)

        worst = np.concatenate([self.worst_cells, cells[_smallest(-sizes, _N_WORST)]])
        self.worst_cells = worst[np.argsort(-np.abs(worst["residual"]), kind="stable")[:_N_WORST]]

        keys = np.concatenate([self._keys, self._rng.random(len(cells))])
        kept = _smallest(keys, _N_SAMPLED)
        self._keys = keys[kept]
        self.sample = np.concatenate([self.sample, cells["residual"]])[kept]

        height, width = self._map.shape
        bins = cells["row"] * height // self.shape[0] * width
        bins += cells["column"] * width // self.shape[1]
        np.add.at(self._map.ravel(), bins, cells["probability"])
        np.add.at(self._map_counts.ravel(), bins, 1)

    @property
    def probabilities(self) -> np.ndarray:
        """Outlier probabilities, averaged over neighbouring cells if the matrix is large."""
        return self._map / np.where(self._map_counts, self._map_counts, np.nan)


def _smallest(values: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(values, count)[:count] if len(values) > count else np.arange(len(values))


def summarize_residuals(model: Any, X: Any, **sides: Any) -> ResidualSummary:
    """Compare all of `X` with the model."""
    result = ResidualSummary(np.shape(parts_of(X).values))
    for block in blocks(model, X, **sides):
        result.add(block)
    return result
