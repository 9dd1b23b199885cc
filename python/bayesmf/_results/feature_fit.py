"""How much of each column's variance a fit explains."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesmf._native import core
from bayesmf._results.deviance import DevianceFit


class FeatureFit:
    """Each column's squared error and its variance, gathered block by block."""

    def __init__(self, n_features: int, by_deviance: bool = False) -> None:
        self.deviance = DevianceFit(n_features) if by_deviance else None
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
        at_zeros = 0.0 if block.zeros is None else self._add_zeros(block, unit)
        if self.deviance:
            self.deviance.add(block, kept, at_zeros)

    def _add_zeros(self, block: Any, unit: float) -> np.ndarray:
        """Return the sum of each column's fit at its unstored cells.

        That sum, like the sum of squares, is the one at all cells less the one at the stored cells.
        """
        size, stored = len(self._counts), block.zeros.tocoo()
        rows, columns = (places[np.isnan(stored.data)] for places in (stored.row, stored.col))
        at_missing = core.predict_entries(block.query.model, block.scores, rows, columns)[0][0]
        places = np.concatenate([block.cells["column"], columns])
        fitted = np.concatenate([block.cells["fitted"], at_missing])
        sums, squares = (-np.bincount(places, (fitted / unit) ** p, size) for p in (1, 2))
        for scores, loadings in _products(block.query.model, block.scores["mean"]):
            triangle: Any = np.linalg.qr(scores, mode="r") if scores.size else scores[:0]
            sums = sums + loadings @ scores.sum(axis=0) / unit
            squares = squares + ((loadings @ triangle.T / unit) ** 2).sum(axis=1)
        self._errors += np.maximum(squares, 0)
        self._counts += len(block.scores["mean"]) - np.bincount(stored.col, minlength=size)
        return sums * unit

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


def _products(model: Any, scores: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield (scores, loadings) for groups of rows whose fit is their product."""
    loadings, effects = model["components.mean"], model["covariate_effects"]
    if not (model["nonnegative"] and effects.size):
        yield scores, loadings
        return
    # The covariates of non-negative factors multiply the fit.
    levels, groups = np.unique(scores[:, -len(effects) :], axis=0, return_inverse=True)
    for group, own in enumerate(levels):
        yield scores[groups.ravel() == group], loadings * np.exp(own @ effects)[:, None]
