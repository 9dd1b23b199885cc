"""Which rows and cells are unusual, gathered block by block, and by what limits."""

from typing import Any

import numpy as np
from scipy.special import chdtri, ndtr, ndtri

from bayesmf._results.description import fitted_count
from bayesmf._results.residuals import CELL, ScoredRows
from bayesmf._results.rows import DIAGNOSTICS

LEVEL = 0.99  # that of `sample_diagnostics`, which the commands use
_N_RANKED = 25

# Cells are counted in bins of |z|. The p-values in a bin differ by at most 0.4%, and those beyond
# the last are 0 as floats.
_BIN, _N_BINS = 1e-4, 400_000


def p_values(z: np.ndarray) -> np.ndarray:
    return 2 * ndtr(-np.abs(z))


def _bins(z: np.ndarray) -> np.ndarray:
    return np.fmin(np.abs(z) / _BIN, _N_BINS - 1).astype(np.intp)


class Unusual:
    """Each row's diagnostics, the most unusual rows with their flagged cells, and all cells' z."""

    def __init__(self, n_rows: int) -> None:
        self.diagnostics = {name: np.full(n_rows, np.nan) for name in DIAGNOSTICS}
        self.ranked = np.empty(0, dtype=np.int64)  # rows, from the most unusual
        self.flagged = np.empty(0, dtype=CELL)
        self._counts = np.zeros(_N_BINS, dtype=np.int64)

    def add(self, block: ScoredRows, flagged: np.ndarray) -> None:
        found = self.diagnostics
        for name, column in zip(DIAGNOSTICS, block.diagnostics().T, strict=True):
            found[name][block.rows] = column
        rows = np.r_[self.ranked, block.rows]
        rows = rows[found["n_observed"][rows] > 0]
        total = found["score_distance"][rows] + found["residual_distance"][rows]
        self.ranked = rows[np.lexsort((-total, found["p_value"][rows]))[:_N_RANKED]]
        flagged = np.concatenate([self.flagged, flagged])
        self.flagged = flagged[np.isin(flagged["row"], self.ranked)]
        np.add.at(self._counts, _bins(block.cells["z"]), 1)
        if block.zeros is not None:  # they are observed too, and are taken to be ordinary
            self._counts[0] += np.prod(block.zeros.shape) - block.zeros.nnz

    def q_value_function(self) -> Any:
        """Benjamini and Hochberg's q-value as a function of z, among all the cells added."""
        at_least = np.maximum(self._counts[::-1].cumsum()[::-1], 1)
        rates = p_values(_BIN * np.arange(_N_BINS)) * at_least[0] / at_least
        q_values = np.minimum.accumulate(rates)
        return lambda z: q_values[_bins(z)]


def distance_limits(model: Any, n_observed: float, level: float) -> tuple[float, float]:
    """The score distance's chi-squared limit, and the residual distance's for typical scores.

    The second inverts `p_value` and `unusualness` of cpp/src/result/unusual_rows.cpp.
    """
    quantiles, tail, size = model._fitted.model["row_quantiles"].ravel(), 1 - level, ndtri(level)
    if quantiles.size and tail < 0.2:
        size = quantiles[1] + (quantiles[2] - quantiles[1]) * np.log(0.2 / tail) / np.log(4)
    elif quantiles.size:
        size = quantiles[0] + (quantiles[1] - quantiles[0]) * size / ndtri(0.8)
    total = n_observed * (size / np.sqrt(4.5 * n_observed) + 1 - 2 / (9 * n_observed)) ** 3
    n_scores = fitted_count(model, 1, with_components=False)
    return chdtri(n_scores, tail) if n_scores else 0.0, max(total - n_scores, 0.0)
