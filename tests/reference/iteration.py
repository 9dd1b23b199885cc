"""The parts of one iteration, and the bound with all of its constants."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from reference import factors
from reference.noise import Gamma

A1, B1 = 1e-3, 1e-6


@dataclass(frozen=True)
class Model:
    X: np.ndarray  # with NaN for holes
    nonnegative: bool
    # ((mean, precision) of the rows, the same of the columns), or None for a learned precision.
    fixed_priors: tuple | None = None
    row_weights: np.ndarray | float = 1.0  # a column, which multiplies the residuals
    column_floors: np.ndarray | float = 0.0  # added to their variance before that

    def residuals(self, rows, columns, floor):
        """Return m = E[e] and s = E[e^2] + floor."""
        m = self.X - rows.mean @ columns.mean.T
        spread = np.einsum("ikl,jkl->ij", rows.covariance, columns.second)
        spread += np.einsum("ik,il,jkl->ij", rows.mean, rows.mean, columns.covariance)
        s = np.nan_to_num(m) ** 2 + spread + self.column_floors
        return self.row_weights * m, self.row_weights**2 * s + floor

    def priors(self, rows, columns):
        """Return the (mean, precision) of the rows' prior, and of the columns'."""
        precision = self.learned_precision(rows, columns).mean
        return self.fixed_priors or [(self.learned_mean(rows), precision), (0.0, precision)]

    def learned_mean(self, rows):
        """Of the scores' prior. A half normal has none."""
        return 0.0 if self.nonnegative else rows.mean.mean(axis=0)

    def learned_precision(self, rows, columns):
        """Of each coordinate, shared by both factors."""
        squares = np.sum((rows.mean - self.learned_mean(rows)) ** 2 + rows.variance, axis=0)
        squares += np.sum(columns.mean**2 + columns.variance, axis=0)
        return Gamma(A1, B1, len(rows.mean) + len(columns.mean), squares)

    def row_systems(self, weights, shifts, columns):
        return _systems(*self._targets(weights, shifts), columns)

    def column_systems(self, weights, shifts, rows):
        return _systems(*(cells.T for cells in self._targets(weights, shifts)), rows)

    def _targets(self, weights, shifts):
        weights = weights * self.row_weights**2
        return weights, weights * np.nan_to_num(self.X) - shifts * self.row_weights

    def updates(self, systems, prior, start, sweeps):
        """Return the items' posteriors after each sweep. Gaussian items need only one."""
        if not self.nonnegative:
            return [factors.gaussian_items(*systems, *prior)]
        results = [start]
        for _ in range(sweeps):
            results.append(factors.truncated_sweep(*systems, *prior, results[-1].mean))
        return results[1:]

    def bound(self, rows, columns, noise, floor):
        total = noise.weigh(*self.residuals(rows, columns, floor))[3] - noise.divergence
        entropy = factors.truncated_entropy if self.nonnegative else factors.gaussian_entropy
        learned = self.learned_precision(rows, columns)
        if not self.fixed_priors:
            total -= learned.divergence.sum()
        for factor, prior in zip((rows, columns), self.priors(rows, columns), strict=True):
            mean, precision = prior
            log_precision = np.log(precision) if self.fixed_priors else learned.mean_log
            squares = (factor.mean - mean) ** 2 + factor.variance
            log_prior = (log_precision - np.log(2 * np.pi) - precision * squares) / 2
            if self.nonnegative:
                log_prior -= log_ndtr(mean * np.sqrt(precision))
            total += log_prior.sum() + entropy(factor)
        return total


def _systems(weights, targets, other):
    return np.einsum("ij,jkl->ikl", weights, other.second), targets @ other.mean
