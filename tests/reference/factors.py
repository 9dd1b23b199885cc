"""The posteriors of the rows, or of the columns: one vector for each item."""

from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, log_ndtr


@dataclass(frozen=True)
class Factor:
    mean: np.ndarray  # items x rank
    covariance: np.ndarray  # items x rank x rank

    @property
    def second(self):
        return self.covariance + self.mean[:, :, None] * self.mean[:, None, :]

    @property
    def variance(self):
        return np.diagonal(self.covariance, axis1=1, axis2=2)

    def times(self, matrix):
        return Factor(self.mean @ matrix, matrix.T @ self.covariance @ matrix)


def gaussian_items(gram, rhs, prior_mean, prior_precision):
    covariance = np.linalg.inv(gram + np.diag(prior_precision))
    return Factor(
        np.einsum("ikl,il->ik", covariance, rhs + prior_precision * prior_mean), covariance
    )


def gaussian_entropy(factor):
    return np.linalg.slogdet(2 * np.pi * np.e * factor.covariance)[1].sum() / 2


def standard_truncated(t):
    """Return the mean, variance and entropy of N(t, 1) on [0, inf)."""
    hazard = np.sqrt(2 / np.pi) / erfcx(-t / np.sqrt(2))
    mean = t + hazard
    return mean, 1 - hazard * mean, (np.log(2 * np.pi * np.e) - t * hazard) / 2 + log_ndtr(t)


def truncated_sweep(gram, rhs, prior_mean, prior_precision, start):
    """Update each coordinate once, in turn, from the means `start`."""
    mean, variance = start.copy(), np.empty_like(start)
    precision = np.diagonal(gram, axis1=1, axis2=2) + prior_precision
    target = rhs + prior_precision * prior_mean
    for k in range(mean.shape[1]):
        mean[:, k] = 0
        location = (target[:, k] - np.sum(gram[:, k] * mean, axis=1)) / precision[:, k]
        deviation = precision[:, k] ** -0.5
        standard_mean, standard_variance, _ = standard_truncated(location / deviation)
        mean[:, k], variance[:, k] = standard_mean * deviation, standard_variance * deviation**2
    return Factor(mean, variance[:, :, None] * np.eye(mean.shape[1]))


def truncated_entropy(factor):
    """The mean over the deviation rises with t, so bisection finds t from the moments."""
    ratio = factor.mean / np.sqrt(factor.variance)
    low, high = np.full_like(ratio, -100), ratio
    for _ in range(70):
        t = (low + high) / 2
        mean, variance, entropy = standard_truncated(t)
        below = mean < ratio * np.sqrt(variance)
        low, high = np.where(below, t, low), np.where(below, high, t)
    return np.sum(entropy + np.log(factor.variance / variance) / 2)
