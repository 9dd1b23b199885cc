"""The weights of rows or of columns, whose squares have a Gamma prior."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from scipy.special import gammaln


@dataclass(frozen=True)
class ScalePrior:
    degrees_of_freedom: float
    mean: float

    def bound(self, weights, cells):
        """The cells' Jacobian, and each log(weight^2) integrated out by Laplace's method."""
        shape, squares = self.degrees_of_freedom / 2, weights**2
        log_prior = stats.gamma.logpdf(squares, shape, scale=self.mean / shape) + np.log(squares)
        # The prior's own normaliser is taken by the same method, which is Stirling's formula.
        log_prior += gammaln(shape) - (shape - 0.5) * np.log(shape) + shape - np.log(2 * np.pi) / 2
        width = np.log(2 * np.pi / (shape + cells / 2)) / 2
        return np.sum(cells * np.log(weights) + log_prior + width)

    def best_weight(self, weight, cells, squares, shifts):
        """Given the sums of precision * s and of shift * m over the cells, at `weight`."""

        def slope(new):
            f = new / weight
            of_prior = self.degrees_of_freedom * (1 - new**2 / self.mean)
            return cells - squares * f**2 + shifts * f + of_prior

        return brentq(slope, 1e-6 * weight, 1e6 * weight)
