"""Compare a matrix with a fitted model, one block of rows at a time.

Nothing here is as large as the matrix. Of a sparse matrix, only the stored cells are compared, and
the others cost nothing unless the model has an outlier grid.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesmf._results import queries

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
        ("residual", np.float64),  # over its feature's noise scale, so comparable across features
        ("probability", np.float64),
    ]
)


@dataclass
class ScoredRows:
    """Consecutive rows, as the model sees them."""

    model: Any
    rows: slice
    scores: np.ndarray
    scores_std: np.ndarray
    offsets: np.ndarray | None = None  # the rows' own, if the model has them
    cells: np.ndarray = field(init=False)  # of CELL, for the observed cells in row order

    def reconstruction(self, part: slice = slice(None)) -> np.ndarray:
        """The low-rank part of these rows, or of `part` of them."""
        product = self.scores[part] @ self.model.components_ + feature_offsets(self.model)
        if self.offsets is None:
            return product
        return product + np.outer(self.offsets[part], offset_units(self.model))

    def entries(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The low-rank part at these cells alone."""
        fitted = feature_offsets(self.model)[columns]
        if self.offsets is not None:
            fitted = fitted + self.offsets[rows] * offset_units(self.model)[columns]
        for scores, component in zip(self.scores.T, self.model.components_, strict=True):
            fitted = fitted + scores[rows] * component[columns]
        return fitted


def feature_offsets(model: Any) -> np.ndarray:
    """What the model adds to every value of each feature."""
    return getattr(model, "feature_offsets_", np.zeros(model.n_features_in_))


def has_feature_scales(model: Any) -> bool:
    return bool(np.any(model.noise_.feature_scales != 1))


def offset_units(model: Any) -> np.ndarray:
    """What a row's offset of 1 adds to each feature."""
    units = model._fitted.model["components.mean"][:, model.n_components_ + 1]
    return units.astype(model.components_.dtype)


def row_slices(n_rows: int, n_columns: float) -> Iterator[slice]:
    """Blocks of rows that are small enough to hold, if each row has this many cells."""
    step = max(1, int(_BLOCK_CELLS / max(n_columns, 1)))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def _scored(model: Any, part: Any, rows: slice, training: bool) -> ScoredRows:
    has_offsets = getattr(model, "center", None) == "both"
    if training and hasattr(model, "scores_"):
        offsets = np.asarray(model.sample_offsets_[rows]) if has_offsets else None
        return ScoredRows(model, rows, model.scores_[rows], model.scores_std_[rows], offsets)
    scores, scores_std = map(np.asarray, model.transform(part, return_std=True))
    offsets = (
        np.asarray(model._ask(part, queries.row_offsets, 1, 1)[0])[:, 0] if has_offsets else None
    )
    return ScoredRows(model, rows, scores, scores_std, offsets)


def _dense_values(part: Any) -> np.ndarray:
    if isinstance(part, pd.DataFrame):
        return part.to_numpy(dtype=np.float64, na_value=np.nan)
    return np.ma.filled(np.ma.asarray(part, dtype=np.float64), np.nan)


def _compare(block: ScoredRows, part: Any) -> np.ndarray:
    model = block.model
    if sparse.issparse(part):
        table = model._new_rows(part)
        stored = table.values.tocoo()
        known = ~np.isnan(stored.data)
        rows, columns, observed = stored.row[known], stored.col[known], stored.data[known]
        fitted = block.entries(rows, columns)
        probability = queries.stored_outlier_probability(model._query(None, 1, 1), table)
    else:
        values = _dense_values(part)
        rows, columns = np.nonzero(~np.isnan(values))
        observed, fitted = values[rows, columns], block.reconstruction()[rows, columns]
        probability = np.asarray(model.outlier_probability(part))[rows, columns]
    cells = np.empty(len(rows), dtype=CELL)
    cells["row"], cells["column"] = rows.astype(np.int64) + block.rows.start, columns
    cells["observed"], cells["fitted"] = observed, fitted
    cells["residual"] = (observed - fitted) / model.noise_.feature_scales[columns]
    cells["probability"] = probability
    return cells


def blocks(model: Any, X: Any, training: bool = False) -> Iterator[ScoredRows]:
    """Walk down `X`. With `training`, the scores are those that the fit itself found."""
    if sparse.issparse(X):
        X = sparse.csr_array(X)
    elif not hasattr(X, "shape"):
        X = np.asarray(X)
    n_rows, row_size = X.shape
    grid = getattr(model, "outlier_grid", None)
    if grid is None and sparse.issparse(X):
        row_size = X.nnz / n_rows + model.n_components_**2  # its cells and its score covariance
    elif grid is None and getattr(X, "is_sparse", False) is True:  # in a file
        row_size = min(row_size, 8 * _BLOCK_CELLS / X.block_length)  # the fit's blocks are larger
    # One image's outliers depend on the rows above and below, so it cannot be cut.
    for rows in [slice(0, n_rows)] if grid == "matrix" else row_slices(n_rows, row_size):
        part = X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]
        block = _scored(model, part, rows, training)
        block.cells = _compare(block, part)
        yield block


class Margin:
    """For each row, or each column: the cells compared, the outliers, and the residuals' size."""

    def __init__(self, length: int) -> None:
        self.compared = np.zeros(length, dtype=np.int64)
        self.outliers = np.zeros(length, dtype=np.int64)
        self._total_residual = np.zeros(length)

    def add(self, positions: np.ndarray, is_outlier: np.ndarray, sizes: np.ndarray) -> None:
        np.add.at(self.compared, positions, 1)
        np.add.at(self.outliers, positions[is_outlier], 1)
        np.add.at(self._total_residual, positions, sizes)

    @property
    def mean_residual(self) -> np.ndarray:
        """The mean absolute residual; NaN where nothing was observed."""
        return self._total_residual / np.where(self.compared, self.compared, np.nan)

    def worst(self, count: int) -> np.ndarray:
        """The positions with the most outliers and, among equals, the largest residuals."""
        order = np.lexsort((-self.mean_residual, -self.outliers))
        return order[self.compared[order] > 0][:count]


class ResidualSummary:
    """What the plots and the report need to know of the residuals, gathered block by block."""

    def __init__(self, shape: tuple[int, int], threshold: float = 0.5) -> None:
        self.shape, self.threshold = shape, threshold
        self.samples, self.features = Margin(shape[0]), Margin(shape[1])
        self.worst_cells = np.empty(0, dtype=CELL)
        self.sample = np.empty(0)  # a uniform sample of them
        self._keys = np.empty(0)
        self._rng = np.random.default_rng(0)
        self._map = np.zeros((min(shape[0], _MAP_SHAPE[0]), min(shape[1], _MAP_SHAPE[1])))
        self._map_counts = np.zeros(self._map.shape, dtype=np.int64)

    def add(self, cells: np.ndarray) -> None:
        is_outlier, sizes = cells["probability"] > self.threshold, np.abs(cells["residual"])
        self.samples.add(cells["row"], is_outlier, sizes)
        self.features.add(cells["column"], is_outlier, sizes)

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
    def outlier_map(self) -> np.ndarray:
        """Outlier probabilities, averaged over neighbouring cells if the matrix is large."""
        return self._map / np.where(self._map_counts, self._map_counts, np.nan)


def _smallest(values: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(values, count)[:count] if len(values) > count else np.arange(len(values))


def summarize_residuals(model: Any, X: Any) -> ResidualSummary:
    """Compare all of `X` with the model."""
    result = ResidualSummary(np.shape(X))
    for block in blocks(model, X):
        result.add(block.cells)
    return result
