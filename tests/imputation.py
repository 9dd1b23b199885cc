"""Tables for the imputer's tests."""

import numpy as np

from bayesmf import BayesianImputer


def imputer(**parameters):
    return BayesianImputer(**{"random_state": 0, "n_jobs": 1} | parameters)


def curved(n=600, seed=0):
    """Columns in mixed units that depend on two hidden ones, none of them linearly."""
    rng = np.random.default_rng(seed)
    s, t = rng.uniform(-2, 2, (2, n))
    columns = [s, t, s * t, np.sin(2 * s), t**2, np.exp(s + t / 2), abs(s - t), np.cos(s + t)]
    X = np.column_stack(columns) + rng.normal(0, 0.03, (n, 8))
    return X * [1, 10, 100, 0.01, 1, 1e4, 1, 1]


def gaussian(n, width=5, correlation=0.7, seed=0):
    """Standard Gaussian columns that are all equally correlated, and their covariance."""
    covariance = correlation + (1 - correlation) * np.eye(width)
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, width)) @ np.linalg.cholesky(covariance).T, covariance


def holed(X, share=0.2, seed=1):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def error(filled, truth, cells):
    """The root mean square error in these cells, in deviations of their columns."""
    return np.sqrt(np.mean(((filled - truth) / truth.std(axis=0))[cells] ** 2))


def coverage(interval, truth, cells):
    lower, upper = interval
    return np.mean(((lower <= truth) & (truth <= upper))[cells])
