"""How much of each column's variance a fit explains."""

from typing import Any

import numpy as np


class FeatureFit:
    """Each column's squared error and its variance, gathered block by block."""

    def __init__(self, n_features: int) -> None:
        self._counts, self._errors, self._sums, self._squares = np.zeros((4, n_features))
        # Cells are measured from one of their column's own, so that a high level costs no digits,
        # and in a unit that keeps their squares in range.
        self._origins, self._unit = np.zeros(n_features), 0.0

    def add(self, block: Any, kept: np.ndarray | slice = slice(None)) -> None:
        """Take in a `residuals.ScoredRows`. Cells that are not `kept` count as missing."""
        columns, size = block.cells["column"][kept], len(self._counts)
        observed, fitted = block.cells["observed"][kept], block.cells["fitted"][kept]
        self._unit = self._unit or np.abs(observed).max(initial=0)
        unit = self._unit or 1.0
        if block.zeros is None:
            new = self._counts[columns] == 0
            self._origins[columns[new]] = observed[new]
        offsets = (observed - self._origins[columns]) / unit
        self._sums += np.bincount(columns, offsets, size)
        self._squares += np.bincount(columns, offsets**2, size)
        self._errors += np.bincount(columns, ((observed - fitted) / unit) ** 2, size)
        self._counts += np.bincount(columns, minlength=size)
        if block.zeros is not None:
            self._add_zeros(block, unit)

    def _add_zeros(self, block: Any, unit: float) -> None:
        """The squared fit at unstored cells is that at all cells, less that at the stored ones."""
        size, stored = len(self._counts), block.zeros.tocoo()
        missing = np.isnan(stored.data)
        scores, loadings = block.scores["mean"], block.query.model["components.mean"]
        triangle: Any = np.linalg.qr(scores, mode="r") if scores.size else scores[:0]
        at_missing = np.einsum(
            "ck,ck->c", scores[stored.row[missing]], loadings[stored.col[missing]]
        )
        squares = ((loadings @ triangle.T / unit) ** 2).sum(axis=1)
        squares -= np.bincount(block.cells["column"], (block.cells["fitted"] / unit) ** 2, size)
        squares -= np.bincount(stored.col[missing], (at_missing / unit) ** 2, size)
        self._errors += np.maximum(squares, 0)
        self._counts += len(scores) - np.bincount(stored.col, minlength=size)

    @property
    def _spread(self) -> np.ndarray:
        return self._squares - self._sums**2 / np.maximum(self._counts, 1)

    @property
    def varies(self) -> np.ndarray:
        """Whether each column has any variance to explain."""
        return self._spread > 1e-12 * self._squares

    @property
    def r2(self) -> np.ndarray:
        """It is 0 for a constant column, and NaN for one that was never observed."""
        unexplained = np.divide(
            self._errors, self._spread, out=np.ones(len(self._errors)), where=self.varies
        )
        return np.where(self._counts > 0, 1 - unexplained, np.nan)
