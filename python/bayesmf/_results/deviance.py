"""How much of the deviance of counts a fit explains."""

from typing import Any

import numpy as np
from scipy.special import xlogy


class DevianceFit:
    """Each column's Poisson deviance, gathered block by block at the cost of the stored cells.

    It is compared with the deviance of a fit that knows only the rows' and the columns' totals.
    """

    def __init__(self, n_features: int) -> None:
        sums = np.zeros((5, n_features))
        self._counts, self._means, self._of_fit, self._of_depths, self._depths = sums

    def add(self, block: Any, kept: Any, means_at_zeros: np.ndarray | float) -> None:
        """Take in the `kept` cells of some rows, and each column's fit at its unstored zeros."""
        cells, size = block.cells[kept], len(self._counts)
        rows, columns, counts = cells["row"] - block.rows.start, cells["column"], cells["observed"]
        depths = np.bincount(rows, counts, len(block.scores["mean"]))
        self._counts += np.bincount(columns, counts, size)
        self._means += np.bincount(columns, cells["fitted"], size) + means_at_zeros
        for total, means in (self._of_fit, cells["fitted"]), (self._of_depths, depths[rows]):
            total += np.bincount(columns, xlogy(counts, counts / np.maximum(means, 1e-12)), size)
        if block.zeros is None:
            self._depths += np.bincount(columns, depths[rows], size)
        else:
            stored = block.zeros.tocoo()
            missing = np.isnan(stored.data)
            lacking = np.bincount(stored.col[missing], depths[stored.row[missing]], size)
            self._depths += depths.sum() - lacking

    @property
    def _deviances(self) -> np.ndarray:
        """Half those of the fit, and half those of the totals alone."""
        shares = self._counts / np.maximum(self._depths, 1e-300)
        of_totals = self._of_depths - xlogy(self._counts, shares)
        return np.array([self._of_fit - self._counts + self._means, of_totals])

    @property
    def explained(self) -> float:
        """The share of the whole matrix's deviance."""
        return float(_explained(*self._deviances.sum(axis=1)))

    @property
    def explained_by_feature(self) -> np.ndarray:
        return _explained(*self._deviances)


def _explained(left: Any, whole: Any) -> np.ndarray:
    return np.where(whole > 1e-6, 1 - left / np.maximum(whole, 1e-6), 0.0)
